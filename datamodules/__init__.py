"""LightningDataModules for the suite's data sets. Importing this package does not import torch."""

from typing import Any

from datamodules.catalog import DATASETS, load
from datamodules.common import pyg_compat

__all__ = ["DATASETS", "load", "load_file"]

pyg_compat.install_import_hook()


def __getattr__(name: str) -> Any:
    if name != "load_file":
        raise AttributeError(f"module 'datamodules' has no attribute {name!r}")
    from datamodules.custom.loading import load_file

    return load_file
