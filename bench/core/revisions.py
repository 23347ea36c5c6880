"""Revisions, which keep record keys stable across certified refactors.

A code unit is the code behind one type of result, such as a pair of data module and model. For each
unit, `revisions.toml` holds its fingerprint as last certified and the revision that keys use
instead. Any other fingerprint is an uncertified edit, and is its own revision.

`python -m tests.equivalence` is the only writer of that file.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from datamodules.common.source import SourceSnapshot

REVISIONS_PATH = Path("bench/core/revisions.toml")
"""Relative to the source root."""


class CodeUnit(NamedTuple):
    name: str
    """Its table in `revisions.toml`. It does not change when code moves."""
    targets: tuple[str, ...]
    """Its entry points, each as `module` or `module:name`."""


class Revision(NamedTuple):
    source: str
    """The unit's fingerprint when it was last certified."""
    revision: str
    """Its fingerprint when its results last changed."""
    numerics: int = 0
    """How many certified changes since then have altered only floating-point rounding."""


def load_revisions(source: SourceSnapshot) -> Mapping[str, Revision]:
    """Return the certified revisions by unit name."""
    return _parse_revisions(source.read_file(source.root / REVISIONS_PATH))


def get_revision(unit: CodeUnit, source: SourceSnapshot) -> Revision:
    """Return the revision of `unit` as its code is in `source`."""
    fingerprint = source.compute_fingerprint(*unit.targets)
    certified = load_revisions(source).get(unit.name)
    if certified and certified.source == fingerprint:
        return certified
    return Revision(fingerprint, fingerprint)


@cache
def _parse_revisions(content: bytes) -> Mapping[str, Revision]:
    return {name: Revision(**table) for name, table in tomllib.loads(content.decode()).items()}
