"""Linear, dropout, batch normalization and MLP modules."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ops.dense import affine, dropout
from models.ops.sparse import Features, SparseMatrix


def create_glorot_parameter(*shape: int, fan_sum: int) -> nn.Parameter:
    """Create a Glorot-uniform parameter of `shape`. `fan_sum` is the fan-in plus the fan-out."""
    bound = (6 / fan_sum) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linear(nn.Module):
    """x W + b, from dense or sparse x [rows, in_channels] to [rows, num_maps * out_channels].

    The `num_maps` linear maps are initialized independently, and computed in one product.
    """

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = True, num_maps: int = 1
    ) -> None:
        super().__init__()
        self.weight = create_glorot_parameter(
            in_channels, num_maps * out_channels, fan_sum=in_channels + out_channels
        )
        self.bias = nn.Parameter(torch.zeros(num_maps * out_channels)) if bias else None

    def forward(self, x: Features) -> Tensor:
        if isinstance(x, Tensor):
            return affine(x, self.weight, self.bias)
        out = (x @ self.weight.unsqueeze(1)).squeeze(1)
        return out if self.bias is None else out + self.bias


class Dropout(nn.Module):
    """Dropout on a dense tensor, or on the stored values of a sparse matrix."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Features) -> Features:
        if isinstance(x, SparseMatrix):
            return x.dropout(self.rate, self.training)
        return dropout(x, self.rate, self.training)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalization with weighted rows. A batch of one row uses the running statistics."""

    def forward(self, x: Tensor, counts: Tensor | None = None) -> Tensor:
        """Normalize `x` [rows, channels] as if row i occurred `counts[i]` times."""
        mean, variance = self.running_mean, self.running_var
        assert mean is not None and variance is not None and self.momentum is not None
        use_batch_stats = self.training and len(x) > 1
        if counts is None or not use_batch_stats:
            return F.batch_norm(x, mean, variance, self.weight, self.bias, use_batch_stats)
        total_count = counts.sum()
        batch_mean = counts @ x / total_count
        centered = x - batch_mean
        batch_variance = counts @ centered.square() / total_count
        mean.lerp_(batch_mean.detach(), self.momentum)
        variance.lerp_(batch_variance.detach() * total_count / (total_count - 1), self.momentum)
        return torch.addcmul(self.bias, centered, self.weight * (batch_variance + self.eps).rsqrt())


class MultilayerPerceptron(nn.Module):
    """A multilayer perceptron, with `activation` and `dropout` after each hidden layer.

    `channel_list` holds the sizes of the input, of each hidden layer and of the output.
    """

    def __init__(
        self,
        channel_list: Sequence[int],
        activation: Callable[[Tensor], Tensor] = F.relu,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(*sizes) for sizes in pairwise(channel_list))
        self.activation, self.dropout = activation, Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[-1](self.compute_hidden(x))

    def compute_hidden(self, x: Tensor) -> Tensor:
        """Return the input of the output layer."""
        *hidden_layers, _ = self.layers
        for layer in hidden_layers:
            x = self.dropout(self.activation(layer(x)))
        return x
