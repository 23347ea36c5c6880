import numpy as np
import pytest

from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.molecules import MoleculeReader
from datamodules.custom.options import FileOptions
from datamodules.graph.source_rows import get_source_rows
from models import MODELS
from tests.support.custom_files import TARGET_VALUES, format_molecule_table


def test_read_drops_invalid_smiles_and_keeps_bondless_molecules(load_content, smiles):
    invalid, bondless = ["[]", "C(C", "", "C C", "CCO°", "C" * 1001], ["C", "[Hg+2]", "[I-].[K+]"]
    content = format_molecule_table(invalid + bondless + smiles, y=TARGET_VALUES)
    data, messages = load_content(content)
    assert "Dropped 2 row(s), rejected by RDKit: line 2 '[]'; line 3 'C(C'." in messages
    assert "Dropped 1 row(s), empty SMILES: line 4 ''." in messages
    assert "non-ASCII character in the SMILES: line 5 'C C'; line 6 'CCO°'." in messages
    assert "more than 1,000 atoms: line 7" in messages
    assert get_source_rows(data.packed)[1] == bondless + smiles
    assert np.allclose(data.packed.y[:, 0], np.array(TARGET_VALUES[6:49], float))


def test_smiles_column_is_detected_by_content(load_content, smiles):
    content = format_molecule_table(smiles, name=["aspirin"], y=TARGET_VALUES)
    assert "SMILES: 'structure'" in load_content(content.replace("smiles", "structure"))[1]


def test_dataset_identity_depends_only_on_used_columns(load_content, smiles):
    def get_identity(**columns):
        data, _ = load_content(format_molecule_table(smiles, **columns))
        return data.dataset.get_identity(data.split)

    assert get_identity(y=TARGET_VALUES) == get_identity(note=["text"], y=TARGET_VALUES)
    assert get_identity(y=TARGET_VALUES) != get_identity(y=["9.5", *TARGET_VALUES[1:]])


def test_atom_pair_limit_excludes_only_weave(load_content, smiles, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ATOM_PAIRS", 100)
    tags = load_content(format_molecule_table(smiles, y=TARGET_VALUES))[0].info.tags
    assert MODELS["strong"].applies_to(tags)
    assert not MODELS["weave"].applies_to(tags)


@pytest.mark.parametrize(("file_name", "delimiter"), [("data.csv", ","), ("data.smi", " ")])
def test_read_rejects_too_many_molecules(load_content, smiles, monkeypatch, file_name, delimiter):
    monkeypatch.setattr(limits, "MAX_MOLECULES", 39)
    content = format_molecule_table(smiles, y=TARGET_VALUES).replace(",", delimiter) + "\n"
    with pytest.raises(InputError, match="40 or more molecules, which exceeds the limit of 39"):
        load_content(content, file_name)


@pytest.mark.parametrize("suffix", [" ethanol", " α-form 2", " |$;;R 1$|", " |$;;$| ZINC01"])
def test_text_after_smiles_is_ignored(load_content, smiles, suffix):
    expected, _ = load_content(format_molecule_table(smiles, y=TARGET_VALUES))
    named = [smiles[0] + suffix, *(f"{text} compound" for text in smiles[1:])]
    actual, _ = load_content(format_molecule_table(named, y=TARGET_VALUES))
    assert actual.dataset.options == expected.dataset.options


def test_rows_of_units_are_dropped_before_parsing_targets(load_content, smiles):
    content = format_molecule_table(smiles, y=TARGET_VALUES, split=["train"] * 3 + ["test"])
    expected, _ = load_content(content)
    content = content.replace("\n", "\nSTRING,FLOAT,STRING\n,uM,\n", 1)
    actual, messages = load_content(content, "export.csv")
    assert actual.dataset.options == expected.dataset.options
    assert list(get_source_rows(actual.packed)[0]) == list(range(2, 42))
    assert "line 2 'STRING'" in messages and "line 3 ''" in messages


def test_read_rejects_file_without_valid_molecule(load_content):
    with pytest.raises(InputError, match=r"no usable molecule.*rejected by RDKit: line 2"):
        load_content("smiles,y\nC(C,1\nC)C,2\n")


def test_rows_with_declared_missing_code_are_dropped(load_content, smiles):
    content = format_molecule_table(smiles, y=["ND", *TARGET_VALUES])
    data, _ = load_content(content, missing=("ND",))
    assert get_source_rows(data.packed)[1] == smiles[1:]


def test_text_after_space_is_dropped_in_column_without_names(load_content, smiles):
    invalid_smiles = ["NO STRUCTURE", "NO DATA", "I do not know", "CCN HCl"]
    data, messages = load_content(format_molecule_table(invalid_smiles + smiles, y=TARGET_VALUES))
    assert get_source_rows(data.packed)[1] == smiles
    assert "Dropped 4 row(s), with a space" in messages


@pytest.mark.parametrize(
    ("file_name", "cells", "expected_rows"),
    [
        ("data.csv", ["CCO ethanol", "CCN"], [0, 1]),
        ("data.csv", ["NO DATA", "CCN"], [1]),
        ("data.csv", ["CCN HCl", "CCN", "CCO"], [1, 2]),
        ("data.smi", ["CCO ethanol", "CCN", "CCC"], [0, 1, 2]),
    ],
)
def test_prediction_accepts_names_only_on_evidence(tmp_path, file_name, cells, expected_rows):
    (path := tmp_path / file_name).write_text("\n".join(["smiles", *cells]))
    (load_chunk,) = MoleculeReader().read_prediction_input(FileOptions(path), {}, []).chunk_loaders
    assert load_chunk().rows == expected_rows


@pytest.mark.parametrize(
    "masks", [{"train_mask": [1, 1, 0], "test_mask": [0, 0, 1]}, {"is_test": [0, 0, 1]}]
)
def test_masks_are_not_targets(load_content, smiles, masks):
    content = format_molecule_table(smiles, y=[0, 1], **masks)
    with pytest.raises(InputError, match=r"split with masks.*--split kfold"):
        load_content(content)
    assert "Target: 'y' (binary" in load_content(content, split="random")[1]
    content = format_molecule_table(smiles, y=[0, 1], split=["train", "val", "test"], **masks)
    assert "Target: 'y' (binary" in load_content(content)[1]
