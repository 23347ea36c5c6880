"""Normalized molecules and their parent structures. Training does not import this module."""

import re
import sys
from itertools import pairwise

from rdkit import Chem, RDLogger
from rdkit.Chem.MolStandardize import rdMolStandardize

from datamodules import stereochemistry

RDLogger.DisableLog("rdApp.*")

MAX_DEGREE = 10

_MAX_CHARACTERS_PER_ATOM = 25
"""Enough for atom maps and explicit hydrogens. Longer SMILES are rejected without parsing."""
_PARSER_PARAMETERS = Chem.SmilesParserParams()
_PARSER_PARAMETERS.strictCXSMILES = False
_HIGH_DEGREE_ATOM = Chem.MolFromSmarts(f"[D{{{MAX_DEGREE + 1}-}}]")
_CHARGE_SEPARATED_OXIDE = Chem.MolFromSmarts("[P,S,Se;+,+2]-[OX1-]")
_TRIPLE_BONDED_AZIDE = Chem.MolFromSmarts("[C,N;-]-[NX2+]#[NX1]")
_CARBON = Chem.MolFromSmarts("[#6]")
_ISOTOPE_ION_OR_METAL = re.compile(r"\.|\[(?!nH\])")
"""Matches the canonical SMILES of every molecule that differs from its parent."""
_STEREO_SYNTAX = re.compile(r"[@/\\|]")
_ISOTOPE = re.compile(r"\[\d")
_METAL_DISCONNECTOR = rdMolStandardize.MetalDisconnector()
_UNCHARGER = rdMolStandardize.Uncharger(force=True)
# RDKit's `FragmentRemover` lacks most of these, and its `LargestFragmentChooser` alone would make
# toluenesulfonic acid the parent of a small amine's tosylate.
_ACIDS = """
    OC=O CC(=O)O OC(=O)C(F)(F)F CC(O)C(=O)O OC(=O)O OC(=O)C(=O)O OC(=O)CC(=O)O OC(=O)CCC(=O)O
    OC(=O)C=CC(=O)O OC(=O)CC(O)C(=O)O OC(=O)C(O)C(O)C(=O)O OC(=O)CC(O)(CC(=O)O)C(=O)O
    OCC(O)C(O)C(O)C(O)C(=O)O OC(=O)c1ccccc1 OC(=O)c1ccccc1O OC(=O)c1ccc2ccccc2c1O
    OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O Oc1c(cc(cc1N(=O)=O)N(=O)=O)N(=O)=O
    CS(=O)(=O)O CCS(=O)(=O)O OCCS(=O)(=O)O COS(=O)(=O)O OS(=O)(=O)C(F)(F)F OS(=O)(=O)c1ccccc1
    Cc1ccc(cc1)S(=O)(=O)O OS(=O)(=O)c1ccc2ccccc2c1 CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2
"""
_BASES = """
    CCN(CC)CC NCCO OCCNCCO OCCN(CCO)CCO NC(CO)(CO)CO C[N+](C)(C)CCO CNCC(O)C(O)C(O)C(O)CO
    C1CCC(CC1)NC1CCCCC1 CCCC[N+](CCCC)(CCCC)CCCC
"""
_SOLVENTS = "CO CCO CC(C)O CC(C)=O CS(C)=O CN(C)C=O CC#N ClCCl CCOC(C)=O C1CCOC1 C1COCCO1"
_COUNTER_IONS_AND_SOLVENTS = frozenset(map(Chem.CanonSmiles, (_ACIDS + _BASES + _SOLVENTS).split()))


def parse_smiles(smiles: str, max_atoms: int = sys.maxsize) -> Chem.Mol | str:
    """Return the normalized molecule, or the reason why `smiles` is rejected.

    The result is the molecule that RDKit parses from the canonical SMILES without stereochemistry
    and atom maps. All spellings therefore have the same atom order, and only atoms that require
    brackets have them. That matters because a bracket atom's implicit valence, which is one of
    DeepChem's features, is 0. The stereochemistry remains available from
    `stereochemistry.get_atom_flags`.
    """
    if not (smiles := smiles.strip()):
        return "empty SMILES"
    size_reason = f"with more than {max_atoms:,} atoms"
    if len(smiles.partition(" ")[0]) > _MAX_CHARACTERS_PER_ATOM * max_atoms:
        return size_reason
    molecule = Chem.MolFromSmiles(smiles, _PARSER_PARAMETERS)
    if molecule is not None:
        if molecule.GetNumAtoms() > max_atoms:
            return size_reason
        _normalize_groups(molecule, has_atom_maps=":" in smiles)
        has_labels = bool(_STEREO_SYNTAX.search(smiles)) and stereochemistry.label_atoms(molecule)
        source = _remove_stereochemistry(molecule)
        if (canonical_smiles := Chem.MolToSmiles(source)) != smiles:
            molecule = Chem.MolFromSmiles(canonical_smiles)
        if has_labels and molecule is not None:
            stereochemistry.transfer_labels(source, molecule)
    if molecule is None:
        return "rejected by RDKit"
    if molecule.HasSubstructMatch(_HIGH_DEGREE_ATOM):
        return f"with an atom of more than {MAX_DEGREE} bonds"
    return molecule


def find_parent(molecule: Chem.Mol, smiles: str) -> Chem.Mol:
    """Return the neutral main component of a normalized `molecule`, without isotopes.

    Args:
        smiles: the canonical SMILES of `molecule`.

    Returns:
        `molecule` itself if it is its own parent.
    """
    if not _ISOTOPE_ION_OR_METAL.search(smiles):
        return molecule
    try:
        neutral_smiles = _write_neutral_smiles(molecule, has_isotopes=bool(_ISOTOPE.search(smiles)))
    except Chem.MolSanitizeException:  # Some metal complexes have no valid disconnected form.
        neutral_smiles = smiles
    if neutral_smiles == smiles and "." not in smiles:
        return molecule
    fragments = map(parse_smiles, set(neutral_smiles.split(".")))
    valid_fragments = (fragment for fragment in fragments if not isinstance(fragment, str))
    return max(valid_fragments, key=_rank_fragment, default=molecule)


def _normalize_groups(molecule: Chem.Mol, has_atom_maps: bool) -> None:
    """Remove atom maps in place, and select one form of each group that has several spellings."""
    if has_atom_maps:
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(0)
    # ChEMBL writes a sulfoxide as [S+][O-], and PubChem as S=O. RDKit unifies only nitro groups.
    while match := molecule.GetSubstructMatch(_CHARGE_SEPARATED_OXIDE):
        center, oxygen = map(molecule.GetAtomWithIdx, match)
        center.SetFormalCharge(center.GetFormalCharge() - 1)
        oxygen.SetFormalCharge(0)
        molecule.GetBondBetweenAtoms(*match).SetBondType(Chem.BondType.DOUBLE)
        molecule.UpdatePropertyCache(strict=False)
    # Azides and diazo groups have two resonance forms. This selects X=[N+]=[N-].
    while match := molecule.GetSubstructMatch(_TRIPLE_BONDED_AZIDE):
        molecule.GetAtomWithIdx(match[0]).SetFormalCharge(0)
        molecule.GetAtomWithIdx(match[2]).SetFormalCharge(-1)
        for atom_indices in pairwise(match):
            molecule.GetBondBetweenAtoms(*atom_indices).SetBondType(Chem.BondType.DOUBLE)
        molecule.UpdatePropertyCache(strict=False)


def _remove_stereochemistry(molecule: Chem.Mol) -> Chem.Mol:
    """Return `molecule`, which is modified in place, or a copy with fewer hydrogen atoms."""
    Chem.RemoveStereochemistry(molecule)
    if molecule.GetNumAtoms() > molecule.GetNumHeavyAtoms():
        # The parser keeps a hydrogen atom that defines the stereochemistry of a double bond.
        return Chem.RemoveHs(molecule, sanitize=False)
    return molecule


def _write_neutral_smiles(molecule: Chem.Mol, has_isotopes: bool) -> str:
    """Return the SMILES of `molecule` without isotopes, bonds to metals and removable charges."""
    molecule = Chem.Mol(molecule)
    if has_isotopes:
        molecule = Chem.RemoveHs(rdMolStandardize.IsotopeParent(molecule, skipStandardize=True))
    _METAL_DISCONNECTOR.DisconnectInPlace(molecule)
    _UNCHARGER.unchargeInPlace(molecule)
    return Chem.MolToSmiles(molecule)


def _rank_fragment(fragment: Chem.Mol) -> tuple[bool, bool, int, str]:
    """Prefer an organic fragment, then one that is no counter-ion or solvent, then the largest."""
    smiles = Chem.MolToSmiles(fragment)
    is_organic = fragment.HasSubstructMatch(_CARBON)
    return is_organic, smiles not in _COUNTER_IONS_AND_SOLVENTS, fragment.GetNumAtoms(), smiles
