"""Readouts, which pool node features [nodes, channels] to one row for each graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from models.ops.dense import affine, elu
from models.ops.layers import Linear
from models.ops.sparse import SparseMatrix, gather_by_row, get_adjacency, sum_by_row


def global_add_pool(x: Tensor, graphs: GraphBatch) -> Tensor:
    """Return the sum of `x` over each graph's nodes, as [graphs, channels]."""
    return sum_by_row(graphs.membership, x)


def global_mean_pool(x: Tensor, graphs: GraphBatch) -> Tensor:
    """Return the mean of `x` over each graph's nodes, as [graphs, channels]."""
    return global_add_pool(x, graphs) / graphs.ptr.diff()[:, None]


def global_max_pool(x: Tensor, graphs: GraphBatch) -> Tensor:
    """Return the maximum of `x` over each graph's nodes, as [graphs, channels].

    If several nodes attain the maximum, the gradient goes to one of them.
    """
    node_counts = graphs.ptr.diff()[:, None]
    offsets = torch.arange(int(node_counts.max()), device=x.device)
    # Each graph is padded with copies of its last node.
    node_index = graphs.ptr[:-1, None] + offsets.minimum(node_counts - 1)
    padded = x.detach().index_select(0, node_index.flatten()).view(*node_index.shape, 1, -1)
    # Max pooling on channels-last input is the only vectorized argmax that torch has on a CPU.
    _, argmax = F.max_pool2d(padded.permute(0, 3, 1, 2), (len(offsets), 1), return_indices=True)
    return x.gather(0, node_index.gather(1, argmax.flatten(1)))


GLOBAL_POOLS = {"sum": global_add_pool, "mean": global_mean_pool, "max": global_max_pool}


class Set2Set(nn.Module):
    """Set2Set (Vinyals et al., 2016), from h [nodes, in_channels] to q* [graphs, 2 * in_channels].

    Each processing step computes q = LSTM(q*), r = Σ_i softmax(h_i · q) h_i and q* = q ‖ r.
    """

    def __init__(self, in_channels: int, processing_steps: int) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(2 * in_channels, in_channels)
        self.processing_steps = processing_steps

    def forward(self, h: Tensor, graphs: GraphBatch) -> Tensor:
        q_star, state = h.new_zeros(graphs.num_graphs, 2 * h.shape[1]), None
        for _ in range(self.processing_steps):
            q, _ = state = self.lstm(q_star, state)
            logits = (h * gather_by_row(graphs.membership, q)).sum(1, keepdim=True)
            r = SparseMatrix(graphs.membership, logits).softmax() @ h.unsqueeze(1)
            q_star = torch.cat([q, r.squeeze(1)], 1)
        return q_star


class DiffPool(nn.Module):
    """One DiffPool layer (Ying et al., 2018), then a convolution over the clusters and their sum.

        S = softmax(Ā X W_pool)      X' = Sᵀ ELU(Ā X W_embed)      A' = Sᵀ Ā S
        g = Σ_clusters ELU(row(A' + I) X' W_c)

    Without that last convolution the sum would cancel S. The link loss is the mean over graphs
    of ‖A − S Sᵀ‖ / n².
    """

    def __init__(self, in_channels: int, out_channels: int, num_clusters: int) -> None:
        super().__init__()
        self.embed = Linear(in_channels, out_channels, bias=False)
        self.assign = Linear(in_channels, num_clusters, bias=False)
        self.mix = Linear(out_channels, out_channels, bias=False)

    def forward(
        self, x: Tensor, a: SparseMatrix, graphs: GraphBatch
    ) -> tuple[Tensor, Tensor | None]:
        """Return g [graphs, out_channels] and, in training mode, the link loss. `a` is Ā."""
        out_channels, num_clusters = self.embed.weight.shape[1], self.assign.weight.shape[1]
        projected = affine(x, torch.cat([self.embed.weight, self.assign.weight], 1))
        z, logits = (a @ projected.unsqueeze(1)).split([out_channels, num_clusters], 2)
        # A softmax over so few values is much faster along the first dimension.
        s = logits.transpose(0, 2).softmax(0).transpose(0, 2).contiguous()
        # One product multiplies all four factors by Sᵀ.
        factors = torch.cat([elu(z), a @ s, get_adjacency(graphs) @ s, s], 2)
        pooled = SparseMatrix(graphs.membership, s.squeeze(1)) @ factors
        sizes = [out_channels, num_clusters, num_clusters, num_clusters]
        pooled_x, pooled_a, pooled_adjacency, gram = pooled.split(sizes, 2)
        pooled_a = pooled_a + torch.eye(num_clusters, device=x.device)
        mixed = self.mix(pooled_x.flatten(0, 1)).view(-1, num_clusters, out_channels)
        readout = elu(pooled_a / pooled_a.sum(2, keepdim=True) @ mixed).sum(1)
        link_loss = _compute_link_loss(pooled_adjacency, gram, graphs) if self.training else None
        return readout, link_loss


def _compute_link_loss(pooled_adjacency: Tensor, gram: Tensor, graphs: GraphBatch) -> Tensor:
    """Compute the link loss from Sᵀ A S and Sᵀ S, each [graphs, clusters, clusters].

    ‖A − S Sᵀ‖² = ‖A‖² − 2 tr(Sᵀ A S) + ‖Sᵀ S‖², so no n × n matrix is materialized.
    """
    node_counts = graphs.ptr.diff()
    edge_counts = graphs.pattern.get_row_ptr()[graphs.ptr].diff() - node_counts
    trace = pooled_adjacency.diagonal(0, 1, 2).sum(1)
    squared_norms = edge_counts - 2 * trace + gram.square().sum((1, 2))
    return (squared_norms.clamp(min=1e-12).sqrt() / node_counts.square()).mean()
