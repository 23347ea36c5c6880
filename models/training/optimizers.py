"""Overriding and describing the optimizers that a user's `configure_optimizers` returns."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

_LR_KEYS = ("max_lr", "initial_lr", "lr", "min_lr")
"""The learning rates in a parameter group. The first that is present is the schedule's peak."""
_SCHEDULER_RATES = ("base_lrs", "max_lrs")


class OptimizerOverride(Callback):
    """Replaces the values of a model's optimizers before the first step.

    Args:
        lr: The highest learning rate. Parameter groups and schedules keep their proportions.
        weight_decay: The value for the groups that decay, or for all groups if none does.
    """

    def __init__(self, lr: float | None = None, weight_decay: float | None = None) -> None:
        self.lr, self.weight_decay = lr, weight_decay

    def on_fit_start(self, trainer: Trainer, model: LightningModule) -> None:
        groups = [group for optimizer in trainer.optimizers for group in optimizer.param_groups]
        if self.weight_decay is not None:
            for group in [group for group in groups if group.get("weight_decay")] or groups:
                group["weight_decay"] = self.weight_decay
        if self.lr is None or not groups:
            return
        peak = max(next(group[key] for key in _LR_KEYS if key in group) for group in groups)
        for group in groups:
            group |= {key: group[key] / peak * self.lr for key in _LR_KEYS if key in group}
        for config in trainer.lr_scheduler_configs:
            for scheduler, name in product(_list_schedulers(config.scheduler), _SCHEDULER_RATES):
                if rates := getattr(scheduler, name, None):
                    setattr(scheduler, name, [rate / peak * self.lr for rate in rates])


class OptimizerDescription(Callback):
    """Stores each optimizer's class, initial values and schedulers in `optimizers`."""

    def __init__(self) -> None:
        self.optimizers: list[dict[str, Any]] = []

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        self.optimizers = [
            {
                "class": type(optimizer).__name__,
                "lr": [
                    next((float(group[key]) for key in _LR_KEYS if key in group), None)
                    for group in optimizer.param_groups
                ],
                "weight_decay": [float(g.get("weight_decay", 0)) for g in optimizer.param_groups],
                "schedulers": [
                    type(config.scheduler).__name__
                    for config in trainer.lr_scheduler_configs
                    if config.scheduler.optimizer is optimizer
                ],
            }
            for optimizer in trainer.optimizers
            # Lightning gives a fitted model a placeholder without parameters.
            if optimizer.param_groups
        ]


def _list_schedulers(scheduler: Any) -> Iterator[Any]:
    """Yield `scheduler`, and those inside a `SequentialLR` or a `ChainedScheduler`."""
    yield scheduler
    for inner in getattr(scheduler, "_schedulers", ()):
        yield from _list_schedulers(inner)
