"""The names of the methods that split molecules, and how tables describe them."""

FINGERPRINTED = False
FOLD_COUNT = 10

FOLD_SPLITS = ("kfold", "scaffold-kfold")
"""Cross-validation: each seed tests one fold."""
SCAFFOLD_SPLITS = ("scaffold", "scaffold-kfold")
"""Splits that keep the molecules of each scaffold in one subset."""
DEEPCHEM_SPLITS = ("scaffold-fixed", "butina")
"""Splits that DeepChem computes during preparation. They are the same for every seed."""

MOLECULE_SPLITS = {
    "random": "80/10/10 at random for each seed",
    "scaffold": "80/10/10 by scaffold, at random for each seed, and not MoleculeNet's split",
    "kfold": "ten-fold cross-validation, grouped by parent structure",
    "scaffold-kfold": "ten folds of whole scaffolds, except the largest; not MoleculeNet's split",
    "scaffold-fixed": "DeepChem's deterministic scaffold split, as in MoleculeNet",
    "butina": "DeepChem's deterministic split by Butina clusters",
}
"""Descriptions by name. The first is the default for built-in data sets."""
