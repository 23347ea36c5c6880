import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rdkit import Chem

from datamodules.featurization import pack_molecules
from datamodules.structures import find_parent, parse_smiles
from tests.support.samples import SMILES, read_sample_arrays
from tests.support.spellings import generate_spelling

BRACKET_SMILES = ("Oc1ccc[nH]1", "O=[N+]([O-])c1ccccc1", "C[NH3+].[Cl-]", "[13CH3]O", "C[SiH3]")


def pack_smiles(smiles, parse=parse_smiles):
    return pack_molecules(map(parse, smiles), np.zeros((len(smiles), 1)), {})


@pytest.mark.parametrize("seed", range(5))
def test_random_spellings_give_identical_arrays(seed):
    smiles, rng = (*SMILES, *BRACKET_SMILES, "N[C@@H](C)C(=O)O"), np.random.default_rng(seed)
    spellings = tuple(generate_spelling(text, rng) for text in smiles)
    assert pack_smiles(spellings).checksum == pack_smiles(smiles).checksum
    actual, expected = (read_sample_arrays("esol", smiles=texts) for texts in (spellings, smiles))
    assert_array_equal(actual.node_table[actual.node_type], expected.node_table[expected.node_type])


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("[CH3][CH2][OH]", "CCO"),
        ("[H]OC([H])([H])C", "CCO"),
        ("[CH3:3][CH2:1][OH:2]", "CCO"),
        ("C[C@H](N)O |&1:1|", "CC(N)O"),
        ("[H]/N=C(/C)CC", "CCC(C)=N"),
        ("[H]N1C=CC=C1", "c1cc[nH]c1"),
        ("CN(=O)=O", "C[N+](=O)[O-]"),
        ("C[S+](C)[O-]", "CS(C)=O"),
        ("[H][N+]([H])([H])C", "C[NH3+]"),
        ("[*:1]C", "*C"),
    ],
)
def test_spelling_has_unnormalized_features_of_plain_smiles(spelling, plain):
    assert pack_smiles([spelling]).checksum == pack_smiles([plain], Chem.MolFromSmiles).checksum


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("C[C@H](N)O", "CC(N)O"),
        ("[2H]C([2H])([2H])[13CH2]O", "CCO"),
        ("CC[NH3+].[Cl-]", "CCN"),
        ("CCN.Cc1ccc(cc1)S(=O)(=O)O", "CCN"),
        ("CCN.CCN.OC(=O)/C=C/C(=O)O.O", "CCN"),
        ("CC(=O)O[Na]", "CC(=O)O"),
        ("CC(=O)[O-].[Cu+2].CC(=O)[O-]", "CC(=O)O"),
        ("[NH3+]CC(=O)[O-]", "NCC(=O)O"),
        ("C[N+](C)(C)C.[O-]S(=O)(=O)O", "C[N+](C)(C)C"),
        ("[BH4-]->[Fe]", "[BH4-]->[Fe]"),
        ("O.CN(=O)=O", "C[N+](=O)[O-]"),
    ],
)
def test_find_parent(smiles, expected):
    molecule = parse_smiles(smiles)
    assert Chem.MolToSmiles(find_parent(molecule, Chem.MolToSmiles(molecule))) == expected


@pytest.mark.parametrize(
    "spellings", [("CN=[N+]=[N-]", "C[N-][N+]#N"), ("CC=[N+]=[N-]", "C[CH-][N+]#N")]
)
def test_azide_and_diazo_resonance_forms_are_unified(spellings):
    first, second = (Chem.MolToSmiles(parse_smiles(smiles)) for smiles in spellings)
    assert first == second == Chem.CanonSmiles(spellings[0])
