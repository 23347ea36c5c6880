"""Dense matrix products and elementwise operations."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LOG2_E = math.log2(math.e)
_MIN_ONEDNN_MULTIPLICATIONS = 1_000_000
"""For a smaller matrix product, a call into oneDNN costs more than it saves."""
_MAX_NATIVE_ELU_ELEMENTS = 20_000
"""Tensors of at most this size use `F.elu`, which has the lower overhead."""
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in (
    torch.backends.cpu.get_cpu_capability()
)


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute x W + b for `x` [rows, in_channels] and `weight` [in_channels, out_channels].

    On x86, `torch.mm` calls MKL, which on AMD processors has half the throughput of oneDNN.
    """
    if can_use_onednn(x) and len(x) * weight.numel() >= _MIN_ONEDNN_MULTIPLICATIONS:
        return _Affine.apply(x, weight, bias)
    return x @ weight if bias is None else torch.addmm(bias, x, weight)


def can_use_onednn(x: Tensor) -> bool:
    return _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32


def onednn_affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute x W + b without gradients, with the oneDNN operator that `torch.compile` emits."""
    return torch.ops.mkldnn._linear_pointwise.default(x, weight.t(), bias, "none", [], "")


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded_x = _pad_rows(x)
        ctx.save_for_backward(padded_x, weight)
        return onednn_affine(padded_x, weight, bias).resize_(len(x), weight.shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (padded_x, weight), padded_grad = ctx.saved_tensors, _pad_rows(grad)
        needs_grad_x, needs_grad_weight, needs_grad_bias = ctx.needs_input_grad
        grad_x = onednn_affine(padded_grad, weight.t())[: len(grad)] if needs_grad_x else None
        grad_weight = _multiply_transposed(padded_x, padded_grad) if needs_grad_weight else None
        grad_bias = grad.sum(0) if needs_grad_bias else None
        return grad_x, grad_weight, grad_bias


def _multiply_transposed(x: Tensor, y: Tensor) -> Tensor:
    """Compute xᵀ y. oneDNN copies its first operand, so the one with fewer columns goes first."""
    if x.shape[1] <= y.shape[1]:
        return onednn_affine(x.t(), y)
    return onednn_affine(y.t(), x).t()


def _pad_rows(x: Tensor) -> Tensor:
    """Add at most 1/16 more rows of zeros, since oneDNN compiles a kernel for each new shape."""
    multiple = 1 << max(len(x).bit_length() - 5, 0)
    padding = -len(x) % multiple
    return torch.cat([x, x.new_zeros(padding, x.shape[1])]) if padding else x.contiguous()


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout, with 4 or 8 mask elements from each random 64-bit word.

    `rate` is rounded to a multiple of 2⁻¹⁶.
    """
    if not training or rate == 0:
        return x
    dtype, num_levels = (torch.int8, 1 << 8) if rate * 256 % 1 == 0 else (torch.int16, 1 << 16)
    num_dropped_levels = min(round(rate * num_levels), num_levels - 1)
    words = torch.empty(-(-x.numel() * dtype.itemsize // 8), dtype=torch.int64, device=x.device)
    samples = words.random_(-(1 << 63), None).view(dtype)[: x.numel()].view(x.shape)
    mask = torch.ge(samples, num_dropped_levels - num_levels // 2, out=x.new_empty(x.shape))
    return x * mask.mul_(num_levels / (num_levels - num_dropped_levels))


def tanh(x: Tensor) -> Tensor:
    """Compute tanh(x) as 2 σ(2x) − 1, which is several times as fast on a CPU."""
    return (2 * x).sigmoid_() * 2 - 1


def elu(x: Tensor) -> Tensor:
    """Compute ELU(x) through `exp2`, which is twice as fast as `F.elu` on a CPU."""
    return _Elu.apply(x) if x.is_cpu and x.numel() > _MAX_NATIVE_ELU_ELEMENTS else F.elu(x)


class _Elu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        slope = x.clamp(max=0).mul_(LOG2_E).exp2_()
        ctx.save_for_backward(slope)
        return (slope - 1).clamp_(min=x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0]


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"elu": elu, "relu": F.relu}
