"""The cache of prepared arrays. Training from it needs no raw file, RDKit or DeepChem."""

import logging
import zipfile
from contextlib import suppress
from pathlib import Path

from datamodules import download
from datamodules.catalog import DatasetSpec
from datamodules.common import atomic
from datamodules.common.hashing import hash_json, slugify
from datamodules.common.source import LOADED_SOURCE

FINGERPRINTED = False


def get_cache_path(dataset: DatasetSpec, split: str) -> Path:
    """Return a path that depends on the raw files, the options and the data module's code."""
    fingerprint = LOADED_SOURCE.compute_fingerprint(dataset.class_path)
    key = hash_json([dataset.get_identity(split), fingerprint])
    return download.get_cache_directory() / "prepared" / f"{slugify(dataset.label)}-{key}.npz"


def check_cache_file(path: Path) -> bool:
    """Return whether `path` exists and passes its CRCs. A damaged file is reported and deleted."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        return False
    # `zipfile` raises exceptions of many types, depending on which header field is damaged.
    with file, suppress(Exception), zipfile.ZipFile(file) as archive:
        if archive.namelist() and archive.testzip() is None:
            return True
    logging.getLogger(__name__).warning("The cache file %s is damaged. Rebuilding it.", path)
    path.unlink(missing_ok=True)
    return False


def prepare_dataset(dataset: DatasetSpec, split: str, data_dir: Path | None = None) -> Path:
    """Return the path of the prepared arrays, creating the file on a cache miss."""
    path = get_cache_path(dataset, split)
    if not check_cache_file(path):
        files = download.fetch_files(dataset.name, dataset.splits[split], data_dir)
        module_class = dataset.load_class()
        packed = module_class.prepare_split(module_class.read_files(dataset, files), split)
        with atomic.replace_atomically(path) as temporary_path:
            packed.save(temporary_path)
    return path


def check_local_copies(dataset: DatasetSpec, split: str, data_dir: Path | None = None) -> None:
    """Raise `MissingDataError` for a modified raw file, which a cache hit would not read."""
    for raw_file in dataset.splits[split]:
        download.read_local_file(raw_file, download.get_data_directory(dataset.name, data_dir))
