"""The graph and batch types that are passed to models."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges


@dataclass(frozen=True, eq=False)
class GraphBatch:
    """A disjoint union of graphs without labels: a whole data set, or a batch of it.

    It has PyTorch Geometric's fields (`x`, `edge_index`, `edge_attr`, `batch`, `ptr`), computed on
    first access. The built-in models read the compact fields below, as in `PackedGraphs`.
    """

    ptr: Tensor
    pattern: SparsityPattern
    """The pattern of A + I. Entry (i, j) is the edge from source j to target i."""
    edge_type: Tensor
    categories: Tensor
    edge_table: Tensor
    node_type: Tensor
    node_table: Tensor
    ids: Tensor
    """[graphs] each graph's index in its data set."""
    extras: dict[str, Tensor] = field(default_factory=dict)
    """Additional inputs. They cover the whole data set, so index them with `ids`."""

    @property
    def num_graphs(self) -> int:
        return len(self.ids)

    @property
    def num_nodes(self) -> int:
        return self.pattern.shape[0]

    @property
    def device(self) -> torch.device:
        return self.ptr.device

    @property
    @cache_on_instance
    def x(self) -> Tensor:
        """[nodes, features]"""
        return self.node_table.index_select(0, self.node_type)

    @property
    @cache_on_instance
    def is_edge(self) -> Tensor:
        """[entries] false for self-loops."""
        return self.edge_type > 0

    @property
    @cache_on_instance
    def edge_index(self) -> Tensor:
        """[2, edges] source and target, each edge in both directions."""
        return torch.stack([self.pattern.col[self.is_edge], self.pattern.row[self.is_edge]])

    @property
    @cache_on_instance
    def edge_attr(self) -> Tensor:
        """[edges, edge features]"""
        return self.edge_table.index_select(0, self.edge_type[self.is_edge])

    @property
    @cache_on_instance
    def batch(self) -> Tensor:
        """[nodes] the graph index of each node."""
        return torch.repeat_interleave(self.ptr.diff(), output_size=self.num_nodes)

    @property
    @cache_on_instance
    def membership(self) -> SparsityPattern:
        """[graphs, nodes] a pattern with entry (g, n) if node n is in graph g."""
        nodes = torch.arange(self.num_nodes, device=self.device)
        return SparsityPattern(self.batch, nodes, (self.num_graphs, self.num_nodes))

    def index_select(self, graph_indices: Tensor) -> Self:
        """Return the graphs at `graph_indices` as a batch, with nodes and entries renumbered."""
        pattern, row_ptr = self.pattern, self.pattern.get_row_ptr()
        assert pattern.reverse is not None
        node_start, node_end = self.ptr[graph_indices], self.ptr[graph_indices + 1]
        entry_start, entry_end = row_ptr[node_start], row_ptr[node_end]
        nodes, _, ptr = concatenate_ranges(node_start, node_end - node_start)
        entries, entry_batch, entry_ptr = concatenate_ranges(entry_start, entry_end - entry_start)
        node_offset = (ptr[:-1] - node_start).index_select(0, entry_batch)
        entry_offset = (entry_ptr[:-1] - entry_start).index_select(0, entry_batch)
        return replace(
            self,
            ptr=ptr,
            pattern=SparsityPattern(
                pattern.row.index_select(0, entries).add_(node_offset),
                pattern.col.index_select(0, entries).add_(node_offset),
                (len(nodes), len(nodes)),
                pattern.reverse.index_select(0, entries).add_(entry_offset),
            ),
            edge_type=self.edge_type.index_select(0, entries),
            node_type=self.node_type.index_select(0, nodes),
            ids=self.ids[graph_indices],
        )

    def filter_entries(self, mask: Tensor) -> Self:
        """Keep the entries of `pattern` where the symmetric [entries] `mask` is true."""
        return replace(
            self, pattern=self.pattern.filter_entries(mask), edge_type=self.edge_type[mask]
        )

    def select_nodes_without_edges(self, nodes: Tensor) -> Self:
        """Return a single graph with the features of `nodes`, and no edges but self-loops."""
        loops = torch.arange(len(nodes), device=self.device)
        return replace(
            self,
            ptr=loops.new_tensor([0, len(nodes)]),
            pattern=SparsityPattern(loops, loops, (len(nodes), len(nodes)), loops),
            edge_type=torch.zeros_like(loops),
            node_type=self.node_type[nodes],
            ids=self.ids[:1],
        )

    def to(self, device: torch.device) -> Self:
        if device == self.device:
            return self
        tensors = {
            name: value.to(device)
            for name, value in vars(self).items()
            if isinstance(value, Tensor | SparsityPattern)
        }
        extras = {name: extra.to(device) for name, extra in self.extras.items()}
        return type(self)(**tensors, extras=extras)  # type: ignore[arg-type]


class LabeledBatch(NamedTuple):
    """Graphs and their labels. A model's forward pass receives only `graphs`."""

    graphs: GraphBatch
    y: Tensor
    rows: Tensor | None = None
    """The indices of the output rows that `y` labels, or None for all rows."""

    def to(self, device: torch.device, non_blocking: bool = False) -> "LabeledBatch":
        if device == self.y.device:
            return self
        rows = None if self.rows is None else self.rows.to(device)
        return LabeledBatch(self.graphs.to(device), self.y.to(device), rows)
