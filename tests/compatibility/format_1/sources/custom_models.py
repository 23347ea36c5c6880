"""Custom models that import no built-in model."""

import torch
import torch.nn.functional as F
from torch import nn

from models.base import GraphModel


class ModuleNet(nn.Module):
    """One graph layer that reads every documented attribute of `info` and `batch`."""

    def __init__(self, info, width=4):
        super().__init__()
        self.node_encoder = nn.Linear(info.features, width)
        self.edge_encoder = nn.Linear(info.edge_features + 1, width)
        self.head = nn.Linear(width, info.outputs)
        self.is_graph_level = info.level == "graph"
        self.output_scale = 0.5 if info.task == "regression" else 1.0

    def forward(self, batch):
        source, target = batch.edge_index
        x = self.node_encoder(batch.x)
        messages = x[source] * self.edge_encoder(F.pad(batch.edge_attr, (0, 1), value=1.0))
        x = (x + x.new_zeros(batch.num_nodes, x.shape[1]).index_add(0, target, messages)).tanh()
        if self.is_graph_level:
            x = x.new_zeros(batch.num_graphs, x.shape[1]).index_add(0, batch.batch, x)
            x = x / batch.ptr.diff()[:, None]
        return self.output_scale * self.head(x)


class GraphModelNet(GraphModel):
    """A graph-level regression model with an L1 loss."""

    def __init__(self, info, width=4, **settings):
        super().__init__(info, **settings)
        self.encoder = nn.Linear(info.features, width)
        self.head = nn.Linear(width, info.outputs)

    def forward(self, batch):
        x = torch.tanh(self.encoder(batch.x))
        return self.head(x.new_zeros(batch.num_graphs, x.shape[1]).index_add(0, batch.batch, x))

    def loss(self, outputs, y):
        return F.l1_loss(outputs, y)
