"""The stored value of the measurement `diagnostics`. Reports read it without importing torch."""

from collections.abc import Iterable

from pydantic import BaseModel

from bench.store.records import Record

Point = tuple[float, float]


class TaskDiagnostics(BaseModel):
    """One target, or one class against all others."""

    name: str
    example_count: int
    """The distinct labeled examples that were tested. For a class, those of that class."""
    scores: list[float]
    """The test score of each run in which it is defined. For a class, the recall."""
    statistics: dict[str, float] = {}
    """By label, over the test predictions of all runs. This and the charts are only filled in for
    the first tasks."""
    prediction_count: int = 0
    scatter: list[Point] = []
    """Measured and predicted values, for a sample of the predictions."""
    roc: list[Point] = []
    """False and true positive rates."""
    precision_recall: list[Point] = []
    """Recall and precision."""
    calibration: list[tuple[float, float, int]] = []
    """For each bin of probabilities: their mean, the share of positives, and the count."""


class ExampleError(BaseModel):
    row: int
    """The example's index in the user's file, as in `bench splits`."""
    name: str
    """Its SMILES or id, if it has one."""
    description: list[str]
    drawing: str = ""
    """Its structure as an SVG document, if it has one."""


class Diagnostics(BaseModel):
    runs: dict[str, str]
    """`identify_records` of the runs whose predictions were used."""
    score_label: str
    tasks: list[TaskDiagnostics]
    worst_errors: list[ExampleError]


def identify_records(records: Iterable[Record]) -> dict[str, str]:
    """Return a value that changes if a run is trained again with other code, data or results."""
    return {record.run: f"{record.key} {record.scores['test']:.6g}" for record in records}
