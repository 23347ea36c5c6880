"""The records of runs and measurements. They are the only persistent state."""

import math
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from bench.core.run import Run, get_config_id
from bench.store.format import StoredDocument
from datamodules.task import METRICS

FINGERPRINTED = False
PROTOCOL_VERSION = 2
"""Is in each record's provenance, except from release 0.1.0: see `bench.analysis.protocols`."""
IDENTITY_COLUMNS = (
    *("run", "dataset", "split", "model", "variant"),
    *("seed", "metric", "status", "quick"),
)
SCORE_COLUMNS = ("val", "test", "private", "train")
COST_COLUMNS = ("epochs", "best_epoch", "seconds", "parameters")

FailureKind = Literal["exception", "diverged", "invalid-input", "out-of-memory", "died", "timeout"]
"""`bench.execution.failures` defines the retry policy for each."""


class Record(StoredDocument):
    """The result of one run, without its predictions and weights."""

    run: str
    """`Run.id`"""
    key: str
    dataset: str
    split: str
    model: str
    variant: str
    seed: int
    quick: bool
    settings: dict[str, Any]
    metric: str
    status: Literal["ok", "failed"] = "ok"
    error: str = ""
    failure_kind: Annotated[FailureKind | None, Field(exclude_if=lambda kind: not kind)] = None
    is_permanent: Annotated[bool, Field(alias="will_recur")] = False
    """Whether a retry would fail in the same way."""
    timeout_count: Annotated[int, Field(alias="overruns")] = 0
    """Consecutive attempts that reached the step timeout or the job's time limit."""
    previous_record: Annotated["Record | None", Field(alias="displaced")] = None
    """The outdated result that this failure replaced. It is restored if the edit is reverted."""
    scores: dict[str, float] = Field(default_factory=dict)
    """By subset."""
    tasks_scored: dict[str, int] = Field(default_factory=dict)
    epochs: int = 0
    best_epoch: int = 0
    seconds: float = 0.0
    parameters: int = 0
    optimizers: Annotated[list[dict[str, Any]], Field(exclude_if=not_)] = Field(
        default_factory=list
    )
    """For a user's model: each optimizer's class, initial values and schedulers."""
    is_batch_dependent: Annotated[bool, Field(exclude_if=not_)] = False
    """Whether the trained model's output for a graph depends on the other graphs of its batch."""
    curve: dict[str, list[float | None]] = Field(default_factory=dict)
    provenance: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def from_run(cls, run: Run, key: str, **results: Any) -> Self:
        return cls(
            run=run.id,
            key=key,
            dataset=run.dataset.name,
            split=run.split,
            model=run.model.name,
            variant=run.variant,
            seed=run.seed,
            quick=run.quick,
            settings=run.settings.model_dump(mode="json"),
            metric=run.dataset.metric.name,
            **results,
        )

    @property
    def config_id(self) -> str:
        return get_config_id(self.run)

    @property
    def late_gain(self) -> float | None:
        """The relative gain of the best validation score over the last quarter of the epochs.

        None unless the run reached its epoch limit.
        """
        if self.quick or self.epochs < self.settings.get("epochs", math.inf):
            return None
        sign = 1 if METRICS[self.metric].higher_is_better else -1
        scores = [sign * score for score in self.curve.get("val_score", ()) if score is not None]
        early_best = max(scores[: len(scores) * 3 // 4], default=0)
        return round((max(scores) - early_best) / abs(early_best), 5) if early_best else None

    def to_row(self, study_name: str) -> dict[str, Any]:
        """Convert to a row of `runs.csv`."""
        return {
            "run": self.run,
            "study": study_name,
            **self.model_dump(include={"dataset", "split", "model", "variant", "seed", "metric"}),
            **{subset: self.scores.get(subset) for subset in SCORE_COLUMNS},
            "tasks": self.tasks_scored.get("test"),
            **{name: getattr(self, name) if self.status == "ok" else None for name in COST_COLUMNS},
            "status": self.status,
            "error": self.error,
            "quick": self.quick,
        }


class MeasurementRecord(StoredDocument):
    """The result of a `Measurement`."""

    key: str
    value: Any
