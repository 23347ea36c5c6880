"""The description of a data set's inputs and task. Checkpoints pickle these classes by path."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["node", "graph"]
Task = Literal["multiclass", "binary", "regression"]
SEPARATELY_KEYED_EXTRAS = ("atom_stereo",)
"""Extras that `PackedGraphs.checksum` omits, so that they outdate only the runs that read them.

The `DatasetSpec.options` of a user's file have the hash of each one that is not all zeros.
"""


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    task: Task
    higher_is_better: bool


ACCURACY = Metric("accuracy", "accuracy", "multiclass", higher_is_better=True)
AUC = Metric("auc", "ROC-AUC", "binary", higher_is_better=True)
RMSE = Metric("rmse", "RMSE", "regression", higher_is_better=False)
MCRMSE = Metric("mcrmse", "MCRMSE", "regression", higher_is_better=False)
METRICS = {metric.name: metric for metric in (ACCURACY, AUC, RMSE, MCRMSE)}


@dataclass(frozen=True)
class Channel:
    """A categorical edge attribute."""

    name: str
    size: int
    """The number of categories."""


@dataclass(frozen=True)
class DataInfo:
    """The input of every model's constructor. Statistics come from the training subset only."""

    tags: tuple[str, ...]
    """Data set tags, from general to specific. They select a model's default settings."""
    level: Level
    metric: Metric
    features: int
    """Width of `x`."""
    edge_features: int
    """Width of `edge_attr`."""
    channels: tuple[Channel, ...]
    outputs: int
    """Number of classes, binary tasks or regression targets."""
    unit: str = ""
    scored: tuple[int, ...] | None = None
    """Indices of the targets that the metric covers, or None for all."""
    mean: tuple[float, ...] = ()
    """Each target's mean; for a multiclass task, each class's relative frequency."""
    std: tuple[float, ...] = ()
    """Each regression target's standard deviation."""
    alphabets: tuple[int, ...] = ()
    """For sequences: the widths of the one-hot blocks that make up `x`."""
    variables: int = 0
    """For time series: the number of nodes in every graph."""

    @property
    def task(self) -> Task:
        return self.metric.task
