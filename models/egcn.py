"""EGCN (Yang, Wang & Ma, 2022). The equations are a reconstruction from the paper's prose."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.common.errors import InputError, check_names
from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.chebnet import ChebConv
from models.denoising import Denoiser
from models.gcn import GCNConv
from models.ops.sparse import Features, SparseMatrix, get_normalized_adjacency
from models.settings import EGCNSettings
from models.stack import Layer, Stack

MAX_UNFILTERED_TYPES = 512
"""If a data set has more edge types, a batch computes the weights of only those that it uses."""


class WeightedSum(Layer):
    """Σ_k softmax(v)_k H_k over the outputs H_k of `layer` for each edge channel k.

    This is `merge="sum"`, an alternative interpretation of the paper's channel weights.
    """

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.out_channels)
        self.channels, self.v = layer, nn.Parameter(torch.zeros(layer.num_branches))

    def forward(self, x: Features, a: SparseMatrix) -> Tensor:
        return (self.channels(x, a) * self.v.softmax(0)[:, None]).sum(1, keepdim=True)


class EGCN(Stack):
    """Each edge attribute k is a channel, with a learned weight for each of its categories c:

        Ã_k = A ⊙ sigmoid(w_k[c_k]) + sigmoid(r_k) I        X' = ‖_k ELU(sym(Ã_k) X W_k + b_k)

    A self-loop is one more category, so r_k is the last entry of w_k. At the initial w = 0, every
    channel's operator is GCN's.
    """

    name = "egcn"
    settings: EGCNSettings
    table_starts: Tensor
    """[edge channels] The offset of each w_k in a layer's `edge_weights`."""

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        self.is_one_hop = config.order is None
        sizes = torch.tensor(
            [info.channels[k].size + 1 for k in self.channel_indices], dtype=torch.long
        )
        self.register_buffer("table_starts", sizes.cumsum(0) - sizes, persistent=False)
        self.edge_weights = nn.ParameterList(torch.zeros(int(sizes.sum())) for _ in self.layers)
        self.edge_weights.requires_grad_(config.learn_edges and bool(self.channel_indices))
        if config.keep < 1 and (info.level, info.task) != ("node", "multiclass"):
            raise InputError("Denoising needs a class for each node. Leave `keep` at 1.")
        self.denoiser = (
            Denoiser(info, config.keep, config.deletion, config.epochs) if config.keep < 1 else None
        )

    @cached_property
    def channel_indices(self) -> list[int]:
        """The indices in `info.channels` of the edge channels that `settings.channels` selects."""
        available_names = [channel.name for channel in self.info.channels]
        names = available_names if self.settings.channels is None else self.settings.channels
        check_names("edge channel", names, available_names)
        return [k for k, name in enumerate(available_names) if name in names]

    def build_layer(self, in_channels: int, out_channels: int, is_output: bool) -> Layer:
        config, num_edge_channels = self.settings, max(len(self.channel_indices), 1)
        layer: Layer = (
            ChebConv(in_channels, out_channels, config.order, config.bias, num_edge_channels)
            if config.order
            else GCNConv(in_channels, out_channels, config.bias, num_edge_channels)
        )
        return layer if config.merge == "concatenate" else WeightedSum(layer)

    def forward_rows(self, graphs: GraphBatch, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return super().forward_rows(self.denoiser(graphs) if self.denoiser else graphs, rows)

    def forward(self, graphs: GraphBatch) -> Tensor:
        return self.forward_rows(graphs, None)[0]

    def build_operators(self, graphs: GraphBatch) -> list[SparseMatrix]:
        if not self.channel_indices:
            return [get_normalized_adjacency(graphs)] * len(self.layers)
        # The edge channels of all layers are normalized in one call.
        categories, edge_type = graphs.categories, graphs.edge_type
        if len(categories) > max(len(edge_type), MAX_UNFILTERED_TYPES):
            used_types, edge_type = edge_type.unique(return_inverse=True)
            categories = categories[used_types]
        weight_index = categories[:, self.channel_indices] + self.table_starts
        weights_by_type = torch.cat([w[weight_index] for w in self.edge_weights], 1).sigmoid()
        weights = weights_by_type.index_select(0, edge_type)
        a = SparseMatrix(graphs.pattern, weights).normalize_symmetrically()
        return [a.with_values(values) for values in a.values.chunk(len(self.layers), 1)]

    def build_pooling_operator(
        self, graphs: GraphBatch, last_operator: SparseMatrix
    ) -> SparseMatrix:
        return last_operator.with_values(last_operator.values.mean(1, keepdim=True))

    def build_parameter_groups(self) -> list[dict[str, Any]]:
        """With `settings.edge_lr`, the edge weights form a group of their own, without decay."""
        groups, edge_weights = super().build_parameter_groups(), set(self.edge_weights)
        if self.settings.edge_lr is None:
            return groups
        for group in groups:
            group["params"] = [p for p in group["params"] if p not in edge_weights]
        trainable = [w for w in self.edge_weights if w.requires_grad]
        return [*groups, {"params": trainable, "lr": self.settings.edge_lr}]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "edge_lr" not in checkpoint["hyper_parameters"]:
            # The optimizer state of release 0.1.0 has no group for the edge weights.
            self.settings = self.settings.model_copy(update={"edge_lr": None})

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.denoiser and not self.curve:
            trainer = self.trainer
            self.denoiser.fit_classifier(trainer.train_dataloader, trainer.val_dataloaders)
