import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import Descriptors

from datamodules import descriptors
from datamodules.common.errors import InputError
from datamodules.custom.loading import load_file
from datamodules.descriptors import (
    DESCRIPTOR_NAMES,
    attach_descriptors,
    compute_descriptors,
    prepare_descriptors,
)
from datamodules.structures import parse_smiles
from tests.support.custom_files import TARGET_VALUES, format_molecule_table
from tests.support.samples import load_sample
from tests.support.spellings import generate_spelling


def test_compute_descriptors_matches_rdkit():
    smiles = "CC(=O)Nc1ccc(O)cc1"
    expected = Descriptors.CalcMolDescriptors(Chem.MolFromSmiles(smiles))
    actual = compute_descriptors(parse_smiles(smiles))
    assert actual == pytest.approx([expected[name] for name in DESCRIPTOR_NAMES], rel=1e-6)
    assert len(set(DESCRIPTOR_NAMES)) == 201, "Saved models depend on the list."


@pytest.mark.parametrize(
    "smiles", ["N.N.Cl[Pt]Cl", "N->[Pt](<-N)(Cl)Cl", "[H+]", "*", "[U]", "C~C"]
)
def test_compute_descriptors_of_unusual_molecule_has_no_infinity(smiles):
    values = compute_descriptors(parse_smiles(smiles))
    assert not np.isinf(values).any() and np.isfinite(values).mean() > 0.8


def test_descriptors_are_independent_of_spelling():
    rng, smiles = np.random.default_rng(0), "N[C@@H](Cc1c[nH]cn1)C(=O)O"
    spellings = [smiles, *(generate_spelling(smiles, rng) for _ in range(10))]
    values = np.array([compute_descriptors(parse_smiles(text)) for text in spellings])
    assert (values == values[0]).all()


def test_attach_descriptors_follows_rows_of_file(smiles, tmp_path, monkeypatch):
    monkeypatch.setattr(descriptors, "CHUNK_SIZE", 16)
    cells = ["C(C", *(f"{text} compound {index}" for index, text in enumerate(smiles))]
    (path := tmp_path / "named.csv").write_text(format_molecule_table(cells, y=TARGET_VALUES))
    data = load_file(path)
    assert "descriptors" not in data.graphs.extras
    attach_descriptors(data)
    weights = data.graphs.extras["descriptors"][:, DESCRIPTOR_NAMES.index("MolWt")]
    expected = [Descriptors.MolWt(Chem.MolFromSmiles(text)) for text in smiles]
    assert weights.tolist() == pytest.approx(expected)


def test_cached_descriptors_need_no_rdkit(monkeypatch):
    attach_descriptors(load_sample("esol"))
    monkeypatch.setattr(descriptors, "find_spec", lambda name: None)
    attach_descriptors(data := load_sample("esol"))
    assert data.graphs.extras["descriptors"].shape == (20, len(DESCRIPTOR_NAMES))
    with pytest.raises(InputError, match="bench prepare --descriptors"):
        prepare_descriptors(["CCCCCCCBr"])


def test_damaged_cache_file_is_rebuilt():
    content = (path := prepare_descriptors(["CCO", "CCN"])).read_bytes()
    path.write_bytes(content[:100])
    with np.load(prepare_descriptors(["CCO", "CCN"])) as arrays:
        assert arrays["descriptors"].shape == (2, len(DESCRIPTOR_NAMES))
