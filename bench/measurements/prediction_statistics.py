"""Statistics and chart points of the predictions for one task."""

from typing import Any

import numpy as np
from scipy.special import expit

from datamodules.graph.packed import Array

MAX_SCATTER_POINTS, MAX_CURVE_POINTS, BIN_COUNT = 800, 100, 10


def describe_regression(predictions: Array, labels: Array) -> dict[str, Any]:
    """Return fields of `TaskDiagnostics`. Both arguments are [predictions]."""
    errors = predictions - labels
    statistics = {"MAE": np.abs(errors).mean(), "mean error": errors.mean()}
    if variance := labels.var():
        statistics["R²"] = 1 - np.square(errors).mean() / variance
    # Even steps through the sorted errors keep their distribution, and both extremes.
    sample = np.argsort(errors, kind="stable")[_space_indices(len(errors), MAX_SCATTER_POINTS)]
    # Seven significant digits are those of float32, in which predictions are stored.
    scatter = [(float(f"{labels[k]:.7g}"), float(f"{predictions[k]:.7g}")) for k in sample]
    return {"statistics": statistics, "scatter": scatter}


def describe_classification(logits: Array, labels: Array) -> dict[str, Any]:
    """Return fields of `TaskDiagnostics`, or none if `labels` has only one class.

    Args:
        logits: [predictions] log-odds of the positive class.
        labels: [predictions] 0 or 1.
    """
    if not 0 < (positive_count := labels.sum()) < len(labels):
        return {}
    # There is one threshold for each distinct logit, in descending order.
    _, thresholds = np.unique(-logits, return_inverse=True)
    true_positives = np.bincount(thresholds, labels).cumsum()
    selected_counts = np.bincount(thresholds).cumsum()
    recall = np.r_[0, true_positives / positive_count]
    false_positive_rate = np.r_[0, selected_counts - true_positives] / (1 - labels).sum()
    precision = true_positives / selected_counts

    probabilities = expit(logits)
    bins = np.ceil(probabilities * BIN_COUNT).clip(min=1)
    calibration = [
        (probabilities[mask].mean(), labels[mask].mean(), int(mask.sum()))
        for mask in (bins == index for index in np.unique(bins))
    ]
    return {
        "statistics": {
            "ROC-AUC": np.trapezoid(recall, false_positive_rate),
            "average precision": np.diff(recall) @ precision,
            "share of positives": labels.mean(),
            "calibration error": sum(abs(p - y) * n for p, y, n in calibration) / len(labels),
        },
        "roc": _simplify_curve(false_positive_rate, recall),
        # Average precision holds each precision over the increase in recall before it.
        "precision_recall": _simplify_curve(recall.repeat(2)[1:-1], precision.repeat(2)),
        "calibration": calibration,
    }


def _space_indices(count: int, max_count: int) -> Array:
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def _simplify_curve(x: Array, y: Array) -> list[tuple[float, float]]:
    """Keep the ends of a curve, and both ends of each segment that crosses a step of its length."""
    length = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    crossings = np.flatnonzero(np.diff(np.floor(length / length[-1] * MAX_CURVE_POINTS)))
    indices = np.unique(np.r_[0, crossings, crossings + 1, len(x) - 1])
    return list(zip(x[indices].round(4).tolist(), y[indices].round(4).tolist(), strict=True))
