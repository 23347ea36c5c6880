"""The base class of all data modules. A subclass parses its raw files and defines its splits."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from datamodules import cache
from datamodules.catalog import DatasetSpec
from datamodules.common.errors import InputError
from datamodules.graph.batch import GraphBatch
from datamodules.graph.loader import GraphLoader
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.graph.sparsity import SparsityPattern
from datamodules.splits import Subsets
from datamodules.task import DataInfo

DEFAULT_BATCH_SIZE = 32

load_cached_arrays = lru_cache(maxsize=1)(PackedGraphs.load)


class GraphDataModule(LightningDataModule):
    """One split of one data set.

    Args:
        dataset: the catalog entry.
        split: a key of `dataset.splits`, by default the first.
        seed: selects the split or fold, and the order of training batches.
        batch_size: graphs per batch, by default the `batch_size` in the model's settings.
        max_rows: the maximum number of graphs per subset, for quick runs.
        data_dir: the directory of raw files, by default `$BENCH_DATA`.
        packed: arrays to use instead of the cached ones.
    """

    model_inputs: ClassVar[tuple[str, ...]] = ()
    """The keys of `PackedGraphs.extras` that are passed to models."""

    def __init__(
        self,
        dataset: DatasetSpec,
        split: str | None = None,
        seed: int = 0,
        *,
        batch_size: int | None = None,
        max_rows: int | None = None,
        data_dir: Path | None = None,
        packed: PackedGraphs | None = None,
    ) -> None:
        super().__init__()
        self.dataset, self.split, self.seed = dataset, dataset.resolve_split(split), seed
        self.batch_size = batch_size
        packed = packed or _load_arrays(dataset, self.split, data_dir)
        self.checksum = packed.checksum
        self.subsets = self.create_splits(packed)
        if empty_names := [name for name, indices in self.subsets.items() if not len(indices)]:
            raise InputError(
                f"{dataset.name} has too few rows: its {empty_names[0]} subset is empty."
            )
        if max_rows and not dataset.is_single_graph:
            self.subsets = {
                name: _subsample_indices(indices, max_rows)
                for name, indices in self.subsets.items()
            }
        self.packed = self.fit_preprocessing(packed, self.subsets["train"])
        self.graphs = to_graph_batch(self.packed, self.model_inputs)
        self.y = torch.tensor(self.packed.y)
        self.info = self.build_info()

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        """Parse `files`, the raw contents by file name.

        The result is cached, so this method may import slow libraries.
        """
        raise NotImplementedError

    @classmethod
    def prepare_split(cls, packed: PackedGraphs, split: str) -> PackedGraphs:
        """Add the arrays of a split that has a cache file of its own: see `get_identity`."""
        return packed

    def create_splits(self, packed: PackedGraphs) -> Subsets:
        """Return the indices of `train`, `val`, `test` and any additional subsets.

        They index graphs, or nodes if `dataset.is_single_graph`.
        """
        raise NotImplementedError

    def fit_preprocessing(self, packed: PackedGraphs, train_indices: Array) -> PackedGraphs:
        """Fit vocabularies and feature scaling on `train_indices`, and apply them to `packed`."""
        return packed

    def build_info(self) -> DataInfo:
        """Describe the inputs and the task. Target statistics come from the training subset."""
        dataset, packed, train_rows = self.dataset, self.packed, self.subsets["train"]
        if dataset.level == "node" and not dataset.is_single_graph:
            train_rows = np.flatnonzero(get_node_mask(packed, train_rows))
        info = DataInfo(
            tags=dataset.get_tags(self.split),
            level=dataset.level,
            metric=dataset.metric,
            unit=dataset.unit,
            features=packed.node_table.shape[1],
            edge_features=packed.edge_table.shape[1],
            channels=packed.channels,
            outputs=int(packed.y.max()) + 1 if packed.y.ndim == 1 else packed.y.shape[1],
        )
        if info.task == "multiclass":
            class_counts = np.bincount(packed.y[train_rows], minlength=info.outputs)
            return replace(info, mean=tuple((class_counts / len(train_rows)).tolist()))
        y = np.ma.masked_invalid(packed.y[train_rows].astype(np.float64))
        mean, std = y.mean(0).filled(0), np.ma.masked_equal(y.std(0), 0).filled(1)
        return replace(info, mean=tuple(mean.tolist()), std=tuple(std.tolist()))

    def get_encoding(self) -> dict[str, Any]:
        """Return the file format, vocabularies and scaling that prediction on new files needs."""
        return {}

    def build_loader(self, subset: str, shuffle: bool = False) -> GraphLoader:
        """Build a loader for `subset`. Under a Trainer, the data moves to the Trainer's device."""
        batch_size, rank, world_size = self.batch_size, 0, 1
        if self.trainer is not None:
            rank, world_size = self.trainer.global_rank, self.trainer.world_size
            device = self.trainer.strategy.root_device
            self.graphs, self.y = self.graphs.to(device), self.y.to(device)
            settings: Any = getattr(self.trainer.lightning_module, "settings", None)
            batch_size = batch_size or getattr(settings, "batch_size", None)
        return GraphLoader(
            self.graphs,
            self.y,
            indices=torch.tensor(self.subsets[subset], device=self.y.device),
            batch_size=batch_size or DEFAULT_BATCH_SIZE,
            shuffle_rng=np.random.default_rng(self.seed) if shuffle else None,
            rank=rank,
            world_size=world_size,
        )

    def train_dataloader(self) -> GraphLoader:
        return self.build_loader("train", shuffle=True)

    def val_dataloader(self) -> GraphLoader:
        return self.build_loader("val")

    def test_dataloader(self) -> GraphLoader:
        return self.build_loader("test")

    def predict_dataloader(self) -> GraphLoader:
        return self.build_loader("test")


def to_graph_batch(packed: PackedGraphs, extras: tuple[str, ...] = ()) -> GraphBatch:
    """Convert all graphs of `packed` to tensors, with those of `extras` that it has."""
    pattern = SparsityPattern(
        torch.from_numpy(packed.row),
        torch.from_numpy(packed.col),
        (packed.num_nodes, packed.num_nodes),
        torch.from_numpy(packed.reverse),
    )
    return GraphBatch(
        ptr=torch.from_numpy(packed.ptr),
        pattern=pattern,
        edge_type=torch.from_numpy(packed.edge_type),
        categories=torch.from_numpy(packed.categories),
        # The tables are copied: NumPy's memory alignment varies, and can affect matmul rounding.
        edge_table=torch.tensor(packed.edge_table),
        node_type=torch.from_numpy(packed.node_type),
        node_table=torch.tensor(packed.node_table),
        ids=torch.arange(packed.num_graphs),
        extras={
            name: torch.from_numpy(packed.extras[name]) for name in extras if name in packed.extras
        },
    )


def get_node_mask(packed: PackedGraphs, graph_indices: Array) -> Array:
    """Return a [nodes] mask that is true for the nodes of the graphs in `graph_indices`."""
    return np.repeat(np.isin(np.arange(packed.num_graphs), graph_indices), np.diff(packed.ptr))


def _load_arrays(dataset: DatasetSpec, split: str, data_dir: Path | None) -> PackedGraphs:
    """Load the cached arrays, preparing them if the file is missing or damaged."""
    # Loading verifies the CRCs, so an intact file is read only once. Any other error recurs below.
    with suppress(Exception):
        return load_cached_arrays(cache.get_cache_path(dataset, split))
    return load_cached_arrays(cache.prepare_dataset(dataset, split, data_dir))


def _subsample_indices(indices: Array, max_count: int) -> Array:
    """Select evenly spaced `indices` rather than a prefix: some data sets are sorted by class."""
    return indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices))).astype(int)]
