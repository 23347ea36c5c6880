"""Differentiable sparse matrices with fixed sparsity patterns.

Every sum is an `embedding_bag` over sorted entries, in the backward pass too. That is fast, needs
no scatter, and is deterministic on every device.

In an adjacency matrix, the row of an entry is its target node and the column is its source node.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges
from models.ops.dense import LOG2_E, dropout

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

MIN_SPARSE_FEATURES = 256
"""With this many features or more, of which at most 10 % are nonzero, the input stays sparse."""


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Sparse matrices that share `pattern`: one for each attention head or edge channel."""

    pattern: SparsityPattern
    values: Tensor
    """[entries, channels]"""

    def __matmul__(self, x: Tensor) -> Tensor:
        """Multiply each channel's matrix by `x` [columns, channels, d], giving [rows, channels, d].

        An `x` of shape [columns, 1, d] is broadcast over the channels.
        """
        return _SparseMatmul.apply(self.values, x, self)

    @property
    def T(self) -> "SparseMatrix":
        pattern, permutation = self.pattern.transpose()
        return SparseMatrix(pattern, self.values.index_select(0, permutation))

    def with_values(self, values: Tensor) -> "SparseMatrix":
        return SparseMatrix(self.pattern, values)

    def compute_row_sums(self) -> Tensor:
        """Return the sum of each row, as [rows, channels]."""
        return sum_by_row(self.pattern, self.values)

    def compute_column_sums(self) -> Tensor:
        """Return the sum of each column, as [columns, channels]."""
        return _SegmentSum.apply(self.values, self.pattern, True)

    def normalize_rows(self) -> "SparseMatrix":
        """Return row(M) = D⁻¹ M, where D holds the row sums."""
        scale = _replace_zeros(self.compute_row_sums()).reciprocal()
        return self.with_values(self.values * gather_by_row(self.pattern, scale))

    def normalize_symmetrically(self) -> "SparseMatrix":
        """Return sym(M) = D^-½ M D^-½, where D holds the row sums."""
        return self.with_values(_SymmetricNormalization.apply(self.values, self.pattern))

    def softmax(self) -> "SparseMatrix":
        """Apply a softmax over the stored entries of each row."""
        return self.with_values(_RowSoftmax.apply(self.values, self.pattern))

    def dropout(self, rate: float, training: bool) -> "SparseMatrix":
        return self.with_values(dropout(self.values, rate, True)) if training and rate else self

    @cache_on_instance
    def _get_bag_weights(self, transposed: bool) -> Tensor:
        """Return the flattened values of M or Mᵀ, in the order of `_get_embedding_bag_indices`."""
        pattern, values = self.pattern, self.values.detach()
        if transposed:
            pattern, permutation = pattern.transpose()
            values = _select_rows(values, permutation)
        if (num_channels := values.shape[1]) == 1:
            return values.flatten()
        _, _, value_index = _interleave_channels(pattern, num_channels)
        return values.flatten().index_select(0, value_index)


Features = Tensor | SparseMatrix
"""Node features [nodes, features]. A sparse matrix has one channel."""


def create_ones_matrix(pattern: SparsityPattern, like: Tensor) -> SparseMatrix:
    """Return the matrix that is 1 on `pattern`, with the dtype and device of `like`."""
    return SparseMatrix(pattern, like.new_ones(len(pattern.row), 1))


def gather_by_row(pattern: SparsityPattern, x: Tensor) -> Tensor:
    """Return `x[pattern.row]` as [entries, d]. On an adjacency pattern, that is PyG's `x_i`."""
    return _Gather.apply(x, pattern, False)


def gather_by_column(pattern: SparsityPattern, x: Tensor) -> Tensor:
    """Return `x[pattern.col]` as [entries, d]. On an adjacency pattern, that is PyG's `x_j`."""
    return _Gather.apply(x, pattern, True)


def sum_by_row(pattern: SparsityPattern, values: Tensor) -> Tensor:
    """Sum `values` [entries, d] over each row of `pattern`, giving [rows, d]."""
    return _SegmentSum.apply(values, pattern, False)


@cache_on_instance
def get_adjacency(graphs: GraphBatch) -> SparseMatrix:
    """Return A, stored on the pattern of A + I."""
    return SparseMatrix(graphs.pattern, graphs.is_edge[:, None].to(graphs.node_table.dtype))


@cache_on_instance
def get_normalized_adjacency(graphs: GraphBatch) -> SparseMatrix:
    """Return Â = sym(A + I)."""
    return create_ones_matrix(graphs.pattern, graphs.node_table).normalize_symmetrically()


@cache_on_instance
def get_edge_pattern(graphs: GraphBatch) -> SparsityPattern:
    """Return the pattern of A, without self-loops. Its entries match `graphs.edge_attr`."""
    return graphs.pattern.filter_entries(graphs.is_edge)


@cache_on_instance
def get_node_features(graphs: GraphBatch) -> Features:
    """Return `graphs.x`, as a sparse matrix if that makes products with it faster."""
    num_features = graphs.node_table.shape[1]
    if num_features < MIN_SPARSE_FEATURES:
        return graphs.x
    table = _convert_to_sparse(graphs.node_table)
    if len(table.values) > graphs.node_table.numel() / 10:
        return graphs.x
    ptr = table.pattern.get_row_ptr()
    entry_index, row, _ = concatenate_ranges(ptr[graphs.node_type], ptr.diff()[graphs.node_type])
    pattern = SparsityPattern(row, table.pattern.col[entry_index], (graphs.num_nodes, num_features))
    return SparseMatrix(pattern, table.values[entry_index])


@cache_on_instance
def _convert_to_sparse(x: Tensor) -> SparseMatrix:
    row, col = x.nonzero().t().contiguous()
    return SparseMatrix(SparsityPattern(row, col, (len(x), x.shape[1])), x[row, col][:, None])


def _replace_zeros(sums: Tensor) -> Tensor:
    """Replace 0 by 1, so that an all-zero row can be divided by its sum."""
    return sums + (sums == 0)


def _select_rows(x: Tensor, index: Tensor) -> Tensor:
    """Return `x[index]` for a matrix `x`. A single column is selected faster as a vector."""
    if x.shape[1] == 1:
        return x.flatten().index_select(0, index).unsqueeze_(1)
    return x.contiguous().index_select(0, index)


def _sum_bags(x: Tensor, index: Tensor, ptr: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return a matrix whose row i is the weighted sum of the rows `x[index[ptr[i]:ptr[i + 1]]]`."""
    x = x.detach().contiguous()
    return torch.embedding_bag(x, index, ptr, False, 0, False, weights, True)[0]


def _sum_entries(values: Tensor, pattern: SparsityPattern, by_column: bool) -> Tensor:
    """Sum `values` [entries, d] over each row or each column of `pattern`, without gradients."""
    grouped, index = pattern.transpose() if by_column else (pattern, pattern.get_entry_indices())
    return _sum_bags(values, index, grouped.get_row_ptr())


@cache_on_instance
def _interleave_channels(
    pattern: SparsityPattern, num_channels: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Lay out all channels as one CSR matrix, with a row for each pair (row, channel).

    Returns its row pointer, each entry's column in `pattern`, and each entry's index in the
    flattened [entries, channels] values.
    """
    ptr = pattern.get_row_ptr()
    starts, counts = (t.repeat_interleave(num_channels) for t in (ptr[:-1], ptr.diff()))
    entry_index, row, ptr = concatenate_ranges(starts, counts)
    channel = torch.arange(num_channels, device=ptr.device).repeat(pattern.shape[0])
    value_index = channel.index_select(0, row).add_(entry_index, alpha=num_channels)
    return ptr, pattern.col.index_select(0, entry_index), value_index


@cache_on_instance
def _get_embedding_bag_indices(
    pattern: SparsityPattern, num_channels: int, is_broadcast: bool
) -> tuple[Tensor, Tensor]:
    """Return the `index` and `ptr` with which `_sum_bags` multiplies by `x.flatten(0, 1)`.

    `is_broadcast` is true if x has one channel, which all `num_channels` matrices multiply.
    """
    if num_channels == 1:
        return pattern.col, pattern.get_row_ptr()
    ptr, col, value_index = _interleave_channels(pattern, num_channels)
    if is_broadcast:
        return col, ptr
    return _expand_index(pattern.col, num_channels).index_select(0, value_index), ptr


def _expand_index(index: Tensor, num_channels: int) -> Tensor:
    """Convert an index of rows to an index of flattened pairs (row, channel)."""
    channel = torch.arange(num_channels, device=index.device)
    return (index[:, None] * num_channels + channel).flatten()


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, matrix: SparseMatrix) -> Tensor:
        num_channels = values.shape[1]
        ctx.matrix, ctx.is_broadcast = matrix, x.shape[1] < num_channels
        ctx.save_for_backward(x if ctx.needs_input_grad[0] else None)
        index, ptr = _get_embedding_bag_indices(matrix.pattern, num_channels, ctx.is_broadcast)
        out = _sum_bags(x.flatten(0, 1), index, ptr, matrix._get_bag_weights(False))
        return out.resize_(matrix.pattern.shape[0], num_channels, x.shape[2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix, (x,), (_, num_channels, d) = ctx.matrix, ctx.saved_tensors, grad.shape
        grad, grad_values, grad_x = grad.flatten(0, 1).contiguous(), None, None
        if ctx.needs_input_grad[0]:
            index, ptr = _get_embedding_bag_indices(matrix.pattern, num_channels, ctx.is_broadcast)
            grad_values = _compute_sddmm(grad, x.flatten(0, 1), index, ptr)
            if num_channels > 1:
                _, _, value_index = _interleave_channels(matrix.pattern, num_channels)
                grad_values = torch.empty_like(grad_values).scatter_(0, value_index, grad_values)
            grad_values = grad_values.view(-1, num_channels)
        if ctx.needs_input_grad[1]:
            transposed, permutation = matrix.pattern.transpose()
            if ctx.is_broadcast:
                weights = _select_rows(matrix.values.detach(), permutation).flatten()
                index = _expand_index(transposed.col, num_channels)
                ptr = transposed.get_row_ptr() * num_channels
            else:
                index, ptr = _get_embedding_bag_indices(transposed, num_channels, False)
                weights = matrix._get_bag_weights(True)
            grad_x = _sum_bags(grad, index, ptr, weights)
            grad_x = grad_x.view(transposed.shape[0], 1 if ctx.is_broadcast else num_channels, d)
        return grad_values, grad_x, None


def _compute_sddmm(a: Tensor, b: Tensor, col: Tensor, ptr: Tensor) -> Tensor:
    """Return the entries of a bᵀ on the CSR pattern given by `col` and `ptr`."""
    if a.shape[1] < 32 and (padding := -a.shape[1] % 8):
        # The kernel is ten times slower on short rows that do not fill a vector register.
        a, b = F.pad(a, (0, padding)), F.pad(b, (0, padding))
    zeros, shape = a.new_zeros(len(col)), (len(a), len(b))
    out = torch.sparse_csr_tensor(ptr, col, zeros, shape, check_invariants=False)
    return torch.sparse.sampled_addmm(out, a, b.detach().t(), beta=0, out=out).values()


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pattern: SparsityPattern, by_column: bool) -> Tensor:
        ctx.pattern, ctx.by_column = pattern, by_column
        return _select_rows(x, pattern.col if by_column else pattern.row)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _sum_entries(grad, ctx.pattern, ctx.by_column), None, None


class _SegmentSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, pattern: SparsityPattern, by_column: bool) -> Tensor:
        ctx.index = pattern.col if by_column else pattern.row
        return _sum_entries(values, pattern, by_column)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _select_rows(grad, ctx.index), None, None


class _SymmetricNormalization(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, pattern: SparsityPattern) -> Tensor:
        deg = _replace_zeros(_sum_entries(values, pattern, False))
        deg_inv_sqrt = deg.rsqrt()
        scale = _select_rows(deg_inv_sqrt, pattern.row)
        scale.mul_(_select_rows(deg_inv_sqrt, pattern.col))
        ctx.pattern = pattern
        ctx.save_for_backward(deg, scale, normalized := values * scale)
        return normalized

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (deg, scale, normalized) = ctx.pattern, ctx.saved_tensors
        weighted = grad * normalized
        sums = _sum_entries(weighted, pattern, False) + _sum_entries(weighted, pattern, True)
        grad_deg = sums / (-2 * deg)
        return _select_rows(grad_deg, pattern.row).addcmul_(grad, scale), None


class _RowSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, pattern: SparsityPattern) -> Tensor:
        row_max = torch.segment_reduce(logits, "max", offsets=pattern.get_row_ptr(), unsafe=True)
        weights = (logits - _select_rows(row_max, pattern.row)).mul_(LOG2_E).exp2_()
        weights /= _select_rows(_sum_entries(weights, pattern, False), pattern.row)
        ctx.pattern = pattern
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (weights,) = ctx.pattern, ctx.saved_tensors
        weighted = grad * weights
        row_sums = _select_rows(_sum_entries(weighted, pattern, False), pattern.row)
        return weighted.addcmul_(weights, row_sums, value=-1), None
