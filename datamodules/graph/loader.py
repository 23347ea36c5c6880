"""A batch iterator over a data set that stays on one device."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from datamodules.graph.batch import GraphBatch, LabeledBatch
from datamodules.graph.sparsity import cache_on_instance, concatenate_ranges


@dataclass(eq=False)
class GraphLoader:
    """Iterates over one subset of a split."""

    graphs: GraphBatch
    """The whole data set."""
    y: Tensor
    indices: Tensor
    """The subset's graphs, or its nodes if the data set is a single graph."""
    batch_size: int
    shuffle_rng: np.random.Generator | None = None
    """Separate from torch's generator, so that every model gets the same order of batches."""
    rank: int = 0
    world_size: int = 1
    """Under DDP, shuffled batches are sharded across ranks, and unshuffled ones are replicated."""

    @property
    def is_full_batch(self) -> bool:
        """Whether the data set is a single graph, which is then the only batch."""
        return self.graphs.num_graphs == 1

    def __len__(self) -> int:
        return 1 if self.is_full_batch else -(-len(self.indices) // self.batch_size)

    def __iter__(self) -> Iterator[LabeledBatch]:
        if self.shuffle_rng is None or self.is_full_batch:
            return iter(self._get_ordered_batches())
        order = torch.from_numpy(self.shuffle_rng.permutation(len(self.indices)))
        batches = self.indices[order].split(self.batch_size)
        return map(self._build_batch, map(self._select_shard, batches))

    def _select_shard(self, graph_indices: Tensor) -> Tensor:
        """Every rank must take a step, so a batch smaller than `world_size` is replicated."""
        if self.world_size == 1 or len(graph_indices) < self.world_size:
            return graph_indices
        return graph_indices[self.rank :: self.world_size]

    @cache_on_instance
    def _get_ordered_batches(self) -> list[LabeledBatch]:
        if self.is_full_batch:
            return [LabeledBatch(self.graphs, self.y[self.indices], self.indices)]
        return list(map(self._build_batch, self.indices.split(self.batch_size)))

    def _build_batch(self, graph_indices: Tensor) -> LabeledBatch:
        label_indices, ptr = graph_indices, self.graphs.ptr
        has_node_labels = len(self.y) != self.graphs.num_graphs
        if has_node_labels:
            starts = ptr[graph_indices]
            label_indices, _, _ = concatenate_ranges(starts, ptr[graph_indices + 1] - starts)
        y = self.y.index_select(0, label_indices)
        return LabeledBatch(self.graphs.index_select(graph_indices), y)
