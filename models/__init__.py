"""LightningModules for the suite's models. Importing this package does not import torch."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from models.catalog import MODELS

__all__ = ["MODELS"]


def __getattr__(name: str) -> Any:
    """Import a model class or a submodule on first access, so that `models.GCN` loads only GCN."""
    for spec in MODELS.values():
        if spec.target.endswith(f":{name}"):
            return spec.load_class()
    if name.isidentifier() and find_spec(f"models.{name}"):
        return import_module(f"models.{name}")
    raise AttributeError(f"module 'models' has no attribute {name!r}")
