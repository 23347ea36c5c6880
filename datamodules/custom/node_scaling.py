"""Standardization of a single graph's node features, fitted on the training nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.graph.packed import Array, PackedGraphs


def fit_scaling(x: Array, train_indices: Array) -> dict[str, list[float]]:
    """Return each feature's `centre` and `scale`, ignoring NaN. Features of 0 and 1 are kept."""
    centers, scales = [], []
    for feature in x[train_indices].T:
        values = feature.astype(np.float64)
        values = values[~np.isnan(values)]
        is_binary = ((values == 0) | (values == 1)).all()
        centers.append(0.0 if is_binary else float(values.mean()))
        scales.append(1.0 if is_binary else float(values.std() or 1))
    return {"centre": centers, "scale": scales}


def scale_features(packed: PackedGraphs, encoding: dict[str, Any]) -> PackedGraphs:
    """Apply the result of `fit_scaling` in `encoding`, if any, and set missing values to zero."""
    x = packed.node_table - np.array(encoding.get("centre", 0), np.float32)
    x /= np.array(encoding.get("scale", 1), np.float32)
    x[np.isnan(x)] = 0
    return replace(packed, node_table=x)
