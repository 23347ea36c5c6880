"""The graph layers of `strong`. Each maps [nodes, in_channels] to [nodes, branches, d].

With their branches concatenated, all have `settings.width` outputs.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import cache_on_instance
from datamodules.task import Channel, DataInfo
from models.backbone.rna import RelationConv
from models.gat import GATConv
from models.gcn import GCNConv
from models.gin import GINConv
from models.ops.layers import Linear
from models.ops.sparse import (
    Features,
    SparseMatrix,
    create_ones_matrix,
    gather_by_column,
    get_edge_pattern,
    get_normalized_adjacency,
    sum_by_row,
)
from models.settings import StrongSettings
from models.stack import Layer

Operator = SparseMatrix | GraphBatch
"""The form in which a layer reads the graph's structure. GIN and `RNAConv` read the batch."""


class MeanSAGEConv(GCNConv):
    """GraphSAGE (Hamilton et al., 2017): h_i' = W₁ h_i + W₂ mean_j h_j + b, for j ∈ N(i) ∪ {i}."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.root = Linear(in_channels, out_channels, bias=False)

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        return super().forward(x, a).add_(map_target_nodes(self.root, x, a).unsqueeze(1))


class ChannelConv(GCNConv):
    """EGCN's ‖_k sym(Ã_k) X W_k + b, with the columns of W divided among the edge channels k.

    It has the parameters of `GCNConv` and the logits `edge_weights`. At their initial value of 0,
    it computes the same function. The last channels are narrower if the division has a remainder.
    """

    table_starts: Tensor
    """[edge channels] The offset of each channel's categories in `edge_weights`."""

    def __init__(self, in_channels: int, out_channels: int, channels: Sequence[Channel]) -> None:
        super().__init__(in_channels, out_channels)
        sizes = torch.tensor([channel.size + 1 for channel in channels])
        self.register_buffer("table_starts", sizes.cumsum(0) - sizes, persistent=False)
        self.edge_weights = nn.Parameter(torch.zeros(int(sizes.sum())))

    def build_operator(self, graphs: GraphBatch) -> SparseMatrix:
        """Return sym(Ã_k) for each edge channel k."""
        weight_index = graphs.categories.index_select(0, graphs.edge_type) + self.table_starts
        weights = self.edge_weights.sigmoid().index_select(0, weight_index.flatten())
        return SparseMatrix(graphs.pattern, weights.view_as(weight_index)).normalize_symmetrically()

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        z, num_edge_channels = self.linear(x), len(self.table_starts)
        if padding := -self.out_channels % num_edge_channels:
            z = F.pad(z, (0, padding))
        out = a @ z.view(len(z), num_edge_channels, -1)
        return (out.flatten(1)[:, : self.out_channels] + self.bias).unsqueeze(1)


class GINAggregation(Layer):
    """Σ_j ReLU(h_j + W e_ij): the messages of GIN with edge attributes, without its MLP."""

    def __init__(self, channels: int, edge_dim: int) -> None:
        super().__init__(channels)
        self.edge = Linear(edge_dim, channels)

    def forward(self, x: Tensor, graphs: GraphBatch) -> Tensor:
        pattern = get_edge_pattern(graphs)
        messages = gather_by_column(pattern, x).add_(self.edge(graphs.edge_attr)).relu_()
        return sum_by_row(pattern, messages).unsqueeze(1)


class RNAConv(Layer):
    """The sum of the graph layer `layer` and a `RelationConv`."""

    def __init__(self, layer: Layer, in_channels: int) -> None:
        super().__init__(layer.num_branches * layer.out_channels)
        self.layer, self.relations = layer, RelationConv(in_channels, self.out_channels)

    def forward(self, x: Tensor, graphs: GraphBatch) -> Tensor:
        out = self.layer(x, build_operator(self.layer, graphs)).flatten(1)
        return self.relations(x, graphs).add_(out).unsqueeze(1)


def build_layer(in_channels: int, info: DataInfo, config: StrongSettings) -> Layer:
    """Build the layer that `config.layer` names. On RNA it is part of an `RNAConv`."""
    layer = _build_graph_layer(in_channels, info, config)
    return RNAConv(layer, in_channels) if "rna" in info.tags else layer


def _build_graph_layer(in_channels: int, info: DataInfo, config: StrongSettings) -> Layer:
    width = config.width
    match config.layer:
        case "gcn":
            return GCNConv(in_channels, width)
        case "gat":
            return GATConv(in_channels, width // config.heads, config.heads, bias=False)
        case "sage":
            return MeanSAGEConv(in_channels, width)
        case "egcn":
            return ChannelConv(in_channels, width, info.channels)
        case "gin" if config.residual == "identity":
            return GINAggregation(width, info.edge_features)
    return GINConv(in_channels, width, width, info.edge_features)


def build_operator(layer: Layer, graphs: GraphBatch) -> Operator:
    """Return the second argument of `layer`."""
    match layer:
        case GINConv() | GINAggregation() | RNAConv():
            return graphs
        case ChannelConv():
            return layer.build_operator(graphs)
        case MeanSAGEConv():
            return _get_mean_operator(graphs)
    return get_normalized_adjacency(graphs)


def map_target_nodes(linear: Linear, x: Features, operator: Operator) -> Tensor:
    """Apply `linear` to the target nodes of `operator`, which are the first rows of `x`."""
    if isinstance(x, Tensor):
        return linear(select_target_nodes(x, operator))
    return select_target_nodes(linear(x), operator)


def select_target_nodes(x: Tensor, operator: Operator) -> Tensor:
    """Return the rows of `x` for which `operator` has an output. See `receptive_field.Block`."""
    num_targets = operator.pattern.shape[0]
    return x if len(x) == num_targets else x[:num_targets]


@cache_on_instance
def _get_mean_operator(graphs: GraphBatch) -> SparseMatrix:
    """Return row(A + I)."""
    return create_ones_matrix(graphs.pattern, graphs.node_table).normalize_rows()
