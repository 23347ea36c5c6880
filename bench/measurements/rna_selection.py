"""The choice of the model behind `submission.csv`. No stored value depends on it."""

from statistics import mean

from bench.core.matrix import STUDIES
from bench.core.run import Run
from bench.measurements.context import MeasurementContext
from bench.store.index import RecordIndex

FINGERPRINTED = False


def select_submission_runs(context: MeasurementContext) -> list[Run]:
    """Return the folds of the row with the lowest mean validation error.

    The candidates are the rows that have a measurement like that of `context`, and whose runs and
    weights are all stored. The row of `context` is always one of them.
    """
    index, directory = RecordIndex(context.directory), context.directory

    def is_stored(run: Run) -> bool:
        return index.get_state(run) == "done" and directory.get_weights_path(run.id).exists()

    rows = [
        measurement.list_runs(context.quick)
        for measurement in STUDIES["openvaccine"].measurements
        if measurement.target == context.measurement.target
    ]
    candidates = [context.runs, *(runs for runs in rows if all(map(is_stored, runs)))]
    return min(candidates, key=lambda runs: mean(index.records[r.id].scores["val"] for r in runs))
