"""Tanimoto similarity of bit fingerprints."""

import numpy as np
from scipy.sparse import csr_array

from datamodules.graph.packed import Array

BLOCK_ROWS = 512
"""The similarities of two blocks fit in the CPU cache."""


def compute_nearest_similarity(queries: Array, references: Array) -> Array:
    """Return each query's largest similarity to a reference. Both are [molecules, bytes]."""
    nearest = np.zeros(len(queries), np.float32)
    for query_start in range(0, len(queries), 2 * BLOCK_ROWS):
        block = slice(query_start, query_start + 2 * BLOCK_ROWS)
        query_bits = np.unpackbits(queries[block], axis=1).T.astype(np.float32, order="C")
        query_counts = query_bits.sum(0)
        for start in range(0, len(references), BLOCK_ROWS):
            bits = np.unpackbits(references[start : start + BLOCK_ROWS], axis=1)
            common = csr_array(bits, dtype=np.float32) @ query_bits
            union = bits.sum(1, dtype=np.float32)[:, None] + query_counts - common
            nearest[block] = np.maximum(nearest[block], (common / union.clip(1)).max(0))
    return nearest
