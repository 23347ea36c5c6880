import pytest
import torch

from datamodules.graph.sparsity import SparsityPattern
from models.ops.sparse import SparseMatrix
from tests.models.helpers import assert_float32_close_with_gradients


def create_random_matrix(num_rows, num_columns, num_channels):
    """Return a matrix with some empty rows and columns, also as dense [channels, rows, columns]."""
    row, col = (torch.rand(num_rows, num_columns) < 0.15).nonzero().T.contiguous()
    values = torch.rand(len(row), num_channels, requires_grad=True)
    dense_matrix = torch.zeros(num_rows, num_columns, num_channels).index_put((row, col), values)
    pattern = SparsityPattern(row, col, (num_rows, num_columns))
    return SparseMatrix(pattern, values), dense_matrix.permute(2, 0, 1)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_matmul_matches_dense(seed):
    torch.manual_seed(seed)
    (num_rows, num_columns, d), num_channels = torch.randint(1, 40, (3,)).tolist(), 1 + seed % 3
    matrix, dense_matrix = create_random_matrix(num_rows, num_columns, num_channels)
    x = torch.randn(num_columns, 1 if seed % 2 else num_channels, d, requires_grad=True)
    expected = (dense_matrix @ x.transpose(0, 1)).transpose(0, 1)
    assert_float32_close_with_gradients(matrix @ x, expected, matrix.values, x)
    y = torch.randn(num_rows, num_channels, d, requires_grad=True)
    expected = (dense_matrix.mT @ y.transpose(0, 1)).transpose(0, 1)
    assert_float32_close_with_gradients(matrix.T @ y, expected, matrix.values, y)


@pytest.mark.parametrize("num_channels", [1, 3])
@pytest.mark.parametrize("method", ["normalize_rows", "normalize_symmetrically", "softmax"])
def test_sparse_normalization_matches_dense(method, num_channels):
    matrix, dense_matrix = create_random_matrix(20, 20, num_channels)
    row_sums = dense_matrix.sum(2, keepdim=True)
    row_sums = torch.where(row_sums > 0, row_sums, 1)
    normalized = {
        "normalize_rows": dense_matrix / row_sums,
        "normalize_symmetrically": dense_matrix / (row_sums * row_sums.mT).sqrt(),
        "softmax": torch.where(dense_matrix > 0, dense_matrix, -1e9).softmax(2),
    }[method]
    expected = normalized[:, matrix.pattern.row, matrix.pattern.col].T
    assert_float32_close_with_gradients(getattr(matrix, method)().values, expected, matrix.values)


def test_sparse_softmax_with_large_logits():
    pattern = SparsityPattern(torch.tensor([0, 0, 1]), torch.tensor([0, 1, 1]), (2, 2))
    weights = SparseMatrix(pattern, torch.tensor([[1e4], [1e4], [-1e4]])).softmax().values
    assert weights.flatten().tolist() == [0.5, 0.5, 1]
