"""DeepChem's deterministic splitters. Training does not import this module."""

from collections.abc import Sequence

import numpy as np

# `featurization` imports DeepChem without its notices about optional frameworks.
from datamodules import featurization  # noqa: F401
from datamodules.common.errors import InputError
from datamodules.graph.packed import Array

MAX_BUTINA_MOLECULES = 10_000
"""DeepChem holds all pairwise distances, in about 2.5 GB at this limit."""


def assign_subsets(smiles: Sequence[str], split: str) -> Array:
    """Return the [molecules] assignment of `split`, which is one of `DEEPCHEM_SPLITS`.

    DeepChem gets the SMILES as they are written, since published splits come from those. Any text
    after a SMILES, such as a name, is dropped.
    """
    from deepchem.data import NumpyDataset
    from deepchem.splits import ButinaSplitter, ScaffoldSplitter

    if split == "butina" and len(smiles) > MAX_BUTINA_MOLECULES:
        raise InputError(
            f"The butina split takes at most {MAX_BUTINA_MOLECULES:,} molecules, not "
            f"{len(smiles):,}. Use --split scaffold-kfold or --split scaffold-fixed."
        )
    splitter = ButinaSplitter() if split == "butina" else ScaffoldSplitter()
    ids = np.array([each.split()[0] for each in smiles], object)
    assignment = np.empty(len(smiles), int)
    for subset, indices in enumerate(splitter.split(NumpyDataset(np.zeros(len(ids)), ids=ids))):
        assignment[indices] = subset
    if len(np.unique(assignment)) < 3:
        raise InputError(
            f"The {split} split leaves a subset empty, since the {len(smiles):,} molecules form "
            "too few groups. Use --split kfold."
        )
    return assignment
