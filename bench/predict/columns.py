"""The names and values of the columns that `predict` adds to a user's table."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from bench.predict.estimates import Estimates
from datamodules.custom.reader import Encoding
from datamodules.graph.packed import Array
from datamodules.task import DataInfo


def build_prediction_columns(
    estimates: Estimates, info: DataInfo, encoding: Encoding
) -> Iterator[tuple[str, Array]]:
    """Yield the name and the [rows] values of each column."""
    targets, classes = encoding["targets"], encoding.get("classes") or ["0", "1"]
    mean = estimates.mean
    if info.task == "multiclass":
        yield f"predicted_{targets[0]}", np.array(classes)[mean.argmax(1)]
        names = [f"probability_{name}" for name in classes]
    elif info.task == "binary" and classes != ["0", "1"]:
        yield f"predicted_{targets[0]}", np.array(classes)[(mean[:, 0] > 0.5).astype(int)]
        names = [f"probability_{classes[1]}"]
    else:
        names = []
        for index, (target, positive) in enumerate(
            zip_longest(targets, encoding.get("positive_classes", ()))
        ):
            if positive in (None, "", "1"):
                names.append(f"predicted_{target}")
            else:
                labels = np.where(mean[:, index] > 0.5, positive, f"not {positive}")
                yield f"predicted_{target}", labels
                names.append(f"probability_{target}_{positive}")
    arrays = {"": mean, "_std": estimates.std, "_lower": estimates.lower, "_upper": estimates.upper}
    for index, name in enumerate(names):
        for suffix, values in arrays.items():
            if values is not None:
                yield name + suffix, _round_values(values[:, index])


def _round_values(values: Array) -> Array:
    """Round to seven significant digits, the precision of float32."""
    return np.array([float(f"{value:.7g}") for value in values.tolist()])


def join_columns(
    input_columns: Sequence[tuple[str, Sequence[Any]]], new_columns: dict[str, Array]
) -> pd.DataFrame:
    """Input columns keep their names, even duplicates. A new name that collides gets a `_`."""
    names = [name for name, _ in input_columns]
    for name in new_columns:
        while name in names:
            name += "_"
        names.append(name)
    columns = [*(cells for _, cells in input_columns), *new_columns.values()]
    table = pd.concat([pd.Series(cells, dtype=object) for cells in columns], axis=1)
    return table.set_axis(names, axis=1)
