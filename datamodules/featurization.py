"""Molecule featurization with RDKit and DeepChem. Training does not import this module."""

import io
import logging
import warnings
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors, rdPartialCharges
from rdkit.Chem.Scaffolds import MurckoScaffold

from datamodules.graph.packed import Array, PackedGraphs, compute_offsets, pack_graphs
from datamodules.stereochemistry import get_atom_flags
from datamodules.structures import find_parent
from datamodules.task import Channel

# DeepChem logs each optional framework that is not installed, and uses a deprecated wandb API.
logging.getLogger("deepchem").setLevel(logging.ERROR)
with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
    from deepchem.feat.graph_features import atom_features, bond_features

ELEMENT_COUNT = 119
MAX_DISTANCE = 7
BOND_FEATURE_COUNT = 6
BOND_ORDERS = {1.0: 0, 1.5: 1, 2.0: 2, 3.0: 3}
CHANNELS = (
    Channel("atom-pair", ELEMENT_COUNT**2),
    Channel("bond-order", len(BOND_ORDERS) + 1),
    Channel("aromaticity", 2),
    Channel("conjugation", 2),
    Channel("ring", 2),
)
# Atoms or bonds with equal invariants have equal DeepChem features and equal `CHANNELS` categories.
ATOM_INVARIANTS = (
    Chem.Atom.GetAtomicNum,
    Chem.Atom.GetDegree,
    Chem.Atom.GetNumImplicitHs,
    Chem.Atom.GetFormalCharge,
    Chem.Atom.GetNumRadicalElectrons,
    Chem.Atom.GetHybridization,
    Chem.Atom.GetIsAromatic,
    Chem.Atom.GetTotalNumHs,
)
BOND_INVARIANTS = (
    Chem.Bond.GetBondType,
    Chem.Bond.GetIsAromatic,
    Chem.Bond.GetIsConjugated,
    Chem.Bond.IsInRing,
)
_MORGAN_GENERATOR = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)


@dataclass
class _MoleculeGraph:
    """A molecule with its atoms and bonds, fetched once: each RDKit call takes a microsecond."""

    molecule: Chem.Mol
    atoms: list[Chem.Atom]
    bond_columns: tuple[list[int], list[int], list[int]]
    """The begin atom, end atom and type index of each bond."""

    @cached_property
    def smiles(self) -> str:
        return Chem.MolToSmiles(self.molecule)

    @cached_property
    def parent(self) -> Chem.Mol:
        return find_parent(self.molecule, self.smiles)

    @property
    def parent_smiles(self) -> str:
        return self.smiles if self.parent is self.molecule else Chem.MolToSmiles(self.parent)


class _TypeVocabulary:
    """Assigns type indices to atoms or bonds by their `invariants`, featurizing each type once."""

    def __init__(
        self, invariants: Sequence[Callable[[Any], Any]], featurize: Callable[[Any], Any]
    ) -> None:
        self.invariants, self.featurize = invariants, featurize
        self.index_by_key: dict[tuple[Any, ...], int] = {}
        self.features: list[ArrayLike] = []

    def encode_types(self, items: list[Any]) -> list[int]:
        """Return the type index of each of `items`, adding new types to the vocabulary."""
        keys = list(zip(*(map(invariant, items) for invariant in self.invariants), strict=True))
        try:
            return list(map(self.index_by_key.__getitem__, keys))
        except KeyError:
            for key, item in zip(keys, items, strict=True):
                if key not in self.index_by_key:
                    self.index_by_key[key] = len(self.features)
                    self.features.append(self.featurize(item))
            return self.encode_types(items)


def _compute_morgan_fingerprint(graph: _MoleculeGraph) -> Array:
    """Return the 1024-bit Morgan fingerprint of radius 2, as [1, 128] bytes."""
    return np.packbits(_MORGAN_GENERATOR.GetFingerprintAsNumPy(graph.molecule))[None]


def _compute_pair_types(graph: _MoleculeGraph) -> Array:
    """Return the [atoms²] row of each atom pair in the table of `_build_pair_table`.

    The row is 2 (MAX_DISTANCE + 1) b + 2 d + r, where b is the bond's type index plus 1, or 0
    without a bond; d is the distance, or 0 beyond MAX_DISTANCE; and r is 1 for a common ring.
    """
    distance = Chem.GetDistanceMatrix(graph.molecule)
    types = np.where(distance > MAX_DISTANCE, 0, 2 * distance).astype(np.int16)
    for ring in map(np.array, graph.molecule.GetRingInfo().AtomRings()):
        types[ring[:, None], ring] |= 1
    np.fill_diagonal(types, 0)
    for i, j, bond_type in zip(*graph.bond_columns, strict=True):
        types[i, j] = types[j, i] = types[i, j] + (bond_type + 1) * 2 * (MAX_DISTANCE + 1)
    return types.ravel()


def _compute_atom_properties(graph: _MoleculeGraph) -> Array:
    """Return [atoms, 9] descriptors.

    Columns 0 to 2 are the contributions to Crippen's log P, molar refractivity and TPSA. Column 3
    is the Gasteiger charge. Columns 4 to 8 flag a ring of at most 4, of 5, 6, 7, or more atoms.
    """
    molecule, atoms = graph.molecule, graph.atoms
    rdPartialCharges.ComputeGasteigerCharges(molecule)
    properties = np.zeros((len(atoms), 9), np.float32)
    properties[:, :4].T[:] = (
        *zip(*rdMolDescriptors._CalcCrippenContribs(molecule), strict=True),
        rdMolDescriptors._CalcTPSAContribs(molecule),
        list(map(Chem.Atom.GetDoubleProp, atoms, repeat("_GasteigerCharge"))),
    )
    for ring in molecule.GetRingInfo().AtomRings():
        properties[:, min(max(len(ring), 4), 8)].put(ring, 1)
    return properties


EXTRAS: dict[str, Callable[[_MoleculeGraph], Array | str]] = {
    "fingerprints": _compute_morgan_fingerprint,
    "pair_type": _compute_pair_types,
    "atom_properties": _compute_atom_properties,
    "atom_stereo": lambda graph: get_atom_flags(graph.molecule),
    "scaffold": lambda graph: MurckoScaffold.MurckoScaffoldSmiles(mol=graph.parent),
    "molecule": lambda graph: graph.smiles,
    "parent": lambda graph: graph.parent_smiles,
}
"""Optional arrays that only some models or splits read. They dominate the featurization time.

The last three are [graphs] group indices. The scaffold is that of the parent structure.
"""


def pack_molecules(
    molecules: Iterable[Chem.Mol], y: Array, notes: dict[str, int], extras: Collection[str] = EXTRAS
) -> PackedGraphs:
    """Pack `molecules` with DeepChem's 75 atom features and 6 bond features.

    Args:
        molecules: at least one result of `structures.parse_smiles`. It is iterated once, and no
            molecule is retained.
        y: the labels; see `PackedGraphs.y`.
        notes: see `PackedGraphs.notes`.
        extras: the keys of `EXTRAS` to compute. The extra `element_by_type`, the atomic number of
            each node type, is always included.
    """
    atom_vocabulary = _TypeVocabulary(ATOM_INVARIANTS, atom_features)
    bond_vocabulary = _TypeVocabulary(BOND_INVARIANTS, _featurize_bond)
    atom_counts, bond_counts = [], []
    node_type, all_bond_columns = array("i"), [array("i") for _ in range(3)]
    extra_values: dict[str, list[Any]] = {name: [] for name in EXTRAS if name in extras}
    for molecule in molecules:
        # This is several times as fast as `GetAtoms` and `GetBonds`.
        atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
        bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
        bond_columns = (
            list(map(Chem.Bond.GetBeginAtomIdx, bonds)),
            list(map(Chem.Bond.GetEndAtomIdx, bonds)),
            bond_vocabulary.encode_types(bonds),
        )
        atom_counts.append(len(atoms))
        bond_counts.append(len(bonds))
        node_type.extend(atom_vocabulary.encode_types(atoms))
        for column, column_values in zip(all_bond_columns, bond_columns, strict=True):
            column.extend(column_values)
        graph = _MoleculeGraph(molecule, atoms, bond_columns)
        for name, values in extra_values.items():
            values.append(EXTRAS[name](graph))

    atom_ptr = compute_offsets(atom_counts)
    i, j = np.array(all_bond_columns[:2]) + np.repeat(atom_ptr[:-1], bond_counts)
    bond_type = np.array(all_bond_columns[2], np.intc)
    bond_table = np.array(bond_vocabulary.features, np.int16).reshape(-1, BOND_FEATURE_COUNT + 4)
    bond_attr, bond_categories = np.split(bond_table, [BOND_FEATURE_COUNT], axis=1)
    element_by_type = np.array([key[0] for key in atom_vocabulary.index_by_key], np.int16)
    low, high = np.sort(element_by_type[np.array(node_type)][np.stack([i, j])], axis=0)
    categories = np.column_stack([low * ELEMENT_COUNT + high, bond_categories[bond_type]])

    arrays = {name: _concatenate_or_encode(values) for name, values in extra_values.items()}
    del extra_values
    arrays["element_by_type"] = element_by_type
    if "pair_type" in arrays:
        arrays["pair_ptr"] = compute_offsets(np.square(atom_counts))
        arrays["pair_table"] = _build_pair_table(bond_attr)
    if "atom_properties" in arrays:
        arrays["atom_ptr"] = atom_ptr
        # Gasteiger's method has no parameters for most metals, and then gives NaN or huge values.
        charges = arrays["atom_properties"][:, 3]
        charges[~(abs(charges) < 4)] = 0
    if "molecule" in arrays:
        distinct_count = arrays["molecule"].max() + 1
        notes = notes | {
            "repeated molecules or stereoisomers kept": len(atom_counts) - distinct_count
        }
    return pack_graphs(
        atom_counts,
        np.hstack([[i, j], [j, i]]),
        np.array(atom_vocabulary.features, np.float32),
        y,
        node_type=np.array(node_type),
        channels=CHANNELS,
        categories=np.tile(categories, (2, 1)),
        edge_attr=np.tile(bond_attr[bond_type], (2, 1)),
        extras=arrays,
        notes=notes,
    )


def _concatenate_or_encode(values: list[Any]) -> Array:
    """Concatenate arrays, or replace each string with its index among the distinct strings."""
    if isinstance(values[0], str):
        return np.unique(np.array(values, object), return_inverse=True)[1]
    return np.concatenate(values)


def _featurize_bond(bond: Chem.Bond) -> list[int]:
    """Return DeepChem's 6 bond features, then the bond's categories in `CHANNELS[1:]`."""
    is_dative = bond.GetBondType() == Chem.BondType.DATIVE
    order = BOND_ORDERS.get(0 if is_dative else bond.GetBondTypeAsDouble(), len(BOND_ORDERS))
    flags = [bond.GetIsAromatic(), bond.GetIsConjugated(), bond.IsInRing()]
    return [*bond_features(bond), order, *flags]


def _build_pair_table(bond_attr: Array) -> Array:
    """Return Weave's [pair types, 14] pair features from the [bond types, 6] bond features."""
    distances = np.eye(MAX_DISTANCE + 1)[:, 1:]
    pair_types = product([np.zeros(BOND_FEATURE_COUNT), *bond_attr], distances, (0, 1))
    return np.array([[*bond, ring, *distance] for bond, distance, ring in pair_types], np.float32)
