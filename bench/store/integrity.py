"""Checking a run's predictions and weights against its record, without importing torch."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bench.store.checkpoints import hash_tensor_data, read_header
from bench.store.directory import ResultsDirectory
from bench.store.records import Record

DAMAGED = "is damaged"
MISMATCHED = "belongs to a different run than its record"


def find_file_defects(directory: ResultsDirectory, record: Record) -> dict[Path, str]:
    """Return the defect of each existing file of `record` that has one. Arrays are not read."""
    checks = {
        directory.get_predictions_path(record.run): _find_predictions_defect,
        directory.get_weights_path(record.run): find_weights_defect,
    }
    return {
        path: defect
        for path, find_defect in checks.items()
        if path.exists() and (defect := find_defect(path, record.key))
    }


def find_weights_defect(path: Path, key: str, read_tensors: bool = False) -> str | None:
    """Return why `path` is not the weights file of the record with `key`, or None if it is.

    The header shows truncation. With `read_tensors`, corruption of the tensors is detected too.
    """
    if (header := read_header(path)) is None:
        return DAMAGED
    if header.key != key:
        return MISMATCHED
    if read_tensors and header.checksum and header.checksum != hash_tensor_data(path.read_bytes()):
        return "does not match its checksum, and must be deleted"
    return None


def _find_predictions_defect(path: Path, key: str) -> str | None:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return None if str(arrays["key"]) == key else MISMATCHED
    except (BadZipFile, EOFError, KeyError, OSError, ValueError):
        return DAMAGED
