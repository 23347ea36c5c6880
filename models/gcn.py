"""GCN (Kipf & Welling, 2017)."""

import torch
from torch import Tensor, nn

from models.ops.layers import Linear
from models.ops.sparse import Features, SparseMatrix
from models.stack import Layer, Stack


class GCNConv(Layer):
    """A_k X W_k + b_k for each edge channel k of the normalized operator A."""

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = True, num_edge_channels: int = 1
    ) -> None:
        super().__init__(out_channels, num_edge_channels)
        self.linear = Linear(in_channels, out_channels, bias=False, num_maps=num_edge_channels)
        self.bias = nn.Parameter(torch.zeros(num_edge_channels * out_channels)) if bias else None

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        out = a @ self.linear(x).view(-1, self.num_branches, self.out_channels)
        return out if self.bias is None else out.add_(self.bias.view(self.num_branches, -1))


class GCN(Stack):
    """H' = σ(Â H W), where Â = D^-½ (A + I) D^-½."""

    name = "gcn"
    is_one_hop = True

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        return GCNConv(in_channels, out_channels, self.settings.bias)
