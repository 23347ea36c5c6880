"""GAT (Veličković et al., 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.ops.dense import affine, dropout
from models.ops.layers import Linear, create_glorot_parameter
from models.ops.sparse import Features, SparseMatrix, gather_by_column, gather_by_row
from models.settings import GATSettings
from models.stack import Layer, Stack


class GATConv(Layer):
    """For each head: z = W h, α_i = softmax_j LeakyReLU(a₁·z_i + a₂·z_j), h_i' = Σ_j α_ij z_j + b.

    The sum is over the neighbors of i and i itself. `attention_dropout` applies to α, and
    `value_dropout` to the z_j in the sum. Only the pattern of the operator is read.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        bias: bool = True,
        attention_dropout: float = 0.0,
        value_dropout: float = 0.0,
    ) -> None:
        super().__init__(out_channels, heads)
        self.linear = Linear(in_channels, out_channels, bias=False, num_maps=heads)
        self.a = create_glorot_parameter(heads, out_channels, 2, fan_sum=out_channels + 1)
        self.bias = nn.Parameter(torch.zeros(heads * out_channels)) if bias else None
        self.attention_dropout, self.value_dropout = attention_dropout, value_dropout

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        z, heads, pattern = self.linear(x), self.num_branches, a.pattern
        # One product with a block-diagonal matrix gives both scores of every head.
        block_diagonal = self.a[..., None] * torch.eye(heads, device=z.device)[:, None, None]
        score_i, score_j = affine(z, block_diagonal.view(-1, 2 * heads)).chunk(2, 1)
        logits = gather_by_row(pattern, score_i[: pattern.shape[0]])
        logits = F.leaky_relu_(logits.add_(gather_by_column(pattern, score_j)), 0.2)
        alpha = a.with_values(logits).softmax().dropout(self.attention_dropout, self.training)
        values = dropout(z, self.value_dropout, self.training).view(-1, heads, self.out_channels)
        out = alpha @ values
        return out if self.bias is None else out.add_(self.bias.view(heads, -1))


class GAT(Stack):
    """Hidden layers have `settings.heads` attention heads, and the output layer has one."""

    name = "gat"
    is_one_hop = True
    settings: GATSettings

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        config = self.settings
        heads = 1 if is_output else config.heads
        return GATConv(
            in_channels,
            out_channels // heads,
            heads,
            config.bias,
            config.attention_dropout,
            config.value_dropout,
        )
