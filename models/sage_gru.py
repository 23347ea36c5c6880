"""GraphSAGE + BiGRU, after the Kaggle notebook "OpenVaccine: GCN (GraphSAGE)+GRU+KFold"."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.base import GraphModel
from models.ops.dense import affine
from models.ops.layers import Linear
from models.ops.recurrent import BiGRU, map_sequences
from models.ops.sparse import create_ones_matrix, get_adjacency
from models.settings import SageGRUSettings


class SAGEConv(nn.Module):
    """h_i' = v / ‖v‖ with v = sigmoid(W u_i + b), where u_i depends on `aggregator`:

    - `mean`: h_i ‖ mean_j h_j
    - `conv`: the mean of h over i and its neighbors
    - `pooling`: h_i ‖ mean_j sigmoid(W_p h_j + b_p)
    - `lstm`: h_i ‖ the last state of an LSTM that reads the neighbors in order

    RNA has only a few dozen node types, so the input h is a table [node types, channels]. u_i
    consists of linear combinations of table rows, and W multiplies the table before they are taken.
    """

    def __init__(self, channels: int, aggregator: str, lstm_hidden_size: int) -> None:
        super().__init__()
        self.aggregator = aggregator
        neighbor_channels = {"conv": 0, "lstm": lstm_hidden_size}.get(aggregator, channels)
        self.linear = Linear(channels + neighbor_channels, channels)
        if aggregator == "pooling":
            self.pool = Linear(channels, channels)
        if aggregator == "lstm":
            self.lstm = nn.LSTMCell(channels, lstm_hidden_size)

    def forward(self, h: Tensor, graphs: GraphBatch) -> Tensor:
        """Return h' [nodes, channels] for the table `h` [node types, channels]."""
        one_hot, w = F.one_hot(graphs.node_type, len(h)).to(h.dtype), self.linear.weight
        if self.aggregator == "conv":
            a = create_ones_matrix(graphs.pattern, h).normalize_rows()
            coefficients = (a @ one_hot[:, None])[:, 0]
            table = h @ w
        elif self.aggregator == "lstm":
            coefficients = torch.cat([one_hot, self.aggregate_with_lstm(h, graphs)], 1)
            table = torch.cat([h @ w[: h.shape[1]], w[h.shape[1] :]])
        else:
            neighbor_frequencies = (get_adjacency(graphs).normalize_rows() @ one_hot[:, None])[:, 0]
            messages = self.pool(h).sigmoid() if self.aggregator == "pooling" else h
            coefficients = torch.cat([one_hot, neighbor_frequencies], 1)
            table = torch.cat([h @ w[: h.shape[1]], messages @ w[h.shape[1] :]])
        v = affine(coefficients, table, self.linear.bias).sigmoid()
        return v * (v * v).sum(1, keepdim=True).clamp(min=1e-24).rsqrt()

    def aggregate_with_lstm(self, h: Tensor, graphs: GraphBatch) -> Tensor:
        """Return the LSTM's state after each node's last neighbor, as [nodes, lstm_hidden_size].

        Nodes whose neighbors so far have the same sequence of types share one state.
        """
        source, target = graphs.edge_index
        position = torch.arange(len(source), device=h.device) - torch.searchsorted(target, target)
        states = cells = h.new_zeros(1, self.lstm.hidden_size)
        state_index = torch.zeros_like(graphs.node_type)
        for step in range(int(position.max()) + 1 if len(position) else 0):
            nodes = target[position == step]
            neighbor_types = graphs.node_type[source[position == step]]
            keys = state_index[nodes] * len(h) + neighbor_types
            keys, key_index = keys.unique(return_inverse=True)
            previous = keys // len(h)
            state, cell = self.lstm(h[keys % len(h)], (states[previous], cells[previous]))
            state_index = state_index.index_copy(0, nodes, len(states) + key_index)
            states, cells = torch.cat([states, state]), torch.cat([cells, cell])
        return states.index_select(0, state_index)


class SageGRU(GraphModel):
    """Symbol embeddings, an optional GraphSAGE layer, and a BiGRU along the RNA sequence."""

    name = "sage-gru"
    settings: SageGRUSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        channels, aggregator = config.embedding * len(info.alphabets), config.aggregator
        self.embedding = nn.Parameter(torch.randn(info.features, config.embedding))
        self.gru = BiGRU(channels, config.width, config.layers, config.dropout)
        self.head = Linear(2 * config.width, info.outputs)
        self.sage = None if aggregator is None else SAGEConv(channels, aggregator, config.width)

    def forward(self, graphs: GraphBatch) -> Tensor:
        # A product with this matrix concatenates the embeddings of a node's symbols.
        embedding = torch.block_diag(*self.embedding.split(list(self.info.alphabets)))
        if self.sage is None:
            h = affine(graphs.x, embedding)
        else:
            h = self.sage(graphs.node_table @ embedding, graphs)
        return map_sequences(lambda x: self.head(self.gru(x).flatten(0, 1)), h, graphs.ptr)
