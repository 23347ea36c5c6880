"""The base-pair probabilities of RNAs as `GraphBatch.extras`.

Folding takes minutes and an optional library, so the result has a cache file of its own, which is
written only for a model that reads it.
"""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
from filelock import FileLock

from datamodules import cache, download, rna_folding
from datamodules.common import atomic
from datamodules.common.errors import MissingDataError
from datamodules.common.hashing import hash_json
from datamodules.common.source import LOADED_SOURCE
from datamodules.graph.packed import Array

EXTRA_NAME = "base_pair_probability"
"""Its name in `ModelSpec.required_extras`. See `rna_folding.fold_sequences` for the arrays."""
BASES = "ACGU"


def decode_sequences(node_table: Array, node_type: Array, ptr: Array) -> tuple[str, ...]:
    """Return each graph's sequence. The first columns of `node_table` encode `BASES` one-hot."""
    bases = "".join(np.array(list(BASES))[node_table[:, : len(BASES)].argmax(1)][node_type])
    return tuple(bases[start:end] for start, end in pairwise(ptr))


def load_pair_probabilities(sequences: Sequence[str]) -> dict[str, Array]:
    """Return the cached arrays for a data set of `sequences`, creating them on a cache miss."""
    if not cache.check_cache_file(path := get_cache_path(sequences)):
        _check_vienna_rna()
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                arrays = rna_folding.fold_sequences(sequences)
                with atomic.replace_atomically(path) as temporary, temporary.open("wb") as file:
                    np.savez(file, allow_pickle=False, **arrays)
    with np.load(path) as archive:
        return dict(archive)


@lru_cache(maxsize=64)
def compute_pair_probabilities(sequences: tuple[str, ...]) -> dict[str, Array]:
    """Return the arrays for one batch, without a file. An ensemble's models share the result."""
    _check_vienna_rna()
    return rna_folding.fold_sequences(sequences)


def get_cache_path(sequences: Sequence[str]) -> Path:
    key = hash_json([list(sequences), LOADED_SOURCE.compute_fingerprint(rna_folding.__name__)])
    return download.get_cache_directory() / "prepared" / f"pair-probabilities-{key}.npz"


def _check_vienna_rna() -> None:
    if find_spec("RNA") is None:
        raise MissingDataError(
            "This model needs base-pair probabilities from ViennaRNA, which is not installed. "
            "Run `pip install ViennaRNA`, or install gnn-bench with its extra `rna`."
        )
