"""GIN (Xu et al., 2019), with edge attributes as in Hu et al. (2020)."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from models.ops.layers import BatchNorm, Linear
from models.ops.sparse import (
    MIN_SPARSE_FEATURES,
    Features,
    gather_by_column,
    get_adjacency,
    get_edge_pattern,
    sum_by_row,
)
from models.stack import Layer, Stack


class GINConv(Layer):
    """h_i' = MLP((1 + ε) h_i + Σ_j h_j). If `edge_dim` > 1, each h_j is ReLU(h_j + W e_ij).

    An input with `MIN_SPARSE_FEATURES` or more features, such as a bag of words, is first mapped
    linearly to `hidden_channels`.
    """

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, edge_dim: int
    ) -> None:
        super().__init__(out_channels)
        needs_projection = in_channels >= MIN_SPARSE_FEATURES
        self.narrow = Linear(in_channels, hidden_channels) if needs_projection else None
        message_channels = hidden_channels if needs_projection else in_channels
        self.edge = Linear(edge_dim, message_channels) if edge_dim > 1 else None
        self.eps = nn.Parameter(torch.zeros(1))
        self.mlp = nn.Sequential(
            Linear(message_channels, hidden_channels),
            BatchNorm(hidden_channels),
            nn.ReLU(),
            Linear(hidden_channels, out_channels),
        )

    def forward(self, x: Features, graphs: GraphBatch) -> Tensor:
        h = self.narrow(x) if self.narrow else cast(Tensor, x)
        if self.edge is None:
            aggregated = (get_adjacency(graphs) @ h.unsqueeze(1)).squeeze(1)
        else:
            pattern = get_edge_pattern(graphs)
            messages = F.relu(gather_by_column(pattern, h) + self.edge(graphs.edge_attr))
            aggregated = sum_by_row(pattern, messages)
        return self.mlp(torch.addcmul(aggregated, 1 + self.eps, h)).unsqueeze(1)


class GIN(Stack):
    """A stack of `GINConv` layers."""

    name = "gin"

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        hidden_channels = in_channels if is_output else out_channels
        return GINConv(in_channels, hidden_channels, out_channels, self.info.edge_features)

    def build_operators(self, graphs: GraphBatch) -> list[GraphBatch]:
        return [graphs] * len(self.layers)
