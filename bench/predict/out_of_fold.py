"""The rows of the training file that each seed held out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.store.calibration import CalibrationData, hash_names
from datamodules.common.errors import InputError
from datamodules.graph.packed import Array


def build_test_mask(
    calibrations: Sequence[CalibrationData],
    columns: Sequence[tuple[str, Sequence[Any]]],
    path: Path,
) -> Array:
    """Return whether each row of the file at `path` is in each seed's test subset: [seeds, rows].

    Raises:
        InputError: if none of the file's `columns` has the SMILES or ids of the test rows.
    """
    is_test_row = np.zeros((len(calibrations), len(columns[0][1])), bool)
    for mask, calibration in zip(is_test_row, calibrations, strict=True):
        rows, names_hash = calibration.test_rows.tolist(), str(calibration.names_hash)
        hashes = (hash_names(cells[row] for row in rows) for _, cells in columns)
        if max(rows) >= len(mask) or (names_hash and names_hash not in hashes):
            raise InputError(
                f"The rows of {path} differ from those that the model was trained on. "
                "--out-of-fold needs the training file, with its rows in the same order."
            )
        mask[rows] = True
    return is_test_row


def list_test_seeds(calibrations: Sequence[CalibrationData], is_test_row: Array) -> Array:
    """Return the seeds that test each row, separated by spaces."""
    seeds = np.array([int(each.seed) for each in calibrations])
    return np.array([" ".join(map(str, np.sort(seeds[mask]))) for mask in is_test_row.T], object)
