"""Bins that turn a numeric edge attribute into a channel."""

import numpy as np

from datamodules.graph.packed import Array

MAX_BINS = 8


def fit_bin_bounds(values: Array) -> list[float]:
    """Return the lower bounds of all bins but the first.

    Each distinct value has a bin. If there are more than `MAX_BINS`, the bounds are quantiles.
    """
    bounds = distinct_values = np.unique(values)
    if len(bounds) > MAX_BINS:
        fractions = np.arange(MAX_BINS) / MAX_BINS
        bounds = np.unique(np.quantile(values, fractions))
        if len(bounds) == 1:  # Nearly all values equal the minimum.
            bounds = np.quantile(distinct_values, fractions, method="lower")
    return bounds[1:].tolist()
