"""RWNN (Nikolentzos & Vazirgiannis, 2020)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.base import GraphModel
from models.ops.dense import affine
from models.ops.layers import BatchNorm, Dropout, Linear, MultilayerPerceptron
from models.ops.readouts import global_add_pool
from models.ops.sparse import (
    SparseMatrix,
    get_adjacency,
    get_node_features,
    get_normalized_adjacency,
)
from models.settings import RWNNSettings


class RWNN(GraphModel):
    """Random walk kernels between the input graph (A, X) and trainable hidden graphs (W, Z):

        k_p = sᵀ (A ⊗ W)^p s = Σ (X Zᵀ) ⊙ ((A^p X)(W^p Z)ᵀ),   s = vec(X Zᵀ),   p = 0..P
            = ⟨Xᵀ A^p X, Zᵀ W^p Z⟩

    The second form is cheaper, but `kernel_dropout` needs the first. For node-level targets, the
    first form is summed over the hidden nodes only, and Â replaces A.
    """

    name = "rwnn"
    settings: RWNNSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        num_node_pairs = config.hidden_nodes * (config.hidden_nodes - 1) // 2
        num_kernels = config.hidden_graphs * (config.steps + 1)
        self.embed = Linear(info.features, config.width)
        self.links = nn.Parameter(torch.empty(config.hidden_graphs, num_node_pairs).uniform_(-1, 1))
        sample = torch.randn if config.signed_attributes else torch.rand
        self.z = nn.Parameter(sample(config.hidden_graphs, config.hidden_nodes, config.width))
        self.input_dropout = Dropout(config.input_dropout)
        self.dropout = Dropout(config.kernel_dropout)
        self.norm = BatchNorm(num_kernels) if config.batch_norm else nn.Identity()
        self.head = MultilayerPerceptron(
            [num_kernels, *config.head, info.outputs], dropout=config.dropout
        )

    def get_hidden_adjacency(self) -> Tensor:
        """Return W as [hidden graphs, nodes, nodes]: nonnegative, symmetric, with zero diagonal."""
        num_graphs, n, _ = self.z.shape
        i, j = torch.triu_indices(n, n, 1, device=self.z.device)
        upper = self.z.new_zeros(num_graphs, n * n).index_copy(1, i * n + j, F.relu(self.links))
        upper = upper.view(num_graphs, n, n)
        return upper + upper.mT

    def compute_kernels(self, graphs: GraphBatch) -> Tensor:
        """Return k_p for each hidden graph, as [graphs or nodes, (P + 1) * hidden graphs]."""
        is_node_level, w = self.info.level == "node", self.get_hidden_adjacency()
        a = get_normalized_adjacency(graphs) if is_node_level else get_adjacency(graphs)
        x = self.embed(self.input_dropout(get_node_features(graphs))).sigmoid()
        # A^p X and W^p Z for p = 0..P
        input_walks, hidden_walks = [x.unsqueeze(1)], [self.z.clone()]
        for _ in range(self.settings.steps):
            input_walks.append(a @ input_walks[-1])
            hidden_walks.append(w @ hidden_walks[-1])

        if not is_node_level and not (self.training and self.dropout.rate):
            input_factor = SparseMatrix(graphs.membership, x) @ torch.cat(input_walks, 2)
            hidden_factor = self.z.mT @ torch.stack(hidden_walks)
            input_factor = input_factor.unflatten(2, (len(input_walks), -1))
            return torch.einsum("gipj,phij->gph", input_factor, hidden_factor).flatten(1)
        similarities = list(map(_compute_similarities, input_walks, hidden_walks))
        terms = [similarities[0] * self.dropout(similarity) for similarity in similarities]
        if not is_node_level:
            terms = [global_add_pool(term, graphs) for term in terms]
        return torch.cat([term.view(len(term), -1, len(self.z)).sum(1) for term in terms], 1)

    def forward(self, graphs: GraphBatch) -> Tensor:
        return self.head(self.norm(self.compute_kernels(graphs)))


def _compute_similarities(x: Tensor, z: Tensor) -> Tensor:
    """Compute X Zᵀ for all hidden graphs, as [nodes, hidden nodes * hidden graphs]."""
    return affine(x.squeeze(1), z.permute(2, 1, 0).flatten(1))
