"""The stack of graph layers that GCN, GAT, ChebNet, GIN, EGNN, EGCN and the MLP share."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.base import GraphModel
from models.ops.dense import ACTIVATIONS
from models.ops.layers import Dropout, MultilayerPerceptron
from models.ops.readouts import GLOBAL_POOLS, DiffPool
from models.ops.receptive_field import get_receptive_field
from models.ops.sparse import Features, SparseMatrix, get_node_features, get_normalized_adjacency
from models.settings import StackSettings


class Layer(nn.Module):
    """Maps features [nodes, in_channels] and an operator to [nodes, num_branches, out_channels].

    Args:
        out_channels: The output size of each branch.
        num_branches: The number of attention heads or edge channels.
    """

    def __init__(self, out_channels: int, num_branches: int = 1) -> None:
        super().__init__()
        self.out_channels, self.num_branches = out_channels, num_branches


class Stack(GraphModel):
    """A model of graph layers, which a subclass supplies through `build_layer`.

    There is a hidden layer for each of `settings.widths`, whose branches are concatenated.
    Node-level targets add an output layer, whose branches are averaged. Graph-level targets add a
    readout and a dense head.
    """

    settings: StackSettings
    is_one_hop = False
    """Whether each layer reads only direct neighbors, through a `SparseMatrix` on A + I."""

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        self.activation = ACTIVATIONS[config.activation]
        self.input_dropout, self.dropout = Dropout(config.input_dropout), Dropout(config.dropout)
        self.layers, in_channels = nn.ModuleList(), info.features
        for width in config.widths:
            self.layers.append(layer := self.build_layer(in_channels, width, is_output=False))
            in_channels = layer.num_branches * layer.out_channels
        if info.level == "node":
            self.layers.append(self.build_layer(in_channels, info.outputs, is_output=True))
            return
        if config.readout == "diffpool":
            self.pool = DiffPool(in_channels, config.pool_width, config.clusters)
            in_channels = config.pool_width
        self.head = MultilayerPerceptron([in_channels, *config.head, info.outputs], self.activation)

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        """Build the next layer. `is_output` is true for the output layer of node-level targets."""
        raise NotImplementedError

    def get_first_layer(self) -> nn.Module:
        return self.layers[0]

    def build_operators(self, graphs: GraphBatch) -> Sequence[Any]:
        """Return each layer's second argument: the form in which it reads the graph's structure."""
        return [get_normalized_adjacency(graphs)] * len(self.layers)

    def build_pooling_operator(self, graphs: GraphBatch, last_operator: Any) -> SparseMatrix:
        """Return the matrix Ā of `DiffPool`. `last_operator` is that of the last layer."""
        return get_normalized_adjacency(graphs)

    def forward(self, graphs: GraphBatch) -> Tensor:
        return self.forward_with_auxiliary_loss(graphs)[0]

    def forward_rows(self, graphs: GraphBatch, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if rows is None or not self.is_one_hop:
            return super().forward_rows(graphs, rows)
        input_nodes, blocks = get_receptive_field(graphs, rows, len(self.layers))
        operators = [
            block.restrict_matrix(operator)
            for block, operator in zip(blocks, self.build_operators(graphs), strict=True)
        ]
        return self.propagate(get_node_features(input_nodes), operators), None

    def forward_with_auxiliary_loss(self, graphs: GraphBatch) -> tuple[Tensor, Tensor | None]:
        operators = self.build_operators(graphs)
        x = self.propagate(get_node_features(graphs), operators)
        if self.info.level == "node":
            return x, None
        if self.settings.readout != "diffpool":
            return self.head(GLOBAL_POOLS[self.settings.readout](x, graphs)), None
        pooling_operator = self.build_pooling_operator(graphs, operators[-1])
        readout, link_loss = self.pool(x, pooling_operator, graphs)
        return self.head(readout), link_loss

    def propagate(self, features: Features, operators: Sequence[Any]) -> Tensor:
        """Apply all layers to `features` [nodes, info.features], each with its operator."""
        x = self.input_dropout(features)
        for depth, (layer, operator) in enumerate(zip(self.layers, operators, strict=True)):
            x = layer(x, operator)
            if depth == len(self.settings.widths):
                return x.squeeze(1) if layer.num_branches == 1 else x.mean(1)
            x = self.dropout(self.activation(x.flatten(1)))
        return x
