"""The suite's own baseline for every type of data: one backbone, with a choice of graph layer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, StepLR

from datamodules.graph.batch import GraphBatch, LabeledBatch
from datamodules.graph.sparsity import concatenate_ranges
from datamodules.task import DataInfo
from models.backbone import rna
from models.backbone.blocks import NORMS, PostNormBlock, PreNormBlock
from models.backbone.layers import Operator, build_operator
from models.backbone.migration import migrate_optimizer_state, migrate_state
from models.base import GraphModel
from models.catalog import MODELS
from models.ops.layers import Dropout, Linear, MultilayerPerceptron
from models.ops.readouts import global_add_pool
from models.ops.receptive_field import get_receptive_field
from models.ops.recurrent import BiGRU, map_sequences
from models.ops.sparse import Features, get_node_features
from models.settings import StrongSettings
from models.training.muon import Muon

PROPERTY_SCALES = (3.0, 0.5, 0.1, 5.0, 1.0, 1.0, 1.0, 1.0, 1.0)
"""Factors that bring each atom property of `datamodules.featurization` to about unit scale."""
NUM_STEREO_FLAGS = 6
"""See `datamodules.stereochemistry.LABELS`."""
TYPICAL_NODE_COUNT = 20
WARMUP_FRACTION = 0.1
ADAMW_WEIGHT_DECAY = 0.01
UNSCORED_TARGET_WEIGHT = 1 / 6
"""The weight in the RNA loss of a target that the metric omits, relative to the others."""


class Strong(GraphModel):
    """An optional linear projection, `settings.layers` blocks, and a head.

    The head is linear for node-level targets, and on RNA also reads a BiGRU. For graph-level
    targets it is an MLP on the sum and the mean over the nodes. Atoms and bases have additional
    features. Regression uses the Huber loss, or on RNA `compute_rna_loss`.
    """

    name = "strong"
    required_extras = MODELS[name].required_extras
    """A data module that has a Trainer loads these on demand."""
    settings: StrongSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        self.is_molecular, self.is_rna = "molecules" in info.tags, "rna" in info.tags
        width, is_pre_norm = config.width, config.residual == "identity"
        in_channels = info.features + self.is_molecular * len(PROPERTY_SCALES)
        in_channels += self.is_rna * rna.NUM_DERIVED_FEATURES
        self.input_dropout, self.dropout = Dropout(config.input_dropout), Dropout(config.dropout)
        has_projection = config.projection or is_pre_norm or self.is_molecular
        self.embed = Linear(in_channels, width) if has_projection else None
        block_class = PreNormBlock if is_pre_norm else PostNormBlock
        self.blocks: Any = nn.ModuleList(
            block_class(width if depth or self.embed else in_channels, info, config)
            for depth in range(config.layers)
        )
        self.norm = NORMS[config.norm if is_pre_norm else "none"](width)
        if self.is_rna:
            self.gru = BiGRU(width, hidden_size := -(-width // 2), num_layers=1, dropout=0)
            width += 2 * hidden_size
        head_channels = [width] if info.level == "node" else [2 * width, width]
        self.head = MultilayerPerceptron([*head_channels, info.outputs])
        if self.is_molecular:
            # A label that no training molecule has keeps the weight 0, and changes no prediction.
            self.stereo = Linear(NUM_STEREO_FLAGS, width, bias=False)
            nn.init.zeros_(self.stereo.weight)
        self.register_load_state_dict_pre_hook(migrate_state)

    def forward(self, graphs: GraphBatch) -> Tensor:
        h = self.propagate(self.embed_nodes(graphs), self.build_operators(graphs))
        if self.is_rna:
            states = map_sequences(lambda x: self.gru(x).flatten(0, 1), h, graphs.ptr)
            h = torch.cat([h, states], 1)
        if self.info.level == "node":
            return self.head(h)
        sums, node_counts = global_add_pool(h, graphs), graphs.ptr.diff()[:, None]
        return self.head(torch.cat([sums / TYPICAL_NODE_COUNT, sums / node_counts], 1))

    def forward_rows(self, graphs: GraphBatch, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        # Batch norm's statistics depend on all nodes, and GIN has no operator to restrict.
        uses_batch_stats = self.training and self.settings.norm == "batch"
        if rows is None or uses_batch_stats or self.settings.layer == "gin":
            return super().forward_rows(graphs, rows)
        input_nodes, blocks = get_receptive_field(graphs, rows, len(self.blocks))
        operators = [
            block.restrict_matrix(operator)
            for block, operator in zip(blocks, self.build_operators(graphs), strict=True)
        ]
        return self.head(self.propagate(self.embed_nodes(input_nodes), operators)), None

    def build_features(self, graphs: GraphBatch) -> Features:
        """Return the inputs, as [nodes, channels]."""
        if self.is_molecular:
            return build_atom_features(graphs)
        return rna.get_base_features(graphs) if self.is_rna else get_node_features(graphs)

    def embed_nodes(self, graphs: GraphBatch) -> Features:
        """Return the first block's input, as [nodes, channels]."""
        x = self.input_dropout(self.build_features(graphs))
        if self.embed is None:
            return x
        h = self.embed(x)
        if self.is_molecular:
            h = h + self.stereo(select_atoms(graphs, "atom_stereo").to(h.dtype))
        return self.dropout(h)

    def build_operators(self, graphs: GraphBatch) -> list[Any]:
        """Return each block's second argument."""
        return [build_operator(block.layer, graphs) for block in self.blocks]

    def propagate(self, h: Features, operators: Sequence[Operator]) -> Tensor:
        """Apply all blocks to `h`, each with its operator, giving [nodes, settings.width]."""
        for block, operator in zip(self.blocks, operators, strict=True):
            h = block(h, operator)
        return self.norm(h)

    def compute_regression_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.huber_loss(outputs, targets, reduction="none")

    def training_step(self, batch: LabeledBatch, batch_idx: int) -> Tensor | None:
        if not self.is_rna:
            return super().training_step(batch, batch_idx)
        loss = self.compute_rna_loss(self(batch.graphs), batch)
        self._train_losses.append(loss.detach())
        return loss

    def compute_rna_loss(self, outputs: Tensor, batch: LabeledBatch) -> Tensor:
        """Return a weighted mean of the RMSE of each RNA and standardized target.

        Unlike the batch's RMSE, this gives less weight to the errors of a noisy RNA.
        """
        label_mask, targets = ~batch.y.isnan(), (batch.y.nan_to_num() - self.mean) / self.std
        sums = global_add_pool((outputs - targets).square() * label_mask, batch.graphs)
        counts = global_add_pool(label_mask.to(outputs.dtype), batch.graphs)
        weights = (counts > 0).to(outputs.dtype)
        for target in range(self.info.outputs):
            if self.info.scored and target not in self.info.scored:
                weights[:, target] *= UNSCORED_TARGET_WEIGHT
        errors = (sums / counts.clamp(min=1) + 1e-8).sqrt()
        return (errors * weights).sum() / weights.sum().clamp(min=1e-8)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        migrate_optimizer_state(checkpoint)

    def get_first_layer(self) -> nn.Module:
        return self.embed or self.blocks[0]

    def configure_optimizers(self) -> Any:
        config, optimizer = self.settings, self.build_optimizer()
        if config.schedule == "constant":
            if config.halve_lr_every is None:
                return optimizer
            return [optimizer], [StepLR(optimizer, config.halve_lr_every, gamma=0.5)]
        trainer = self.trainer
        trainer.fit_loop.setup_data()
        num_steps = min(config.epochs * trainer.num_training_batches, _get_step_limit(trainer))
        scheduler = LambdaLR(optimizer, lambda step: _get_lr_factor((step + 1) / (num_steps + 1)))
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def build_optimizer(self) -> torch.optim.Optimizer:
        """Build `settings.optimizer`. Edge weights have the rate `edge_lr`, and do not decay."""
        config, parameters = self.settings, dict(self.named_parameters())
        edge_weights = [p for name, p in parameters.items() if name.endswith(".edge_weights")]
        matrices = [
            parameter
            for name, parameter in parameters.items()
            if config.optimizer == "muon"
            and name.startswith("blocks.")
            and ".edge." not in name
            and parameter.shape == (config.width, config.width)
        ]
        if config.optimizer == "adam":
            groups = self.build_parameter_groups()
        else:
            groups = [dict(params=parameters.values(), weight_decay=ADAMW_WEIGHT_DECAY)]
        excluded = {*edge_weights, *matrices}
        for group in groups:
            group |= dict(params=[p for p in group["params"] if p not in excluded], lr=config.lr)
        groups.append(dict(params=edge_weights, lr=config.edge_lr, weight_decay=0.0))
        groups = [group for group in groups if group["params"]]
        if config.optimizer == "adam":
            return torch.optim.Adam(groups, fused=True)
        matrix_group = dict(params=matrices, lr=config.matrix_lr, weight_decay=config.weight_decay)
        return Muon(matrix_group, groups)


def _get_step_limit(trainer: Trainer) -> float:
    """Return the steps that `trainer` allows, which may be fewer than `settings.epochs` take."""
    return num_steps if (num_steps := trainer.estimated_stepping_batches) > 0 else torch.inf


def _get_lr_factor(progress: float) -> float:
    """Return the learning rate relative to its peak, after the fraction `progress` of training."""
    return max(min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION)), 0)


def build_atom_features(graphs: GraphBatch) -> Tensor:
    """Concatenate the node features and the scaled atom properties, as [atoms, features + 9]."""
    # `graphs.x` would stay cached on every validation batch.
    x = graphs.node_table.index_select(0, graphs.node_type)
    properties = select_atoms(graphs, "atom_properties")
    return torch.cat([x, properties * properties.new_tensor(PROPERTY_SCALES)], 1)


def select_atoms(graphs: GraphBatch, name: str) -> Tensor:
    """Return the batch's rows of the extra `name`, which has a row for each atom."""
    atom_index, _, _ = concatenate_ranges(graphs.extras["atom_ptr"][graphs.ids], graphs.ptr.diff())
    return graphs.extras[name].index_select(0, atom_index)
