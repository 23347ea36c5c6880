import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bench.predict import export
from bench.predict.export import check_destination, write_table
from datamodules.common.errors import InputError


@pytest.fixture
def table():
    """Like a result of `predict_file`: object columns, with the input's cells as text."""
    rows = [["@SUM(A1)", "-1.5", -2.5, 7, [0.5, 1.0]], ["#N/A", "007", None, None, None]]
    return pd.DataFrame(rows, columns=["=1+1", "y", "predicted_y", "y", "list"], dtype=object)


def test_write_csv_to_stdout_escapes_formulas(table, capsys):
    write_table(table, None)
    assert capsys.readouterr().out.split("\n") == [
        "'=1+1,y,predicted_y,y,list",
        '\'@SUM(A1),-1.5,-2.5,7,"[0.5, 1.0]"',
        "#N/A,007,,,",
        "",
    ]


def test_write_gzipped_tsv(table, tmp_path):
    write_table(table, path := tmp_path / "out.tsv.gz")
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    assert lines[1].split("\t") == ["'@SUM(A1)", "-1.5", "-2.5", "7", "[0.5, 1.0]"]


def test_write_workbook_stores_text_as_text(table, tmp_path):
    table.iloc[1, 1] = "007\x1b"
    write_table(table, path := tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert list(sheet.values) == [
        ("=1+1", "y", "predicted_y", "y", "list"),
        ("@SUM(A1)", "-1.5", -2.5, 7, "[0.5, 1.0]"),
        ("#N/A", "007\ufffd", None, None, None),
    ]
    assert [sheet[name].data_type for name in ("A1", "A3", "B2", "C2")] == ["s", "s", "s", "n"]


def test_write_workbook_rejects_too_many_rows(table, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MAX_SHEET_ROWS", 2)
    with pytest.raises(InputError, match="2 rows, which exceeds the limit of 1"):
        write_table(table, tmp_path / "out.xlsx")


def test_write_json_lines_with_small_values_and_duplicate_columns(tmp_path):
    table = pd.DataFrame([["a", "a", 1.234567e-12], ["b", "b", np.nan]], columns=["id", "id", "p"])
    write_table(table, path := tmp_path / "out.jsonl")
    records = list(map(json.loads, path.read_text().splitlines()))
    assert records == [
        {"id": "a", "id_": "a", "p": 1.234567e-12},
        {"id": "b", "id_": "b", "p": None},
    ]


def test_check_destination_rejects_input_path(molecule_file, tmp_path):
    (link := tmp_path / "link.csv").symlink_to(molecule_file)
    with pytest.raises(InputError, match="overwrite the input"):
        check_destination(link, None, molecule_file)


def test_json_lines_keep_columns_with_repeated_names(tmp_path):
    write_table(pd.DataFrame([[1, 2, 3]], columns=["a", "a", "a_"]), path := tmp_path / "t.jsonl")
    assert path.read_text() == '{"a": 1, "a__": 2, "a_": 3}\n'
