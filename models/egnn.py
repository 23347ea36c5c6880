"""EGNN (Gong & Cheng, 2019), which is not the E(n)-equivariant network of the same name."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.common.errors import InputError
from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges
from models.ops.layers import Linear, create_glorot_parameter
from models.ops.sparse import Features, SparseMatrix, gather_by_column, gather_by_row, sum_by_row
from models.settings import EGNNSettings
from models.stack import Layer, Stack

MAX_TERMS = 30_000_000
"""The limit on multiplications to materialize a doubly stochastic matrix. Cora takes 5 million."""

EdgeChannels = tuple[tuple[int, tuple[int, ...]], ...]
"""For each of EGNN's edge channels, the index of an edge attribute and its categories' weights."""


class DoublyStochastic:
    """DS(E) = T diag(Tᵀ1)⁻¹ Tᵀ for the row-normalized T = row(E), stored as U with DS(E) = U Uᵀ."""

    def __init__(self, t: SparseMatrix) -> None:
        scale = t.compute_column_sums().clamp(min=1e-20).rsqrt()
        self.u = t.with_values(t.values * gather_by_column(t.pattern, scale))

    @cached_property
    def u_transposed(self) -> SparseMatrix:
        return self.u.T

    def __matmul__(self, z: Tensor) -> Tensor:
        return self.u @ (self.u_transposed @ z)

    def materialize(self) -> SparseMatrix:
        """Compute U Uᵀ of a single channel. It links nodes that are two hops apart in E."""
        plan, u = _plan_gram_product(self.u.pattern), self.u.values.flatten()
        terms = u.index_select(0, plan.left_index) * u.index_select(0, plan.right_index)
        upper_values = sum_by_row(plan.term_pattern, terms[:, None]).flatten()
        return SparseMatrix(plan.pattern, upper_values.index_select(0, plan.upper_index)[:, None])


class EGNNConv(Layer):
    """Form C: E_p X W + b for each edge channel p."""

    def __init__(
        self, in_channels: int, out_channels: int, num_edge_channels: int, bias: bool
    ) -> None:
        super().__init__(out_channels, num_edge_channels)
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def forward(self, x: Features, edges: Any) -> Tensor:
        out = self.propagate(self.linear(x), edges)
        return out if self.bias is None else out.add_(self.bias)

    def propagate(self, z: Tensor, edges: Any) -> Tensor:
        return edges @ z.unsqueeze(1)


class EGNNAttentionConv(EGNNConv):
    """Form A: α_p Z + b, with Z = X W, α_p = DS(f ⊙ E_p) and f_ij = exp(LeakyReLU(a·(z_i ‖ z_j))).

    α_p replaces E_p in the list `edges`, which the next layer reads. The last layer does not
    materialize α_p, and applies dropout to the entries of its left factor instead.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_edge_channels: int,
        bias: bool,
        dropout: float,
        is_last: bool,
    ) -> None:
        super().__init__(in_channels, out_channels, num_edge_channels, bias)
        self.a = create_glorot_parameter(out_channels, 2, fan_sum=2 * out_channels + 1)
        self.dropout_rate, self.is_last = dropout, is_last

    def propagate(self, z: Tensor, edges: list[SparseMatrix]) -> Tensor:
        (score_i, score_j), outputs = (z @ self.a).chunk(2, 1), []
        for p, e in enumerate(edges):
            logits = gather_by_row(e.pattern, score_i) + gather_by_column(e.pattern, score_j)
            f = e.with_values(F.leaky_relu(logits, 0.2)).softmax()
            alpha = DoublyStochastic(e.with_values(f.values * e.values).normalize_rows())
            if self.is_last:
                u = alpha.u.dropout(self.dropout_rate, self.training)
                outputs.append(u @ (alpha.u_transposed @ z.unsqueeze(1)))
            else:
                edges[p] = alpha.materialize()
                outputs.append(edges[p].dropout(self.dropout_rate, self.training) @ z.unsqueeze(1))
        return torch.cat(outputs, 1)


class EGNN(Stack):
    """X' = σ(‖_p α_p X W) over edge channels p, each normalized to be doubly stochastic.

    Every channel includes I. Without it, DS would link nodes that share a neighbor, and not the
    two ends of an edge.
    """

    name = "egnn"
    settings: EGNNSettings

    @cached_property
    def edge_channels(self) -> EdgeChannels:
        attribute_names = [channel.name for channel in self.info.channels]
        if self.settings.directed:
            if "direction" not in attribute_names:
                raise InputError("The edges have no `direction` attribute. Set directed=false.")
            k = attribute_names.index("direction")
            # E, Eᵀ and E + Eᵀ
            return (k, (1, 0, 1)), (k, (0, 1, 1)), (k, (1, 1, 2))
        limit = self.settings.max_categories
        return tuple(
            (k, tuple(int(min(category, limit) == selected) for category in range(attribute.size)))
            for k, attribute in enumerate(self.info.channels)
            for selected in range(min(attribute.size, limit + 1))
        )

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        config = self.settings
        arguments = in_channels, out_channels, len(self.edge_channels), config.bias
        if config.form == "C":
            return EGNNConv(*arguments)
        num_layers = len(config.widths) + (1 if self.info.level == "node" else 0)
        is_last = len(self.layers) == num_layers - 1
        return EGNNAttentionConv(*arguments, config.attention_dropout, is_last)

    def build_operators(self, graphs: GraphBatch) -> list[Any]:
        if self.settings.form == "C":
            return [_normalize_channels(graphs, self.edge_channels)] * len(self.layers)
        # All layers share one list, which each updates for the next.
        return [list(_materialize_channels(graphs, self.edge_channels))] * len(self.layers)


@cache_on_instance
def _get_weights_by_type(categories: Tensor, channels: EdgeChannels) -> Tensor:
    """Return weights [edge types, channels]. The last category, a self-loop, has weight 1."""
    columns = [categories.new_tensor([*weights, 1])[categories[:, k]] for k, weights in channels]
    return torch.stack(columns, 1)


def _compute_entry_weights(graphs: GraphBatch, channels: EdgeChannels) -> Tensor:
    """Return the values of each E_p on the pattern of A + I, as [entries, channels]."""
    weights = _get_weights_by_type(graphs.categories, channels).to(graphs.node_table.dtype)
    return weights.index_select(0, graphs.edge_type)


@cache_on_instance
def _normalize_channels(graphs: GraphBatch, channels: EdgeChannels) -> DoublyStochastic:
    e = SparseMatrix(graphs.pattern, _compute_entry_weights(graphs, channels))
    return DoublyStochastic(e.normalize_rows())


@cache_on_instance
def _materialize_channels(graphs: GraphBatch, channels: EdgeChannels) -> list[SparseMatrix]:
    """Return each DS(E_p) on a separate pattern, since a directed channel has far fewer entries."""
    row, col, shape = graphs.pattern.row, graphs.pattern.col, graphs.pattern.shape
    matrices = [
        SparseMatrix(SparsityPattern(row[e > 0], col[e > 0], shape), e[e > 0, None])
        for e in _compute_entry_weights(graphs, channels).t()
    ]
    return [DoublyStochastic(e.normalize_rows()).materialize() for e in matrices]


class _GramPlan(NamedTuple):
    """The indices for U Uᵀ. Two entries in one column of U give a term of its upper triangle."""

    pattern: SparsityPattern
    """The pattern of U Uᵀ."""
    term_pattern: SparsityPattern
    """One entry for each term, in the row of the upper-triangular entry to which it adds."""
    left_index: Tensor
    """[terms] The entry of U that is the first factor."""
    right_index: Tensor
    """[terms] The entry of U that is the second factor."""
    upper_index: Tensor
    """[entries of U Uᵀ] The upper-triangular entry with the same value."""


@cache_on_instance
def _plan_gram_product(pattern: SparsityPattern) -> _GramPlan:
    (transposed, permutation), n = pattern.transpose(), pattern.shape[0]
    term_counts = transposed.get_row_ptr()[transposed.row + 1] - transposed.get_entry_indices()
    if (num_terms := int(term_counts.sum())) > MAX_TERMS:
        raise InputError(
            f"EGNN(A) doubles its receptive field in each layer, and would need {num_terms:,} "
            f"products for one matrix; the limit is {MAX_TERMS:,}. "
            "Use form=C, fewer layers or smaller batches."
        )
    second, first, _ = concatenate_ranges(transposed.get_entry_indices(), term_counts)
    keys, order = (transposed.col[first] * n + transposed.col[second]).sort(stable=True)
    left_index, right_index = permutation[first[order]], permutation[second[order]]
    keys, term_row = keys.unique_consecutive(return_inverse=True)
    term_pattern = SparsityPattern(term_row, term_row, (len(keys), len(keys)))

    i, j = keys // n, keys % n
    upper_index = torch.arange(len(keys), device=keys.device)
    keys, order = torch.cat([keys, (j * n + i)[i != j]]).sort()
    upper_index = torch.cat([upper_index, upper_index[i != j]])[order]
    row, col = keys // n, keys % n
    gram_pattern = SparsityPattern(row, col, (n, n), torch.searchsorted(keys, col * n + row))
    return _GramPlan(gram_pattern, term_pattern, left_index, right_index, upper_index)
