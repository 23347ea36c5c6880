import gzip

import pytest

from datamodules.common.errors import InputError
from datamodules.custom.smiles_file import read_molecule_table
from tests.support.custom_files import TARGET_VALUES, format_molecule_table

CXSMILES = "C[C@H](N)O |&1:1,$;a b;;$|"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CCO\nCCN\n", {"smiles": ["CCO", "CCN"]}),
        ("CCO ethyl alcohol\r\nCCN\r\n", {"smiles": ["CCO", "CCN"], "name": ["ethyl alcohol", ""]}),
        ("# A comment\nC(C\tx\n\nCC\tCO\n", {"smiles": ["C(C", "CC"], "name": ["x", "CO"]}),
        ("CCO from_smiles_1\n", {"smiles": ["CCO"], "name": ["from_smiles_1"]}),
        ("CCO a_smiles\nCCN b\n", {"smiles": ["CCO", "CCN"], "name": ["a_smiles", "b"]}),
        ("NO SMILES\n1 CCO\n", {"NO": ["1"], "SMILES": ["CCO"]}),
        ("smiles zinc_id\nCCO  ZINC1\n", {"smiles": ["CCO"], "zinc_id": ["ZINC1"]}),
        ("#SMILES id\nCCO 1\n", {"SMILES": ["CCO"], "id": ["1"]}),
        ("id\tSMILES\tlog P\n\tCCO\t1\n", {"id": [""], "SMILES": ["CCO"], "log P": ["1"]}),
        ("smiles,y\nCCO,1\n", {"smiles": ["CCO"], "y": ["1"]}),
        (f"{CXSMILES} Z1\n", {"smiles": [CXSMILES], "name": ["Z1"]}),
    ],
)
@pytest.mark.parametrize("file_name", ["data.smi", "data.CXSMILES.gz"])
def test_read_smiles_file(text, expected, file_name, tmp_path):
    content = gzip.compress(text.encode()) if file_name.endswith(".gz") else text.encode()
    (path := tmp_path / file_name).write_bytes(content)
    table = read_molecule_table(path, ["smiles"])
    assert {column.name: list(column.cells) for column in table.columns} == expected


@pytest.mark.parametrize("header", ["smiles\n", ""])
def test_single_column_of_cxsmiles_is_not_split(header, tmp_path):
    (path := tmp_path / "data.txt").write_text(header + f"{CXSMILES}\n" * 3)
    (column,) = read_molecule_table(path, ["smiles"]).columns
    assert list(column.cells) == [CXSMILES] * 3


@pytest.mark.parametrize("text", ["Canonical SMILES\nCCO ethanol\n", "Parent SMILES\nCCO\n"])
def test_single_header_with_space_is_not_split(text, tmp_path):
    (path := tmp_path / "data.txt").write_text(text)
    (column,) = read_molecule_table(path, ["canonical smiles"]).columns
    assert [column.name, *column.cells] == text.splitlines()


@pytest.mark.parametrize("file_name", ["data.smi", "data.txt"])
def test_smiles_file_gives_arrays_of_csv(load_content, smiles, file_name):
    content = format_molecule_table(smiles, y=TARGET_VALUES)
    actual, _ = load_content(content.replace(",", " "), file_name)
    assert actual.dataset.options == load_content(content)[0].dataset.options


def test_training_requires_header(load_content, smiles):
    content = "".join(f"{text} {index}\n" for index, text in enumerate(smiles))
    with pytest.raises(InputError, match="has no header"):
        load_content(content, "data.smi")
