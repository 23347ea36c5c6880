"""Training a baseline with PyTorch Geometric's data types and loader, without Lightning."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from bench.speed.baselines import direct, pyg
from datamodules.base import GraphDataModule
from datamodules.graph.batch import GraphBatch
from models.base import GraphModel

PYG_NETWORKS = {"gcn": pyg.Stack, "gat": pyg.Stack, "mpnn": pyg.MPNN, "eignn": pyg.MPNN}
DIRECT_NETWORKS = {
    "egcn": direct.EGCN,
    "egnn": direct.EGNN,
    "rwnn": direct.RWNN,
    "weave": direct.Weave,
    "sage-gru": direct.SageGRU,
}


class Baseline:
    """Another implementation of `suite_model`, with a copy of its weights and the same `data`.

    `form` is one of:

    - `example`: written like PyG's examples, or like the model's reference code.
    - `tuned`: PyG's layers with precomputed normalization, sparse features and adjacency where a
      layer accepts them, validation batches that are collated once, and fused Adam.
    - `compiled`: `tuned` under `torch.compile`, which needs `edge_index` instead of the adjacency.

    Batches are collated on the CPU and moved to `device`. A reused batch is moved only once.
    """

    def __init__(
        self,
        suite_model: GraphModel,
        data: GraphDataModule,
        form: str = "example",
        device: str = "cpu",
    ) -> None:
        name, settings = suite_model.name, suite_model.settings
        self.suite_model, self.data, self.device = suite_model, data, device
        self.mean, self.std = suite_model.mean.to(device), suite_model.std.to(device)
        self.is_tuned = form != "example"
        self.is_prenormalized = self.is_tuned and name in ("gcn", "gat")
        self.uses_sparse_adjacency = self.is_prenormalized and form == "tuned"
        network = (
            PYG_NETWORKS[name](suite_model, self.is_tuned)
            if name in PYG_NETWORKS
            else DIRECT_NETWORKS[name](suite_model)
        )
        self.network: Any = network.to(device)
        if form == "compiled":
            self.network = torch.compile(network, dynamic=data.graphs.num_graphs > 1)
        self.optimizer = torch.optim.Adam(
            network.parameters(),
            settings.lr,
            weight_decay=settings.weight_decay,
            fused=self.is_tuned or None,
        )
        self.train_loader, self.val_loader = self._build_loader("train"), self._build_loader("val")

    def run_epoch(self) -> float:
        """Train for one epoch, and return the validation loss."""
        self.network.train()
        for batch in self._move_batches(self.train_loader):
            self.optimizer.zero_grad()
            outputs, auxiliary_loss = self.forward(batch)
            (self._compute_loss(outputs, batch.y) + auxiliary_loss).backward()
            self.optimizer.step()
        return float(self._compute_loss(*self.predict_validation()))

    @torch.no_grad()
    def predict_validation(self) -> tuple[Tensor, Tensor]:
        """Return the outputs and the labels of the whole validation subset."""
        self.network.eval()
        pairs = ((self.forward(batch)[0], batch.y) for batch in self._move_batches(self.val_loader))
        outputs, y = zip(*pairs, strict=True)
        return torch.cat(outputs), torch.cat(y)

    def forward(self, batch: Any) -> pyg.OutputsAndLoss:
        if self.uses_sparse_adjacency and "adj_t" not in batch:
            # Â is symmetric, and `_convert_graph` has sorted its entries.
            batch.adj_t = to_torch_csr_tensor(
                batch.edge_index, batch.edge_weight, batch.num_nodes, is_coalesced=True
            )
        outputs, auxiliary_loss = self.network(batch)
        return (outputs[batch.rows] if "rows" in batch else outputs), auxiliary_loss

    def _move_batches(self, batches: Iterable[Data]) -> Iterator[Data]:
        for batch in batches:
            is_on_device = batch.y.device.type == self.device
            yield batch if is_on_device else batch.to(self.device, non_blocking=True)

    def _compute_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        task = self.suite_model.info.task
        if task == "multiclass":
            return F.cross_entropy(outputs, y)
        label_mask = ~y.isnan()
        if task == "binary":
            return F.binary_cross_entropy_with_logits(outputs[label_mask], y[label_mask])
        return F.mse_loss(outputs[label_mask], ((y - self.mean) / self.std)[label_mask])

    def _build_loader(self, subset: str) -> Iterable[Data]:
        self.data.batch_size = 1
        data_list = [
            self._convert_graph(batch.graphs, y=batch.y, rows=batch.rows)
            for batch in self.data.build_loader(subset)
        ]
        self.data.batch_size = batch_size = self.suite_model.settings.batch_size
        if self.data.graphs.num_graphs == 1:
            return data_list
        loader = DataLoader(data_list, batch_size, shuffle=subset == "train")
        return list(loader) if self.is_tuned and subset == "val" else loader

    def _convert_graph(self, graph: GraphBatch, **labels: Tensor | None) -> Data:
        """Convert a batch of one graph to a `Data` with only the fields that the network reads."""
        name, num_nodes = self.suite_model.name, graph.num_nodes
        data = Data(graph.x, graph.edge_index, **labels)
        if name in ("mpnn", "eignn"):
            data.edge_attr = graph.edge_attr
        if name in ("egcn", "egnn"):
            data.categories = graph.categories[graph.edge_type[graph.is_edge]]
        if name == "weave":
            start = graph.extras["pair_ptr"][graph.ids]
            pair_types = graph.extras["pair_type"][start + torch.arange(num_nodes**2)]
            data.pair_attr = graph.extras["pair_table"][pair_types.long()].to(graph.x.dtype)
            nodes = torch.arange(num_nodes)
            data.pair_index = torch.cartesian_prod(nodes, nodes).t()
        if self.is_prenormalized:
            edge_index, weights = gcn_norm(data.edge_index, None, num_nodes, dtype=graph.x.dtype)
            order = (edge_index[0] * num_nodes + edge_index[1]).argsort()
            data.edge_index, data.edge_weight = edge_index[:, order], weights[order]
        if self.is_tuned and "citation" in self.suite_model.info.tags:
            data.x = graph.x.to_sparse_csr()
        return data
