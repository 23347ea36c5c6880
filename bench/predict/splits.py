"""Splits as a table, so that another tool can be scored on the same rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.catalog import DatasetSpec
from datamodules.graph.source_rows import get_source_rows


def build_splits_table(
    dataset: DatasetSpec, split: str, seeds: Sequence[int], data_dir: Path | None = None
) -> pd.DataFrame:
    """Return a row for each example that at least one of `seeds` assigns to a subset.

    The columns are the row index in the raw file, the SMILES or id if there is one, the labels if
    there is one per example and target, and the subset name for each seed.
    """
    subset_columns = {}
    for seed in seeds:
        data = dataset.load_class()(dataset, split, seed, data_dir=data_dir)
        rows, names = get_source_rows(data.packed, dataset.is_single_graph)
        subset_columns[f"seed_{seed}"] = subset_names = np.full(len(rows), "", object)
        for name, indices in data.subsets.items():
            subset_names[indices] = name
    columns = [pd.Series(rows, name="row")]
    if names:
        columns.append(pd.Series(names, name="smiles" if "molecules" in dataset.tags else "id"))
    encoding, y = data.get_encoding(), data.packed.y
    if len(y) == len(rows):
        target_names = encoding.get("targets", ["y"])
        for name, labels in zip(target_names, y.reshape(len(y), -1).T, strict=False):
            if y.ndim == 1 and encoding.get("classes"):
                labels = np.array(encoding["classes"])[labels]
            elif y.ndim == 2:
                # A direct cast from float32 would turn 0.1 into 0.10000000149.
                labels = labels.astype(str).astype(float)
            columns.append(pd.Series(labels, name=name))
    subsets = pd.DataFrame(subset_columns)
    table = pd.concat([*columns, subsets], axis=1)[(subsets != "").any(axis=1)]
    return table.iloc[np.argsort(rows[table.index], kind="stable")]
