"""Base-pair probabilities from ViennaRNA's partition function (Lorenz et al., 2011)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONDITIONS = (
    ("Turner2004", 60.0, 1.0),
    ("Andronescu2007", 37.0, 1.6),
    ("Langdon2018", 37.0, 1.0),
)
"""The energy parameters, the temperature in °C, and the factor on kT in the Boltzmann weights."""
MIN_PROBABILITY = 0.01
"""Smaller probabilities are stored as 0."""
_MAX_UNSCALED_LENGTH = 200
"""The partition function of a longer RNA can overflow unless it is scaled by its minimum energy."""


def fold_sequences(sequences: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return the probable base pairs of `sequences` under `CONDITIONS`, as these arrays:

    - `base_pair_ptr` [sequences + 1]: the index of each sequence's first pair.
    - `base_pair_index` [pairs, 2]: the indices i < j of the bases within their sequence.
    - `base_pair_probability` [pairs, conditions]
    """
    import RNA

    pairs_by_sequence: list[dict[tuple[int, int], list[float]]] = [
        defaultdict(lambda: [0.0] * len(CONDITIONS)) for _ in sequences
    ]
    try:
        for column, (parameter_set, temperature, kt_factor) in enumerate(CONDITIONS):
            getattr(RNA, f"params_load_RNA_{parameter_set}")()
            details = RNA.md(temperature=temperature, betaScale=kt_factor)
            for sequence, pairs in zip(sequences, pairs_by_sequence, strict=True):
                compound = RNA.fold_compound(sequence, details)
                if len(sequence) > _MAX_UNSCALED_LENGTH:
                    compound.exp_params_rescale(compound.mfe()[1])
                compound.pf()
                for pair in compound.plist_from_probs(MIN_PROBABILITY):
                    pairs[pair.i - 1, pair.j - 1][column] = pair.p
    finally:
        # The energy parameters are global state of the library, and these are its default.
        RNA.params_load_RNA_Turner2004()
    index = [pair for pairs in pairs_by_sequence for pair in pairs]
    values = [row for pairs in pairs_by_sequence for row in pairs.values()]
    return {
        "base_pair_ptr": np.cumsum([0, *map(len, pairs_by_sequence)]),
        "base_pair_index": np.array(index, np.int32).reshape(-1, 2),
        "base_pair_probability": np.array(values, np.float32).reshape(-1, len(CONDITIONS)),
    }
