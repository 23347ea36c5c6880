"""A user's `nn.Module` that reads every documented field of a batch and has lazy parameters."""

from typing import Any

import torch
from torch import Tensor, nn


class Net(nn.Module):
    def __init__(self, info: Any, width: int = 8) -> None:
        super().__init__()
        self.node_encoder = nn.Linear(info.features, width)
        self.edge_encoder = nn.Linear(info.edge_features, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.1), nn.LazyLinear(info.outputs))
        self.is_graph_level = info.level == "graph"

    def forward(self, batch: Any) -> Tensor:
        source, target = batch.edge_index
        h = self.node_encoder(batch.x).view(batch.num_nodes, -1)
        h = h.index_add(0, target, torch.tanh(h[source] + self.edge_encoder(batch.edge_attr)))
        if self.is_graph_level:
            sums = h.new_zeros(batch.num_graphs, h.shape[1]).index_add(0, batch.batch, h)
            h = sums / batch.ptr.diff().unsqueeze(1)
        return self.head(h)
