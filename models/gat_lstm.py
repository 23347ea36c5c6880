"""Two forms of GAT-LSTM, for a multivariate time series whose variables are a graph's nodes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.base import GraphModel
from models.gat import GATConv
from models.ops.layers import Linear, MultilayerPerceptron, create_glorot_parameter
from models.ops.sparse import get_normalized_adjacency
from models.settings import GATLSTMSettings


class GATEncoder(nn.Module):
    """Single-head `GATConv` layers with the sizes in `channel_list`, each followed by ELU."""

    def __init__(self, channel_list: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GATConv(*sizes) for sizes in pairwise(channel_list))

    def forward(self, x: Tensor, graphs: GraphBatch) -> Tensor:
        for layer in self.layers:
            x = F.elu(layer(x, get_normalized_adjacency(graphs)).squeeze(1))
        return x


class GATLSTM(GraphModel):
    """The commonly published form, whose LSTM steps through hidden features and not through time.

    A GAT maps each node's lags to hidden features. The LSTM's last state is the input of a separate
    head for each variable.
    """

    name = "gat-lstm"
    settings: GATLSTMSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config, num_variables = self.settings, info.variables
        self.gat = GATEncoder([info.features, *config.gat_widths])
        self.lstm = _build_lstm(num_variables, config)
        self.hidden = Linear(config.width, config.head_width, num_maps=num_variables)
        self.weight = create_glorot_parameter(
            num_variables, config.head_width, info.outputs, fan_sum=config.head_width + info.outputs
        )
        self.bias = nn.Parameter(torch.zeros(num_variables * info.outputs))

    def forward(self, graphs: GraphBatch) -> Tensor:
        num_samples, num_variables = graphs.num_graphs, self.info.variables
        sequences = self.gat(graphs.x, graphs).view(num_samples, num_variables, -1).mT
        last_state = self.lstm(sequences)[0][:, -1]
        hidden = F.relu(self.hidden(last_state)).view(num_samples, num_variables, -1)
        outputs = torch.einsum("svh,vho->svo", hidden, self.weight)
        return (outputs + self.bias.view(num_variables, -1)).flatten(0, 1)


class TimeGATLSTM(GraphModel):
    """The suite's form, whose LSTM steps through time. All variables v share the LSTM and the head:

        y_v = head(LSTM(u_v1, ..., u_vT))        u_vt = x_vt ‖ GAT(x_t)_v

    Attention averages a node with its neighbors, so x_vt is also passed on unchanged.
    """

    name = "gat-lstm-time"
    settings: GATLSTMSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        self.gat = GATEncoder([1, *config.gat_widths])
        self.lstm = _build_lstm(1 + (config.gat_widths[-1] if config.gat_widths else 0), config)
        self.head = MultilayerPerceptron([config.width, config.head_width, info.outputs])

    def forward(self, graphs: GraphBatch) -> Tensor:
        u = graphs.x[..., None]
        if self.settings.gat_widths:
            u = torch.cat([u, self.encode_time_steps(graphs)], 2)
        return self.head(self.lstm(u)[0][:, -1])

    def encode_time_steps(self, graphs: GraphBatch) -> Tensor:
        """Return GAT(x_t) for every lag t, as [nodes, lags, gat_widths[-1]]."""
        num_samples, num_lags = graphs.num_graphs, self.info.features
        num_variables = self.info.variables
        sample_index = torch.arange(num_samples, device=graphs.device).repeat_interleave(num_lags)
        graphs_by_lag = graphs.index_select(sample_index)
        x = graphs.x.view(num_samples, num_variables, num_lags).mT.reshape(-1, 1)
        encoded = self.gat(x, graphs_by_lag).view(num_samples, num_lags, num_variables, -1)
        return encoded.transpose(1, 2).flatten(0, 1)


def _build_lstm(input_size: int, settings: GATLSTMSettings) -> nn.LSTM:
    # `nn.LSTM` warns if it has dropout but only one layer.
    dropout = settings.dropout if settings.layers > 1 else 0.0
    return nn.LSTM(input_size, settings.width, settings.layers, batch_first=True, dropout=dropout)
