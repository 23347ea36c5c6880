"""A GRU cell, and a bidirectional GRU that is faster than `nn.GRU` on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from models.ops.dense import affine, can_use_onednn, dropout, onednn_affine

_MINUS_ONE = torch.tensor(-1.0)


class BiGRU(nn.Module):
    """A bidirectional GRU of `num_layers` layers, with `dropout` between them."""

    def __init__(self, input_size: int, hidden_size: int, num_layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.GRU(2 * hidden_size if depth else input_size, hidden_size, bidirectional=True)
            for depth in range(num_layers)
        )
        self.dropout_rate = dropout

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` [steps, sequences, input_size] to [steps, sequences, 2 * hidden_size]."""
        for depth, layer in enumerate(self.layers):
            x = dropout(x, self.dropout_rate, self.training and depth > 0)
            x = _run_both_directions(x, layer) if can_use_onednn(x) else layer(x)[0]
        return x


def map_sequences(function: Callable[[Tensor], Tensor], x: Tensor, ptr: Tensor) -> Tensor:
    """Apply `function` to the sequences `x[ptr[k]:ptr[k + 1]]`, in one call for each length.

    `function` maps [steps, sequences, channels] to [steps * sequences, out_channels]. The result
    has a row for each row of `x`.
    """
    lengths, row_indices, outputs = ptr.diff(), [], []
    for length in lengths.unique().tolist():
        index_by_step = ptr[:-1][lengths == length] + torch.arange(length, device=x.device)[:, None]
        row_indices.append(index_by_step.flatten())
        outputs.append(function(x.index_select(0, row_indices[-1]).view(*index_by_step.shape, -1)))
    return torch.cat(outputs).index_select(0, torch.cat(row_indices).argsort())


def _run_both_directions(x: Tensor, gru: Any) -> Tensor:
    """Compute `gru(x)[0]` with oneDNN, for a bidirectional `nn.GRU` of one layer."""
    outputs = []
    for direction, (weight_ih, weight_hh, bias_ih, bias_hh) in enumerate(gru.all_weights):
        input_terms = affine(x.flatten(0, 1), weight_ih.t(), bias_ih).view(*x.shape[:2], 3, -1)
        outputs.append(_GRUSequence.apply(input_terms, weight_hh, bias_hh, direction == 1))
    return torch.cat(outputs, 2)


def gru_cell(input_terms: Tensor, state_terms: Tensor, h: Tensor) -> Tensor:
    """Compute the next hidden state h' of a GRU.

        r = σ(i_r + s_r)    z = σ(i_z + s_z)    n = tanh(i_n + r s_n)    h' = n + z (h − n)

    Args:
        input_terms: i_r ‖ i_z ‖ i_n, the linear maps of the input, as [rows, 3 * hidden_size].
        state_terms: s_r ‖ s_z ‖ s_n, the linear maps of `h`, as [rows, 3 * hidden_size].
        h: The hidden state, as [rows, hidden_size].
    """
    return _GRUCell.apply(input_terms.view(len(h), 3, -1), state_terms.view(len(h), 3, -1), h)


def _step_forward(
    input_terms: Tensor, state_terms: Tensor, h: Tensor, gates: Tensor, out: Tensor
) -> Tensor:
    """Write h' to `out`, and r, z, n and r s_n to `gates` [4, rows, hidden_size]."""
    i_r, i_z, i_n = input_terms.unbind(1)
    s_r, s_z, s_n = state_terms.unbind(1)
    r, z, n, r_s_n = gates.unbind()
    torch.add(i_r, s_r, out=r).sigmoid_()
    torch.add(i_z, s_z, out=z).sigmoid_()
    torch.add(i_n, torch.mul(r, s_n, out=r_s_n), out=n)
    # tanh(n) = 2 σ(2n) − 1
    torch.add(_MINUS_ONE, n.add_(n).sigmoid_(), alpha=2, out=n)
    return torch.lerp(n, h, z, out=out)


def _step_backward(
    grad: Tensor, h: Tensor, gates: Tensor, grad_input_terms: Tensor, grad_state_terms: Tensor
) -> Tensor:
    """Fill `grad_input_terms` and `grad_state_terms`, and return the direct gradient of `h`.

    That gradient omits the path through the state terms.
    """
    r, z, n, r_s_n = gates.unbind()
    (grad_r, grad_z, grad_n), grad_h = grad_input_terms.unbind(1), grad * z
    torch.ops.aten.tanh_backward.grad_input(grad - grad_h, n, grad_input=grad_n)
    torch.mul(grad_n, r_s_n, out=grad_r).addcmul_(grad_r, r, value=-1)
    torch.sub(h, n, out=grad_z).mul_(grad_h).addcmul_(grad_z, z, value=-1)
    grad_state_terms.copy_(grad_input_terms)[:, 2].mul_(r)
    return grad_h


class _GRUCell(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input_terms: Tensor, state_terms: Tensor, h: Tensor) -> Tensor:
        ctx.save_for_backward(h, gates := h.new_empty(4, *h.shape))
        return _step_forward(input_terms, state_terms, h, gates, torch.empty_like(h))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        grad_input_terms, grad_state_terms = grad.new_empty(2, len(grad), 3, grad.shape[1])
        h, gates = ctx.saved_tensors
        grad_h = _step_backward(grad, h, gates, grad_input_terms, grad_state_terms)
        return grad_input_terms, grad_state_terms, grad_h


class _GRUSequence(torch.autograd.Function):
    """One direction of a GRU. The loops hold only the work that depends on the previous step."""

    @staticmethod
    def forward(
        ctx: Any, input_terms: Tensor, weight: Tensor, bias: Tensor, reverse: bool
    ) -> Tensor:
        num_steps, num_sequences, _, hidden_size = input_terms.shape
        states = input_terms.new_zeros(num_steps + 1, num_sequences, hidden_size)
        h_in, h_out = (states[1:], states[:-1]) if reverse else (states[:-1], states[1:])
        gates = input_terms.new_empty(num_steps, 4, num_sequences, hidden_size)
        transposed_weight = weight.t().contiguous()
        for i, h, step_gates, out in _split_steps(reverse, input_terms, h_in, gates, h_out):
            s = onednn_affine(h, transposed_weight, bias).view_as(i)
            _step_forward(i, s, h, step_gates, out)
        ctx.reverse = reverse
        ctx.save_for_backward(weight, h_in, gates)
        return h_out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight, h_in, gates = ctx.saved_tensors
        grad_input_terms, grad_state_terms = grad.new_empty(2, *grad.shape[:2], 3, grad.shape[2])
        grad_h = grad.new_zeros(grad.shape[1:])
        steps = _split_steps(not ctx.reverse, grad, h_in, gates, grad_input_terms, grad_state_terms)
        for grad_out, h, step_gates, grad_i, grad_s in steps:
            grad_h = _step_backward(grad_h.add_(grad_out), h, step_gates, grad_i, grad_s)
            grad_h += onednn_affine(grad_s.flatten(1), weight)
        grad_state_terms = grad_state_terms.flatten(0, 1).flatten(1)
        grad_weight = onednn_affine(h_in.flatten(0, 1).t(), grad_state_terms).t()
        return grad_input_terms, grad_weight, grad_state_terms.sum(0), None


def _split_steps(reverse: bool, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    """Return the slices of `tensors` for each index of dimension 0, descending if `reverse`."""
    steps = list(zip(*(tensor.unbind() for tensor in tensors), strict=True))
    return steps[::-1] if reverse else steps
