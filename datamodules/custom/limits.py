"""Size limits for users' files."""

from datamodules.common.errors import InputError

MAX_FILE_BYTES = 500_000_000
"""Applies both before and after decompression."""
MAX_MOLECULES = 1_000_000
MAX_ATOMS = 1_000
"""Per molecule."""
MAX_ATOM_PAIRS = 500_000_000
"""Per file, estimated from the SMILES lengths. Above it, only Weave is unavailable."""
MAX_NODES = 10_000_000
"""Per file of graphs or RNAs, or per node table."""
MAX_FEATURE_VALUES = 500_000_000
"""The number of nodes times the number of features."""
MAX_CLASSES = 1_000


def check_limit(count: int, limit: int, unit: str, source: object) -> None:
    """Raise an `InputError` that names `source`, a file or column, if `count` exceeds `limit`."""
    if count > limit:
        raise InputError(
            f"{source} has {count:,} {unit}, which exceeds the limit of {limit:,}. "
            "Use a subset of the data."
        )
