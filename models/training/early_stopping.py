"""Early stopping, and selection of the best epoch on the validation subset."""

import math
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn


class EpochMetrics(NamedTuple):
    """One point of a training curve. The validation values are NaN if it was not validated."""

    train_loss: float
    val_loss: float
    val_score: float


class BestEpoch(Callback):
    """Stops training early, and restores the best epoch's weights from a copy in memory.

    The model's `stopping` setting selects the rule:

    - `metric`: the best epoch has the best validation score. A tie goes to the lower loss.
    - `loss`: the best epoch has the lowest validation loss.
    - `window` (GCN's reference code): as `loss`, but training stops once the loss exceeds its mean
      over the previous `patience` epochs.
    - `either` (GAT's reference code): reaching the best loss or the best score so far resets the
      patience. The best epoch is the last one that reaches both.

    Lightning checkpoints store the name of this class and the names of its attributes.
    """

    def __init__(self) -> None:
        self.best_loss, self.best_score, self.loss_at_best = torch.inf, -torch.inf, torch.inf
        self.progressed_at = 0
        """The last epoch that reset the patience."""
        self.weights: list[Tensor] = []

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        settings, curve = model.settings, model.record_epoch()
        loss, epoch = curve[-1].val_loss, len(curve)
        score = curve[-1].val_score * (1 if model.info.metric.higher_is_better else -1)
        if math.isnan(loss):
            # The epoch was not validated. If no epoch ever is, the last one counts as the best.
            is_best = has_improved = self.best_loss == math.inf
        elif settings.stopping == "either":
            is_best = loss <= self.best_loss and score >= self.best_score
            has_improved = loss <= self.best_loss or score >= self.best_score
        elif settings.stopping == "metric" and not math.isnan(score):
            is_best = has_improved = (score, -loss) > (self.best_score, -self.loss_at_best)
        else:
            is_best = has_improved = loss < self.best_loss
        self.best_loss, self.best_score = min(self.best_loss, loss), max(self.best_score, score)
        if has_improved:
            self.progressed_at = epoch
        if is_best or not self.weights:
            model.best_epoch, self.loss_at_best = epoch, loss
            self.weights = [tensor.detach().clone() for tensor in _list_mutable_tensors(model)]

        if (patience := settings.patience) is None:
            should_stop = False
        elif settings.stopping == "window":
            previous_losses = [metrics.val_loss for metrics in curve[-patience - 1 : -1]]
            should_stop = epoch > patience + 1 and loss > fmean(previous_losses)
        else:
            should_stop = epoch - self.progressed_at >= patience
        # Under DDP, all ranks must stop together even if their devices round differently.
        should_stop = trainer.strategy.reduce_boolean_decision(should_stop, all=False)
        trainer.should_stop |= should_stop or epoch >= settings.epochs

    @torch.no_grad()
    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        for tensor, best_value in zip(_list_mutable_tensors(model), self.weights, strict=False):
            tensor.copy_(best_value)
        # Without a monitor, `ModelCheckpoint` saves the last epoch as its `best_model_path`.
        callback: Any = trainer.checkpoint_callback
        if callback and callback.monitor is None and callback.best_model_path:
            trainer.save_checkpoint(callback.best_model_path)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(BestEpoch())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


def _list_mutable_tensors(model: nn.Module) -> list[Tensor]:
    """Return the tensors that an epoch can change: the trainable parameters and the buffers."""
    return list(chain((p for p in model.parameters() if p.requires_grad), model.buffers()))
