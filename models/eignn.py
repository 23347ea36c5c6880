"""EIGNN (Chen et al., 2019). The loss is a reconstruction from the paper's abstract."""

from typing import Any

from torch import Tensor

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.mpnn import MPNN, TypedEdges, group_edges_by_type
from models.ops.dense import affine
from models.ops.layers import MultilayerPerceptron
from models.settings import EIGNNSettings
from models.training.trainer import fork_rng


class EIGNN(MPNN):
    """MPNN with a decoder g that reconstructs the edge features e from the edge matrices M(e):

    L = L_task + λ · mean over edges of ‖e − g(vec M(e))‖²
    """

    name = "eignn"
    settings: EIGNNSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        with fork_rng():
            self.decoder = MultilayerPerceptron(
                [config.width**2, config.edge_width, info.edge_features]
            )

    def forward_with_auxiliary_loss(self, graphs: GraphBatch) -> tuple[Tensor, Tensor | None]:
        if not self.training:
            return self(graphs), None
        edges = group_edges_by_type(graphs)
        if self.uses_factored_form(graphs):
            hidden = self.edge_network.compute_hidden(edges.attributes)
            loss = self._compute_information_loss(edges, self._decode_factored(hidden))
            return self.propagate_factored(graphs, hidden), loss
        matrices = self.edge_network(edges.attributes)
        loss = self._compute_information_loss(edges, self.decoder(matrices))
        return self.propagate(graphs, matrices), loss

    def _compute_information_loss(self, edges: TypedEdges, reconstruction: Tensor) -> Tensor:
        errors = (edges.attributes - reconstruction).square().sum(1)
        mean_error = (errors * edges.edge_counts).sum() / edges.edge_counts.sum().clamp(min=1)
        return self.settings.information_weight * mean_error

    def _decode_factored(self, hidden: Tensor) -> Tensor:
        """Compute g(vec M(e)) from M's `hidden` units, by merging the two adjacent linear maps."""
        last: Any = self.edge_network.layers[-1]
        first: Any = self.decoder.layers[0]
        x = affine(hidden, last.weight @ first.weight, last.bias @ first.weight + first.bias)
        return self.decoder.layers[1](self.decoder.activation(x))
