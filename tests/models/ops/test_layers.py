import torch
from torch import nn

from models.ops.layers import BatchNorm
from tests.models.helpers import assert_float32_close_with_gradients


def test_batch_norm_with_counts_matches_repeated_rows():
    x, counts = torch.randn(4, 3, requires_grad=True), torch.tensor([1, 5, 2, 1])
    norm, reference = BatchNorm(3), nn.BatchNorm1d(3)
    actual = norm(x, counts.float()).repeat_interleave(counts, 0)
    assert_float32_close_with_gradients(actual, reference(x.repeat_interleave(counts, 0)), x)
    torch.testing.assert_close(norm.running_var, reference.running_var)
