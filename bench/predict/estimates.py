"""Reduction of several seeds' outputs to one estimate for each row, with its uncertainty."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from bench.predict.conformal import compute_intervals
from bench.predict.scaling import ProbabilityScaler
from datamodules.graph.packed import Array
from datamodules.task import DataInfo, Task


class Estimates(NamedTuple):
    """Each array is [rows, outputs]."""

    mean: Array
    std: Array | None = None
    """None for a single seed."""
    lower: Array | None = None
    upper: Array | None = None


def convert_outputs(outputs: Array, task: Task) -> Array:
    """Convert logits to float64 probabilities. Regression outputs keep their values."""
    outputs = outputs.astype(np.float64)
    if task == "regression":
        return outputs
    return expit(outputs) if task == "binary" else softmax(outputs, axis=-1)


def average_outputs(outputs: Array) -> Estimates:
    """Return the mean and the standard deviation of [seeds, rows, outputs] `outputs`."""
    return Estimates(outputs.mean(0), outputs.std(0, ddof=1) if len(outputs) > 1 else None)


def calibrate_outputs(
    outputs: Array,
    support: Array,
    info: DataInfo,
    calibrations: Sequence[Any],
    coverage: float,
) -> Estimates:
    """Return calibrated probabilities, or values with conformal intervals.

    Outside the domain, the seeds' agreement is no evidence. So the probability, the variance and
    the bounds are interpolated toward those of the labels, which have the weight 1 − `support`.

    Args:
        outputs: [seeds, rows, outputs] results of `convert_outputs`.
        support: [rows] see `DomainResult.support`.
        calibrations: each seed's `CalibrationData`, which must have outputs.
    """

    def interpolate(values: Array, label_values: Array) -> Array:
        return support[:, None] * values + (1 - support[:, None]) * label_values

    y, label_mean = np.concatenate([each.y for each in calibrations]), np.array(info.mean)
    if info.task == "regression":
        (mean, std, _, _), label_variance = average_outputs(outputs), np.square(info.std)
        lower, upper = _compute_bounds(outputs, calibrations, coverage)
        label_lower, label_upper = _compute_label_range(y, coverage)
        # The interval only grows, which preserves its coverage.
        lower = np.minimum.reduce([lower, interpolate(lower, label_lower), mean])
        upper = np.maximum.reduce([upper, interpolate(upper, label_upper), mean])
    else:
        test_outputs = convert_outputs(np.vstack([c.outputs for c in calibrations]), info.task)
        mean, std, lower, upper = average_outputs(_scale_probabilities(outputs, test_outputs, y))
        mean, label_variance = interpolate(mean, label_mean), label_mean * (1 - label_mean)
    if std is not None:
        std = np.maximum(std, np.sqrt(interpolate(std**2, label_variance)))
    return Estimates(mean, std, lower, upper)


def _compute_bounds(outputs: Array, calibrations: Sequence[Any], coverage: float) -> Array:
    """Return [2, rows, outputs] bounds. Each target uses the rows that have its label."""
    errors = [abs(each.y.astype(np.float64) - each.outputs) for each in calibrations]
    bounds = [
        compute_intervals(outputs[..., k], [e[~np.isnan(e[:, k]), k] for e in errors], coverage)
        for k in range(outputs.shape[2])
    ]
    return np.stack(bounds, axis=2)


def _compute_label_range(y: Array, coverage: float) -> Array:
    """Return the [2, targets] quantiles between which the fraction `coverage` of `y` lies."""
    y = np.where(np.isnan(y).all(0), 0, y)
    return np.nanquantile(y, [(1 - coverage) / 2, (1 + coverage) / 2], axis=0)


def _scale_probabilities(outputs: Array, test_outputs: Array, y: Array) -> Array:
    """Calibrate `outputs` on `test_outputs` and `y`: class indices, or [rows, tasks] labels."""
    if y.ndim == 1:
        return ProbabilityScaler.fit(test_outputs, y).apply(outputs)
    scaled = np.empty_like(outputs)
    for task, labels in enumerate(y.T):
        is_labeled = ~np.isnan(labels)
        test_p, p = test_outputs[is_labeled, task], outputs[..., task]
        scaler = ProbabilityScaler.fit(np.c_[1 - test_p, test_p], labels[is_labeled].astype(int))
        scaled[..., task] = scaler.apply(np.stack([1 - p, p], axis=-1))[..., 1]
    return scaled
