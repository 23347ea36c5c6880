"""The commit, library versions and device that a record's provenance names."""

import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from bench.store.records import PROTOCOL_VERSION
from datamodules.common.source import PACKAGES, ROOT

LIBRARIES = (
    *("gnn-bench", "torch", "pytorch-lightning", "torchmetrics"),
    *("numpy", "scikit-learn", "rdkit", "deepchem"),
)


@cache
def describe_software() -> dict[str, Any]:
    return {
        "commit": get_commit(ROOT),
        "python": platform.python_version(),
        "libraries": {library: _get_version(library) for library in LIBRARIES},
        "protocol": PROTOCOL_VERSION,
    }


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def get_commit(root: Path) -> str | None:
    """Return the commit at `root`, with `-dirty` if a source package has changes."""

    def run_git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True).stdout

    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    if not (commit := run_git("rev-parse", "--verify", "--short=12", "HEAD").strip()):
        return None
    is_dirty = run_git("--no-optional-locks", "status", "--porcelain", "--", *PACKAGES)
    return f"{commit}-dirty" if is_dirty else commit


def _get_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
