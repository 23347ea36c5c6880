"""A blend of `strong` networks with models on molecular descriptors. It follows no paper."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.common.errors import InputError
from datamodules.descriptors import attach_descriptors
from datamodules.graph.batch import GraphBatch, LabeledBatch
from datamodules.graph.sparsity import cache_on_instance
from datamodules.task import DataInfo
from models.base import GraphModel
from models.descriptor_models import DescriptorModels
from models.settings import EnsembleSettings
from models.strong import Strong

NETWORK_WEIGHT, TREE_WEIGHT, KERNEL_WEIGHT = 0.6, 0.1, 0.3
MIN_PROBABILITY = 1e-6


class Ensemble(GraphModel):
    """A weighted mean of the networks, extra trees and kernel ridge regression.

    It averages standardized targets or probabilities. The descriptor models are fitted before the
    first epoch. The networks differ in their initial weights, and train on the same batches, each
    with its own loss and optimizer. Validation selects the best epoch of the blend.
    """

    name = "ensemble"
    settings: EnsembleSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        self.automatic_optimization = False
        network_settings = self.settings.model_dump(exclude={"members", "trees"})
        self.networks: Any = nn.ModuleList(
            Strong(info, **network_settings) for _ in range(self.settings.members)
        )
        self.descriptor_models = DescriptorModels(info.outputs)
        # DDP reseeds each rank after construction, and all ranks must fit the same trees.
        self.descriptor_seed = int(torch.randint(1 << 31, ()))

    def forward(self, graphs: GraphBatch) -> Tensor:
        return self.blend_outputs(graphs, *_apply_descriptor_models(graphs, self.descriptor_models))

    def blend_outputs(self, graphs: GraphBatch, by_trees: Tensor, by_kernel: Tensor) -> Tensor:
        """Blend the networks' outputs on `graphs` with the descriptor models' [graphs, outputs]."""
        task, outputs = self.info.task, torch.stack([each(graphs) for each in self.networks])
        if task != "regression":
            outputs = outputs.sigmoid() if task == "binary" else outputs.softmax(2)
            by_kernel = by_kernel.clamp(0, 1)
        mean = NETWORK_WEIGHT * outputs.mean(0) + TREE_WEIGHT * by_trees + KERNEL_WEIGHT * by_kernel
        if task == "regression":
            return mean
        return mean.logit(MIN_PROBABILITY) if task == "binary" else (mean + MIN_PROBABILITY).log()

    def compute_regression_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.networks[0].compute_regression_loss(outputs, targets)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if data := getattr(self.trainer, "datamodule", None):
            attach_descriptors(data)

    def configure_optimizers(self) -> Any:
        optimizers, schedulers = [], []
        for network in self.networks:
            network.trainer = self.trainer
            config = network.configure_optimizers()
            (optimizer,), configs = config if isinstance(config, tuple) else ([config], [])
            optimizers.append(optimizer)
            schedulers += [c["scheduler"] if isinstance(c, dict) else c for c in configs]
        return optimizers, schedulers

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.trainer.ckpt_path:
            return
        # Iterating over the loader would yield only this rank's shard.
        loader: Any = self.trainer.train_dataloader
        y = loader.y[loader.indices]
        if self.info.task == "regression":
            y = (y - self.mean) / self.std
        elif self.info.task == "multiclass":
            y = F.one_hot(y, self.info.outputs).float()
        if "descriptors" not in loader.graphs.extras:
            raise InputError(MISSING_DESCRIPTORS_MESSAGE)
        models = DescriptorModels(self.info.outputs)
        models.fit(
            loader.graphs.extras["descriptors"][loader.indices].cpu(),
            loader.graphs.extras["fingerprints"][loader.indices].cpu(),
            y.cpu(),
            self.descriptor_seed,
            n_estimators=self.settings.trees,
            max_features=0.3 if self.info.task == "regression" else "sqrt",
        )
        self.descriptor_models = models.to(self.device)

    def training_step(self, batch: LabeledBatch, batch_idx: int) -> None:
        losses = torch.stack([each.loss(each(batch.graphs), batch.y) for each in self.networks])
        self._train_losses.append(losses.detach().mean())
        self.manual_backward(losses.sum())
        optimizers = self.optimizers()
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            optimizer.step()
            optimizer.zero_grad()
        # `strong`'s linear schedule advances with each step, and `halve_lr_every` with each epoch.
        if self.networks[0].settings.schedule == "linear" or self.trainer.is_last_batch:
            for config in self.trainer.lr_scheduler_configs:
                config.scheduler.step()  # type: ignore[call-arg]

    def validation_step(self, batch: LabeledBatch, batch_idx: int) -> None:
        apply = _apply_cached if self.trainer.state.fn == "fit" else _apply_descriptor_models
        outputs = self.blend_outputs(batch.graphs, *apply(batch.graphs, self.descriptor_models))
        self._outputs_and_labels.append((outputs, batch.y))


MISSING_DESCRIPTORS_MESSAGE = (
    "The graphs have no descriptors. Pass the data module to the Trainer, or call "
    "`datamodules.descriptors.attach_descriptors` on it first."
)


def _apply_descriptor_models(graphs: GraphBatch, models: DescriptorModels) -> tuple[Tensor, Tensor]:
    if "descriptors" not in graphs.extras:
        raise InputError(MISSING_DESCRIPTORS_MESSAGE)
    descriptors = graphs.extras["descriptors"][graphs.ids]
    return models(descriptors, graphs.extras["fingerprints"][graphs.ids])


_apply_cached = cache_on_instance(_apply_descriptor_models)
"""For validation batches, which recur in each epoch while the descriptor models are constant."""
