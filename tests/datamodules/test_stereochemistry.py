import numpy as np
import pytest
from rdkit import Chem

from bench.core.keys import compute_run_key
from bench.core.run import Run
from datamodules.common.source import LOADED_SOURCE
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from datamodules.stereochemistry import LABELS, get_atom_flags
from datamodules.structures import parse_smiles
from models import MODELS
from tests.support.custom_files import format_molecule_table
from tests.support.spellings import generate_spelling

EXPECTED_LABELS = {
    "N[C@@H](C)C(=O)O": ["C3S"],  # L-alanine
    "N[C@@H](CS)C(=O)O": ["C3R"],  # L-cysteine
    "C[C@@H](O)[C@H](N)C(=O)O": ["C3R", "C3S"],  # L-threonine
    "OC(=O)/C=C/C(=O)O": ["C2E", "C2E"],  # fumaric acid
    "OC(=O)/C=C\\C(=O)O": ["C2Z", "C2Z"],  # maleic acid
    "[H]/N=C(/C)CC": ["C3Z", "N1Z"],
    "C[C@H]1CC[C@@H](O)CC1": ["C3s", "C3s"],
    "C[S@+]([O-])CC": ["S3S"],
    "C[S@](=O)CC": ["S3S"],
    "C[C@H](C)O": [],
    "CC(N)C(=O)O": [],
}
"""Each labeled atom's element, degree and label."""


def describe_labels(smiles):
    molecule = parse_smiles(smiles)
    atoms = list(molecule.GetAtoms())
    return sorted(
        f"{atoms[index].GetSymbol()}{atoms[index].GetDegree()}{LABELS[column]}"
        for index, column in np.argwhere(get_atom_flags(molecule))
    )


@pytest.mark.parametrize(("smiles", "expected"), EXPECTED_LABELS.items())
def test_every_spelling_has_expected_labels(smiles, expected):
    rng, flags = np.random.default_rng(0), get_atom_flags(parse_smiles(smiles))
    assert describe_labels(smiles) == expected
    for _ in range(10):
        spelling = generate_spelling(smiles, rng)
        assert np.array_equal(get_atom_flags(parse_smiles(spelling)), flags), spelling


def test_labels_are_on_their_own_centers():
    molecule = parse_smiles("C[C@@H](O)[C@H](N)C(=O)O")
    alpha, beta = molecule.GetSubstructMatch(Chem.MolFromSmarts("[$(CN)][$(CO);X4]"))
    assert get_atom_flags(molecule)[[alpha, beta], :2].tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(("group", "expected"), [("&1", []), ("o1", []), ("a", ["C3S"])])
def test_only_absolute_stereo_group_is_labeled(group, expected):
    assert describe_labels(f"N[C@@H](C)C(=O)O |{group}:1|") == expected


@pytest.mark.parametrize(("model", "key_count"), [("strong", 3), ("gcn", 1), ("rf", 1)])
def test_stereochemistry_in_file_changes_only_keys_of_its_readers(
    molecule_file, smiles, model, key_count
):
    keys = set()
    for center in ("C", "[C@H]", "[C@@H]"):
        molecules = [f"C{center}(N)O", *smiles[1:]]
        molecule_file.write_text(format_molecule_table(molecules, y=np.arange(len(smiles)) / 3))
        dataset, _ = prepare_file(FileOptions(molecule_file))
        run = Run(dataset, dataset.resolve_split(), MODELS[model])
        keys.add(compute_run_key(run, LOADED_SOURCE))
    assert len(keys) == key_count
