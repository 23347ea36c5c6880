"""The protocol that the reader of each file format implements, and its result types."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from datamodules.custom.options import FileOptions
from datamodules.custom.table import Table
from datamodules.custom.targets import Targets
from datamodules.graph.packed import Array, PackedGraphs

Encoding = dict[str, Any]
"""The preprocessing of a model's training data: format, target names, vocabularies and scaling."""


@dataclass
class TrainingInput:
    """A file that was read for training."""

    packed: PackedGraphs
    """Its extras include `group`, and optionally `part`; see `CustomDataModule`."""
    targets: Targets
    split: str
    messages: list[str]
    """Messages on the selected columns and the dropped rows."""
    rows: Array
    """Each example's row index in the file."""
    names: Sequence[str] = ()
    """Each example's SMILES or id."""
    tags: tuple[str, ...] = ()
    encoding: Encoding = field(default_factory=dict)


@dataclass
class FeaturizedChunk:
    """Consecutive rows of a file that was read for prediction."""

    packed: PackedGraphs | None
    """None if no row is valid."""
    rows: Sequence[int]
    """The row index in the file of each example in `packed`."""
    reasons: dict[int, str]
    """Why a row gets no prediction, by its row index in the file."""
    warnings: dict[int, str] = field(default_factory=dict)
    """Why a row's prediction is unreliable, by its row index in the file."""


ChunkLoader = Callable[[], FeaturizedChunk]
"""Featurizes one chunk. It is picklable, so a worker process can call it."""


@dataclass
class PredictionInput:
    """A file that was read for prediction."""

    columns: list[tuple[str, Sequence[Any]]]
    """The name and cells of each column to copy to the output."""
    chunk_loaders: Sequence[ChunkLoader]
    messages: Sequence[str] = ()

    @classmethod
    def from_table(
        cls, table: Table, chunk_loaders: Sequence[ChunkLoader], messages: Sequence[str] = ()
    ) -> Self:
        return cls(
            [(column.name, column.cells) for column in table.columns], chunk_loaders, messages
        )


class Reader(Protocol):
    """Converts files of one format to arrays. Invalid input raises `InputError`."""

    def read_training_input(self, options: FileOptions) -> TrainingInput:
        """Read a file with targets."""

    def read_prediction_input(
        self, options: FileOptions, encoding: Encoding, extras: Collection[str]
    ) -> PredictionInput:
        """Read a file, with or without targets, for the models of one data set.

        Args:
            encoding: that of any of the models. Only its seed-independent entries are used.
            extras: the optional arrays that the models need.
        """

    def apply_encoding(self, packed: PackedGraphs, encoding: Encoding) -> PackedGraphs:
        """Apply the preprocessing that was fitted on one model's training subset, if any."""
        return packed

    def find_unseen_inputs(self, packed: PackedGraphs, encoding: Encoding) -> dict[int, str]:
        """Return a warning, by graph index, for input that one model's training subset lacked."""
        return {}
