"""The baseline that ignores the edges."""

from torch import Tensor

from datamodules.graph.batch import GraphBatch
from models.ops.layers import Linear
from models.ops.receptive_field import get_receptive_field
from models.ops.sparse import Features
from models.stack import Layer, Stack


class DenseLayer(Layer):
    """X W + b."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool) -> None:
        super().__init__(out_channels)
        self.linear = Linear(in_channels, out_channels, bias)

    def forward(self, x: Features, operator: None) -> Tensor:
        return self.linear(x).unsqueeze(1)


class MLP(Stack):
    """H' = σ(H W + b), for each node independently."""

    name = "mlp"

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        return DenseLayer(in_channels, out_channels, self.settings.bias)

    def build_operators(self, graphs: GraphBatch) -> list[None]:
        return [None] * len(self.layers)

    def forward_rows(self, graphs: GraphBatch, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if rows is not None:
            graphs, _ = get_receptive_field(graphs, rows, 0)
        return self.forward_with_auxiliary_loss(graphs)
