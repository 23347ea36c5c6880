"""Workarounds that let PyTorch Geometric 2.8 run on torch 2.16 and Python 3.15.

- Importing it calls `torch.jit.script` on two dataclasses. torch 2.16 has no TorchScript.
- Constructing a message-passing layer calls the private `typing._eval_type`, whose signature
  changed in Python 3.15.

An import hook applies them when PyG is imported: by a user's model, by `bench speed` or by
DeepChem. A test in `test_pyg_compat.py` fails once a PyG release makes one unnecessary.
"""

import sys
import typing
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType, SimpleNamespace
from typing import Any

FINGERPRINTED = False


class _PackageLoader(SourceFileLoader):
    """Provides an identity `torch.jit.script` for the duration of PyG's import."""

    def exec_module(self, module: ModuleType) -> None:
        from unittest.mock import patch

        import torch

        script = getattr(torch.jit, "script", lambda definition: definition)
        with patch.object(torch.jit, "script", script, create=True):
            super().exec_module(module)


class _InspectorLoader(SourceFileLoader):
    """Replaces PyG's `eval_type` with one that uses the public `typing` API."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["eval_type"] = _evaluate_annotation


def _evaluate_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    if annotation is None:
        return None
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(holder, namespace, include_extras=True)["value"]


_LOADERS = {"torch_geometric": _PackageLoader, "torch_geometric.inspector": _InspectorLoader}


class _Finder:
    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _LOADERS else None
        if spec is None or spec.origin is None:
            return None
        spec.loader = _LOADERS[name](name, spec.origin)
        return spec


def install_import_hook() -> None:
    """Apply the workarounds to any later import of `torch_geometric`."""
    sys.meta_path.insert(0, _Finder())
