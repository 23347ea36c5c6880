"""MPNN (Gilmer et al., 2017), with messages along edges only and not between all node pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance
from datamodules.task import DataInfo
from models.base import GraphModel
from models.ops.dense import affine
from models.ops.layers import Dropout, Linear, MultilayerPerceptron
from models.ops.readouts import Set2Set, global_add_pool
from models.ops.recurrent import gru_cell
from models.ops.sparse import (
    SparseMatrix,
    create_ones_matrix,
    gather_by_column,
    get_edge_pattern,
    get_node_features,
)
from models.settings import MPNNSettings

MAX_TYPE_MATRICES = 512
"""Up to this many edge types, or one for every `NODES_PER_MATRIX` nodes, each gets its M(e)."""
NODES_PER_MATRIX = 8
"""One type's matrix costs about as much as this many nodes do in the factored form."""

Aggregation = Callable[[Tensor], Tensor]
"""Maps the states h [nodes, d] to the summed messages m [nodes, d]."""


class TypedEdges(NamedTuple):
    """A batch's edges, with one type for each distinct attribute vector.

    Each distinct pair (type, source node) is one message, however many nodes receive it. The
    messages are sorted by type.
    """

    attributes: Tensor
    """[types, edge features]"""
    edge_counts: Tensor
    """[types]"""
    edge_type: Tensor
    """[edges] Indices into `attributes`."""
    message_counts: list[int]
    """[types]"""
    sources: SparsityPattern
    """[messages, nodes] with an entry at each message's source node."""
    targets: SparseMatrix
    """[nodes, messages] with a 1 for each message that a node receives."""


class MPNN(GraphModel):
    """m_i = Σ_j M(e_ij) h_j and h_i ← GRU(m_i, h_i), repeated with shared weights.

    The edge network M runs once for each distinct edge attribute vector. With many such
    vectors, the d × d matrices are never formed. M's last layer is linear in its hidden units z, so

        M(e) = B + Σ_k z_k(e) W_k        m = A h B + Σ_k (Z_k h) W_k

    where the sparse matrix Z_k holds z_k(e_ij) at each edge.
    """

    name = "mpnn"
    settings: MPNNSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config, d = self.settings, self.settings.width
        self.input_dropout, self.dropout = Dropout(config.input_dropout), Dropout(config.dropout)
        self.embed = Linear(info.features, d)
        self.edge_network = MultilayerPerceptron([info.edge_features, config.edge_width, d * d])
        self.from_message, self.from_state = Linear(d, d, num_maps=3), Linear(d, d, num_maps=3)
        if info.level == "node":
            self.head = MultilayerPerceptron([d, info.outputs])
            return
        self.project = Linear(d, d)
        uses_set2set = config.readout == "set2set"
        self.readout = Set2Set(d, config.readout_steps) if uses_set2set else global_add_pool
        readout_channels = 2 * d if uses_set2set else d
        self.head = MultilayerPerceptron([readout_channels, readout_channels, info.outputs])

    def forward(self, graphs: GraphBatch) -> Tensor:
        if self.uses_factored_form(graphs):
            hidden = self.edge_network.compute_hidden(group_edges_by_type(graphs).attributes)
            return self.propagate_factored(graphs, hidden)
        return self.propagate(graphs, self.edge_network(group_edges_by_type(graphs).attributes))

    def uses_factored_form(self, graphs: GraphBatch) -> bool:
        limit = max(MAX_TYPE_MATRICES, graphs.num_nodes // NODES_PER_MATRIX)
        has_many_types = len(group_edges_by_type(graphs).attributes) > limit
        # A subclass may have replaced the edge network.
        return has_many_types and type(self.edge_network) is MultilayerPerceptron

    def propagate(self, graphs: GraphBatch, flat_matrices: Tensor) -> Tensor:
        """Compute the outputs, given the edge network's `flat_matrices` [types, d * d]."""
        d = self.settings.width
        matrices = flat_matrices.view(-1, d, d).unbind()
        return self._run_steps(graphs, partial(_sum_by_type, group_edges_by_type(graphs), matrices))

    def propagate_factored(self, graphs: GraphBatch, hidden: Tensor) -> Tensor:
        """Compute the outputs, given the edge network's `hidden` units z [types, edge_width]."""
        pattern, edge_type = get_edge_pattern(graphs), group_edges_by_type(graphs).edge_type
        layer: Any = self.edge_network.layers[-1]
        d = self.settings.width
        terms = [(create_ones_matrix(pattern, hidden), layer.bias.view(d, d))]
        for z, weight in zip(hidden.t().contiguous(), layer.weight.view(-1, d, d), strict=True):
            terms.append((SparseMatrix(pattern, z.index_select(0, edge_type)[:, None]), weight))
        return self._run_steps(graphs, partial(_sum_terms, terms))

    def _run_steps(self, graphs: GraphBatch, aggregate: Aggregation) -> Tensor:
        h = self.dropout(F.relu(self.embed(self.input_dropout(get_node_features(graphs)))))
        for _ in range(self.settings.steps):
            m = aggregate(h)
            h = gru_cell(self.from_message(m), self.from_state(h), h)
        h = self.dropout(h)
        return self.head(h if self.info.level == "node" else self.readout(self.project(h), graphs))


def _sum_by_type(edges: TypedEdges, matrices: tuple[Tensor, ...], h: Tensor) -> Tensor:
    h_j_by_type = gather_by_column(edges.sources, h).split(edges.message_counts)
    messages = torch.cat(list(map(affine, h_j_by_type, matrices)))
    return (edges.targets @ messages.unsqueeze(1)).squeeze(1)


def _sum_terms(terms: list[tuple[SparseMatrix, Tensor]], h: Tensor) -> Tensor:
    """Return Σ_k (Z_k h) W_k. The backward pass recomputes each Z_k h, which saves its memory."""
    m = torch.zeros_like(h)
    for z, weight in terms:
        m = m + checkpoint(_compute_term, z, h, weight, use_reentrant=False)
    return m


def _compute_term(z: SparseMatrix, h: Tensor, weight: Tensor) -> Tensor:
    return affine((z @ h.unsqueeze(1)).squeeze(1), weight)


@cache_on_instance
def _get_unique_rows(edge_table: Tensor) -> tuple[Tensor, Tensor]:
    return edge_table.unique(dim=0, return_inverse=True)


@cache_on_instance
def group_edges_by_type(graphs: GraphBatch) -> TypedEdges:
    attributes, type_by_table_row = _get_unique_rows(graphs.edge_table)
    (source, target), n = graphs.edge_index, graphs.num_nodes
    table_type = type_by_table_row[graphs.edge_type[graphs.is_edge]]
    used_types, edge_type = table_type.unique(return_inverse=True)
    keys, message_index = (edge_type * n + source).unique(return_inverse=True)
    if not (num_messages := len(keys)):
        # In a batch without edges, one empty type keeps the shapes valid.
        used_types = used_types.new_zeros(1)
    messages = torch.arange(num_messages, device=graphs.device)
    target_pattern = SparsityPattern(target, message_index, (n, num_messages))
    return TypedEdges(
        attributes=attributes[used_types],
        edge_counts=edge_type.bincount(minlength=1),
        edge_type=edge_type,
        message_counts=(keys // n).bincount(minlength=1).tolist(),
        sources=SparsityPattern(messages, keys % n, (num_messages, n)),
        targets=create_ones_matrix(target_pattern, attributes),
    )
