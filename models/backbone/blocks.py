"""The blocks of `strong`: a graph layer with its residual connection, norm and dropout."""

from torch import Tensor, nn

from datamodules.task import DataInfo
from models.backbone.layers import Operator, build_layer, map_target_nodes, select_target_nodes
from models.ops.layers import BatchNorm, Dropout, Linear, MultilayerPerceptron
from models.ops.sparse import Features
from models.settings import StrongSettings

NORMS = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": BatchNorm}


class PreNormBlock(nn.Module):
    """h' = h + Dropout(MLP(z + Layer(z))), where z = Norm(h). This is `residual="identity"`."""

    def __init__(self, in_channels: int, info: DataInfo, config: StrongSettings) -> None:
        super().__init__()
        self.layer = build_layer(in_channels, info, config)
        self.norm = NORMS[config.norm](in_channels)
        self.mlp = MultilayerPerceptron([in_channels] * 3)
        self.dropout = Dropout(config.dropout)

    def forward(self, h: Tensor, operator: Operator) -> Tensor:
        z = self.norm(h)
        aggregated = self.layer(z, operator).flatten(1) + select_target_nodes(z, operator)
        return self.dropout(self.mlp(aggregated)).add_(select_target_nodes(h, operator))


class PostNormBlock(nn.Module):
    """h' = Dropout(ReLU(Norm(Layer(h) + h R + b))), as in Luo, Shi & Wu (2024).

    This is `residual="linear"`. With `residual="none"` it has no term h R + b.
    """

    def __init__(self, in_channels: int, info: DataInfo, config: StrongSettings) -> None:
        super().__init__()
        self.layer = build_layer(in_channels, info, config)
        self.residual = Linear(in_channels, config.width) if config.residual == "linear" else None
        self.norm = NORMS[config.norm](config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, h: Features, operator: Operator) -> Tensor:
        out = self.layer(h, operator).flatten(1)
        if self.residual:
            out = out + map_target_nodes(self.residual, h, operator)
        return self.dropout(self.norm(out).relu())
