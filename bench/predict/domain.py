"""The applicability domain of a model of molecules."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bench.core.similarity import compute_nearest_similarity
from datamodules.graph.packed import Array, PackedGraphs

OUTLIER_FRACTION = 0.05
"""The fraction of test molecules that are less similar to training than the threshold."""


class DomainResult(NamedTuple):
    similarities: Array
    """[molecules] the similarity to the nearest training molecule."""
    support: Array
    """[molecules] 1 inside the domain. Outside, it decreases to 0 with the distance."""
    warnings: dict[int, str]
    """By molecule index."""


class Domain:
    """Molecules that are neither dissimilar to the training molecules nor larger than all of them.

    A fingerprint ignores repetition, so similarity alone would accept a long chain.

    Args:
        calibrations: each seed's `CalibrationData`, which must have fingerprints.
    """

    def __init__(self, calibrations: Sequence[Any]) -> None:
        self.fingerprints = np.unique(np.vstack([c.fingerprints for c in calibrations]), axis=0)
        self.max_atom_count = int(max(each.max_atom_count for each in calibrations))
        similarities = np.hstack([each.similarities for each in calibrations])
        self.min_similarity = np.quantile(similarities, OUTLIER_FRACTION, method="lower")

    def evaluate_molecules(self, packed: PackedGraphs) -> DomainResult:
        similarities = compute_nearest_similarity(packed.extras["fingerprints"], self.fingerprints)
        atom_counts = np.diff(packed.ptr)
        support, texts = np.ones(len(similarities)), defaultdict(list)
        for index in np.flatnonzero(similarities < self.min_similarity).tolist():
            support[index] *= similarities[index] / self.min_similarity
            texts[index].append(
                f"dissimilar to the training molecules (similarity below {self.min_similarity:.2f})"
            )
        for index in np.flatnonzero(atom_counts > self.max_atom_count).tolist():
            support[index] *= self.max_atom_count / atom_counts[index]
            texts[index].append(
                f"larger than every training molecule (more than {self.max_atom_count} atoms)"
            )
        warnings = {index: "; ".join(row_texts) for index, row_texts in texts.items()}
        return DomainResult(similarities, support, warnings)
