"""CV+ prediction intervals (Barber, Candès, Ramdas & Tibshirani, 2021).

Model k has the absolute residuals R_ki on rows that it was not trained on, n in total. The interval
at x runs from the r-th smallest of μ_k(x) − R_ki to the r-th largest of μ_k(x) + R_ki, where
r = ⌊(1 − coverage)(n + 1)⌋. For one model that is the split conformal interval.
"""

import math
from collections.abc import Sequence

import numpy as np

from datamodules.graph.packed import Array

BLOCK_SIZE = 1 << 18
"""The number of candidate bounds in memory at a time."""


def get_rank(residual_count: int, coverage: float) -> int:
    """Return r. It is 0 if there are too few residuals for a finite interval."""
    # Without rounding, (1 − 0.9) × 10 would be below 1.
    return math.floor(round((1 - coverage) * (residual_count + 1), 9))


def compute_intervals(
    predictions: Array, residuals: Sequence[Array], coverage: float
) -> tuple[Array, Array]:
    """Return the [rows] lower and upper bounds, which are NaN if `get_rank` is 0.

    Args:
        predictions: [models, rows]
        residuals: each model's absolute residuals.
    """
    pooled, counts = np.concatenate(residuals), list(map(len, residuals))
    bounds = np.full((2, predictions.shape[1]), np.nan)
    if rank := min(get_rank(len(pooled), coverage), len(pooled)):
        block_rows = max(BLOCK_SIZE // len(pooled), 1)
        for start in range(0, predictions.shape[1], block_rows):
            block = slice(start, start + block_rows)
            centers = np.repeat(predictions[:, block].T, counts, axis=1)
            bounds[0, block] = np.partition(centers - pooled, rank - 1)[:, rank - 1]
            bounds[1, block] = np.partition(centers + pooled, -rank)[:, -rank]
    return bounds[0], bounds[1]
