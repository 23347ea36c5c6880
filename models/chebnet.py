"""ChebNet (Defferrard et al., 2016)."""

import torch
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import cache_on_instance
from models.ops.layers import Linear
from models.ops.sparse import Features, SparseMatrix, get_adjacency
from models.settings import ChebNetSettings
from models.stack import Layer, Stack


class ChebConv(Layer):
    """Σ_j T_j(L̃) X W_j + b for each edge channel, with L̃ = −A for the normalized operator A.

    The sum is over j = 0..`order`. Clenshaw's recurrence computes it after the linear maps, where
    the terms are small and dense.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        order: int,
        bias: bool,
        num_edge_channels: int = 1,
    ) -> None:
        super().__init__(out_channels, num_edge_channels)
        self.linears = nn.ModuleList(
            Linear(in_channels, out_channels, bias=False, num_maps=num_edge_channels)
            for _ in range(order + 1)
        )
        self.bias = nn.Parameter(torch.zeros(num_edge_channels * out_channels)) if bias else None

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        first_term, *terms = (
            linear(x).view(-1, self.num_branches, self.out_channels) for linear in self.linears
        )
        b1, b2 = terms.pop(), first_term.new_zeros(())
        for term in reversed(terms):
            b1, b2 = torch.sub(term - b2, a @ b1, alpha=2), b1
        out = first_term - a @ b1 - b2
        return out if self.bias is None else out + self.bias.view(self.num_branches, -1)


class ChebNet(Stack):
    """Chebyshev filters of L̃ = −D^-½ A D^-½, the scaled Laplacian for λ_max = 2."""

    name = "chebnet"
    settings: ChebNetSettings

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        return ChebConv(in_channels, out_channels, self.settings.order, self.settings.bias)

    def build_operators(self, graphs: GraphBatch) -> list[SparseMatrix]:
        return [_normalize_without_self_loops(graphs)] * len(self.layers)


@cache_on_instance
def _normalize_without_self_loops(graphs: GraphBatch) -> SparseMatrix:
    return get_adjacency(graphs).normalize_symmetrically()
