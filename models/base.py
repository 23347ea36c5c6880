"""The base class of every model: its loss, optimizer and Lightning hooks."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from datamodules.common.errors import InputError
from datamodules.graph.batch import GraphBatch, LabeledBatch
from datamodules.metrics import compute_score
from datamodules.task import Channel, DataInfo, Metric
from models.catalog import MODELS, ModelSpec
from models.errors import DivergenceError
from models.settings import TrainingSettings
from models.training.early_stopping import BestEpoch, EpochMetrics

# A Lightning checkpoint holds the model's `DataInfo`, and is loaded with `weights_only=True`.
torch.serialization.add_safe_globals([DataInfo, Metric, Channel])
_NOT_VALIDATED = (math.nan, math.nan)


class GraphModel(LightningModule):
    """Maps a batch of graphs to logits, or to standardized regression targets.

    `forward` returns `[num_nodes, info.outputs]` or `[num_graphs, info.outputs]`, according to
    `info.level`. After `Trainer.fit`, the model holds the weights of its best validation epoch.

    Args:
        info: The data module's description of its inputs and targets.
        **settings: Overrides of the model's default settings for `info.tags`.
    """

    name: ClassVar[str] = ""
    """The model's key in `MODELS`. A model that is not in `MODELS` has `TrainingSettings`."""
    settings: TrainingSettings
    mean: Tensor
    std: Tensor

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__()
        spec = MODELS.get(self.name) or ModelSpec(type(self).__name__, "", "")
        self.info, self.settings = info, spec.resolve_settings(info.tags, settings)
        self.register_buffer("mean", torch.tensor(info.mean or 0.0), persistent=False)
        self.register_buffer("std", torch.tensor(info.std or 1.0), persistent=False)
        self.curve: list[EpochMetrics] = []
        self.best_epoch = 0
        self.extra_callbacks: list[Callback] = []
        self._train_losses: list[Tensor] = []
        self._outputs_and_labels: list[tuple[Tensor, Tensor]] = []
        self._val_loss_and_score = _NOT_VALIDATED

    def forward_with_auxiliary_loss(self, graphs: GraphBatch) -> tuple[Tensor, Tensor | None]:
        """Return the outputs, and the term that training adds to the task loss, if any."""
        return self(graphs), None

    def forward_rows(self, graphs: GraphBatch, rows: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return the outputs at the indices `rows`, or all if None, and the auxiliary loss.

        A subclass may skip the computation that only the other rows need.
        """
        outputs, auxiliary_loss = self.forward_with_auxiliary_loss(graphs)
        return (outputs if rows is None else outputs.index_select(0, rows)), auxiliary_loss

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The mean loss of `outputs` over the labels in `y` that are not NaN."""
        is_balanced = self.settings.class_weights
        if self.info.task == "multiclass":
            class_weights = 1 / self.mean.clamp(min=1e-6) if is_balanced else None
            return cross_entropy(outputs, y, class_weights)
        label_mask, y = ~y.isnan(), y.nan_to_num()
        if self.info.task == "regression":
            losses = self.compute_regression_loss(outputs, (y - self.mean) / self.std)
        else:
            losses = F.binary_cross_entropy_with_logits(outputs, y, reduction="none")
            if is_balanced:
                losses = losses / (2 * torch.lerp(1 - self.mean, self.mean, y).clamp(min=1e-6))
        return (losses * label_mask).sum() / label_mask.sum().clamp(min=1)

    def compute_regression_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the elementwise loss of `outputs` against the standardized `targets`."""
        return F.mse_loss(outputs, targets, reduction="none")

    def decode_outputs(self, outputs: Tensor) -> Tensor:
        """Convert regression outputs to the targets' units. Logits are returned unchanged."""
        return outputs * self.std + self.mean if self.info.task == "regression" else outputs

    def get_first_layer(self) -> nn.Module:
        """Return the module whose weights decay under `decay_on="first-weights"`."""
        return next(child for child in self.children() if list(child.parameters()))

    def build_parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimizer's parameter groups, some of which may be empty."""
        settings = self.settings
        trainable = [p for p in self.parameters() if p.requires_grad]
        if settings.decay_on == "all" or not settings.weight_decay:
            decayed = trainable
        elif settings.decay_on == "first-weights":
            decayed = [p for p in self.get_first_layer().parameters() if p.dim() > 1]
        else:
            decayed = [p for p in trainable if p.dim() > 1]
        undecayed = [p for p in trainable if all(p is not other for other in decayed)]
        return [{"params": decayed, "weight_decay": settings.weight_decay}, {"params": undecayed}]

    def configure_optimizers(self) -> Any:
        settings, groups = self.settings, self.build_parameter_groups()
        optimizer = torch.optim.Adam([g for g in groups if g["params"]], settings.lr, fused=True)
        if settings.halve_lr_every is None:
            return optimizer
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, settings.halve_lr_every, gamma=0.5)
        return [optimizer], [scheduler]

    def configure_callbacks(self) -> list[Callback]:
        return [BestEpoch(), *self.extra_callbacks]

    def setup(self, stage: str) -> None:
        if (precision := self.trainer.precision) != "32-true":
            raise InputError(
                f"The models run in float32, not {precision}. Leave `precision` unset."
            )

    def on_train_start(self) -> None:
        self._val_loss_and_score = _NOT_VALIDATED
        resumed_epoch_count = self.current_epoch if self.trainer.ckpt_path else 0
        del self.curve[resumed_epoch_count:]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = {"info": self.info, **self.settings.model_dump()}
        checkpoint["curve"] = list(map(tuple, self.curve)), self.best_epoch

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        curve, self.best_epoch = checkpoint["curve"]
        self.curve = list(map(EpochMetrics._make, curve))

    def training_step(self, batch: LabeledBatch, batch_idx: int) -> Tensor | None:
        outputs, auxiliary_loss = self.forward_rows(batch.graphs, batch.rows)
        loss = self.loss(outputs, batch.y)
        self._train_losses.append(loss.detach())
        return loss if auxiliary_loss is None else loss + auxiliary_loss

    def validation_step(self, batch: LabeledBatch, batch_idx: int) -> None:
        self._outputs_and_labels.append((self.forward_rows(batch.graphs, batch.rows)[0], batch.y))

    def test_step(self, batch: LabeledBatch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: LabeledBatch, batch_idx: int = 0) -> Tensor:
        return self.decode_outputs(self.forward_rows(batch.graphs, batch.rows)[0])

    def on_validation_epoch_end(self) -> None:
        self._val_loss_and_score = self._evaluate_outputs("val" if self._should_log() else None)

    def on_test_epoch_end(self) -> None:
        self._evaluate_outputs("test")

    def record_epoch(self) -> list[EpochMetrics]:
        """Append the finished epoch's metrics to `curve`, and return `curve`."""
        train_loss = float(torch.stack(self._train_losses).mean()) if self._train_losses else 0.0
        self._train_losses.clear()
        if not math.isfinite(train_loss):
            raise DivergenceError(
                f"the training loss became {train_loss} in epoch {len(self.curve) + 1}"
            )
        if self._should_log():
            # Under DDP, every rank's scheduler must read the same value.
            self.log("train_loss", train_loss, sync_dist=True)
        self.curve.append(EpochMetrics(train_loss, *self._val_loss_and_score))
        self._val_loss_and_score = _NOT_VALIDATED
        return self.curve

    def _should_log(self) -> bool:
        """Whether anything can read logged values. Logging costs a third of a Cora epoch."""
        trainer: Any = self.trainer
        return (
            trainer.state.fn != "fit"
            or bool(trainer.loggers)
            or not all(isinstance(each, BestEpoch) for each in trainer.callbacks)
            or any(isinstance(c.scheduler, ReduceLROnPlateau) for c in trainer.lr_scheduler_configs)
        )

    def _evaluate_outputs(self, log_prefix: str | None) -> tuple[float, float]:
        """Return the loss and score of all batches together, and log them under `log_prefix`."""
        outputs, y = map(torch.cat, zip(*self._outputs_and_labels, strict=True))
        self._outputs_and_labels.clear()
        info, loss = self.info, float(self.loss(outputs, y))
        if not math.isfinite(loss):
            raise DivergenceError(
                f"the evaluation loss became {loss} in epoch {len(self.curve) + 1}"
            )
        score = compute_score(info.metric, self.decode_outputs(outputs), y, info.scored).value
        if log_prefix:
            self.log_dict({f"{log_prefix}_loss": loss, f"{log_prefix}_{info.metric.name}": score})
        return loss, score


class FittedModel(GraphModel):
    """A model that is fitted in a single pass over the training subset, without gradients."""

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        self.automatic_optimization = False

    def fit_batches(self, batches: Iterable[LabeledBatch]) -> None:
        """Fit the model to `batches`, which make up the whole training subset."""

    def on_train_start(self) -> None:
        super().on_train_start()
        self.fit_batches(self.trainer.train_dataloader or ())

    def training_step(self, batch: LabeledBatch, batch_idx: int) -> None:
        self.trainer.should_stop = True

    def configure_optimizers(self) -> None:
        return None


def cross_entropy(logits: Tensor, y: Tensor, weight: Tensor | None = None) -> Tensor:
    """Compute `F.cross_entropy` of `logits` [rows, classes] and class indices `y` [rows].

    torch's implementation is slow on few classes, and has no deterministic CUDA kernel.
    """
    losses = -logits.t().log_softmax(0).gather(0, y[None])[0]
    return losses.mean() if weight is None else losses @ weight[y] / weight[y].sum()
