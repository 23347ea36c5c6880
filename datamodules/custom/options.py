"""The options for reading a user's file."""

import os
from dataclasses import dataclass
from pathlib import Path

from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.task import Task


@dataclass(frozen=True)
class FileOptions:
    """A file and how to read it. Options that are not set are inferred from its content."""

    path: Path
    targets: tuple[str, ...] = ()
    task: Task | None = None
    split: str | None = None
    """`random`, for molecules any of `MOLECULE_SPLITS`, or the name of a column of subsets."""
    smiles: str | None = None
    """The name of the SMILES column."""
    edges: Path | None = None
    """An edge table. If it is set, `path` is the node table of a single graph."""
    directed: bool = False
    missing: tuple[str, ...] = ()
    """Codes that stand for a missing label in the targets, such as `-1` or `ND`."""

    @property
    def paths(self) -> list[Path]:
        return [self.path, self.edges] if self.edges else [self.path]

    @property
    def stem(self) -> str:
        return Path(self.path.resolve().name.removesuffix(".gz")).stem

    def validate(self) -> None:
        """Run the checks that need neither the files' content nor a slow import."""
        for path in self.paths:
            if not path.exists():
                raise InputError(f"There is no file {path}.")
            if not os.access(path, os.R_OK):
                raise InputError(f"You have no permission to read {path}.")
            limits.check_limit(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes", path.name)
        if self.directed and not self.edges:
            raise InputError("--directed requires an edge table. Name one with --edges.")
