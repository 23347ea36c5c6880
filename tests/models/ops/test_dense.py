import pytest
import torch
import torch.nn.functional as F

from models.ops import dense
from tests.models.helpers import assert_float32_close_with_gradients


@pytest.mark.parametrize(
    ("num_rows", "in_channels", "out_channels"),
    [(333, 60, 100), (512, 100, 60), (17, 300, 500), (5, 3, 2)],
)
def test_affine_matches_matmul(num_rows, in_channels, out_channels):
    x = torch.randn(num_rows, in_channels, requires_grad=True)
    weight = torch.randn(in_channels, out_channels, requires_grad=True)
    bias = torch.randn(out_channels, requires_grad=True)
    actual = dense.affine(x, weight, bias)
    assert_float32_close_with_gradients(actual, x @ weight + bias, x, weight, bias)


@pytest.mark.parametrize(("function", "reference"), [(dense.elu, F.elu), (dense.tanh, torch.tanh)])
def test_activation_matches_torch(function, reference):
    x = (5 * torch.randn(300, 100)).requires_grad_()
    assert_float32_close_with_gradients(function(x), reference(x), x, tolerance=1e-6)


def test_elu_propagates_nan():
    assert dense.elu(torch.full((300, 100), torch.nan)).isnan().all()


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.5, 0.6])
def test_dropout_mask_statistics(rate):
    x = torch.ones(1001, 201)
    first, second = (dense.dropout(x, rate, True) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    is_dropped = (first == 0).flatten()
    # Each position in a random word is unbiased, and independent of the next and of later masks.
    rates_by_position = is_dropped[:200_000].view(-1, 8).float().mean(0)
    assert rates_by_position.tolist() == pytest.approx([rate] * 8, abs=0.012)
    for other_mask in (is_dropped.roll(1), (second == 0).flatten()):
        assert (is_dropped & other_mask).float().mean() == pytest.approx(rate**2, abs=0.005)


def test_dropout_in_eval_mode_returns_input():
    x = torch.ones(3, 2)
    assert dense.dropout(x, 0.5, training=False) is x
