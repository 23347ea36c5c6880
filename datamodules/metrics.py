"""Scoring of predictions over a whole subset. Every reported score comes from `compute_score`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics.functional import mean_squared_error
from torchmetrics.functional.classification import binary_auroc, multiclass_accuracy

from datamodules.task import Metric


class Score(NamedTuple):
    value: float
    task_count: int
    """The number of tasks averaged. A task without labels, or with only one class, is skipped."""


def compute_score(
    metric: Metric, predictions: Tensor, y: Tensor, scored_targets: tuple[int, ...] | None = None
) -> Score:
    """Compute `metric` for each task, and average over the tasks.

    Args:
        predictions: [rows, outputs] logits, or values in the units of the targets.
        y: [rows] class indices, or [rows, outputs] values with NaN for missing labels.
        scored_targets: the columns to score, by default all.
    """
    if metric.task == "multiclass":
        class_count = predictions.shape[1]
        accuracy = multiclass_accuracy(
            predictions.argmax(1), y, class_count, average="micro", validate_args=False
        )
        # torchmetrics divides in float32, which would turn 0.98 into 0.9800000190734863.
        return Score(round(float(accuracy) * len(y)) / len(y), 1)
    values = []
    for task in scored_targets or range(y.shape[1]):
        label_mask = ~y[:, task].isnan()
        outputs, targets = predictions[label_mask, task].cpu(), y[label_mask, task].cpu()
        if metric.task == "regression" and len(targets):
            values.append(mean_squared_error(outputs.double(), targets.double(), squared=False))
        elif metric.task == "binary" and 0 < targets.sum() < len(targets):
            ranks = _compute_ranks(outputs)
            values.append(binary_auroc(ranks, targets.long(), validate_args=False))
    return Score(float(torch.stack(values).mean()) if values else math.nan, len(values))


def _compute_ranks(logits: Tensor) -> Tensor:
    """Return ranks in [0, 1]. torchmetrics would apply a sigmoid, which ties large logits."""
    return logits.unique(return_inverse=True)[1].double() / len(logits)
