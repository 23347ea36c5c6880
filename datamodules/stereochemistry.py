"""CIP labels, which describe stereochemistry regardless of how a SMILES is spelled.

A normalized molecule has no stereochemistry of its own, so it carries them as a property.
"""

import json

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdCIPLabeler

from datamodules.graph.packed import Array

LABELS = "RSrsEZ"
"""For stereocenters, pseudoasymmetric centers, and both atoms of a double bond."""
_MAX_CIP_ITERATIONS = 1_250_000
"""About a second. Large symmetric cages can need far more."""
_PROPERTY = "stereo_labels"


def label_atoms(molecule: Chem.Mol) -> bool:
    """Store each atom's `LABELS` on that atom, and return whether there are any.

    Centers in a CXSMILES AND or OR group have no known absolute configuration, and get no label.
    """
    try:
        rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=_MAX_CIP_ITERATIONS)
    except RuntimeError:
        return False
    relative_centers = {
        atom.GetIdx()
        for group in molecule.GetStereoGroups()
        if group.GetGroupType() != Chem.StereoGroupType.STEREO_ABSOLUTE
        for atom in group.GetAtoms()
    }
    labeled_atoms = [
        (atom, atom.GetProp("_CIPCode"))
        for atom in molecule.GetAtoms()
        if atom.HasProp("_CIPCode") and atom.GetIdx() not in relative_centers
    ]
    labeled_atoms += [
        (atom, bond.GetProp("_CIPCode").upper())
        for bond in molecule.GetBonds()
        if bond.HasProp("_CIPCode")
        for atom in (bond.GetBeginAtom(), bond.GetEndAtom())
    ]
    for atom, label in labeled_atoms:
        atom.SetProp(_PROPERTY, _read_property(atom) + label)
    return bool(labeled_atoms)


def transfer_labels(source: Chem.Mol, target: Chem.Mol) -> None:
    """Store the labels of `source` on `target`, which was parsed from its last written SMILES."""
    order = json.loads(source.GetProp("_smilesAtomOutputOrder").replace(",]", "]"))
    if len(order) == target.GetNumAtoms():
        labels = (_read_property(source.GetAtomWithIdx(index)) for index in order)
        target.SetProp(_PROPERTY, ",".join(labels))


def get_atom_flags(molecule: Chem.Mol) -> Array:
    """Return a [atoms, len(LABELS)] mask for a result of `structures.parse_smiles`."""
    flags = np.zeros((molecule.GetNumAtoms(), len(LABELS)), bool)
    for index, labels in enumerate(_read_property(molecule).split(",")):
        if labels:
            flags[index] = [label in labels for label in LABELS]
    return flags


def _read_property(item: Chem.Mol | Chem.Atom) -> str:
    return item.GetProp(_PROPERTY) if item.HasProp(_PROPERTY) else ""
