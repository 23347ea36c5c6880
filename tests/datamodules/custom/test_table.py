import gzip
import io

import numpy as np
import openpyxl
import pytest

from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.table import Table


@pytest.fixture
def rows(smiles):
    body = [[str(k + 1), text, f"café {k}", f"{k / 8 - 2}"] for k, text in enumerate(smiles)]
    return [["id", "smiles", "note", "y"], *body]


def format_csv(rows, delimiter=",", newline="\n"):
    return "".join(delimiter.join(row) + newline for row in rows)


def use_decimal_commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


def format_workbook(rows, has_cover_sheet=False):
    book = openpyxl.Workbook()
    if has_cover_sheet:
        book.active.append(["Read me first"])
    sheet = book.create_sheet("Data") if has_cover_sheet else book.active
    body = [[int(row_id), smiles, note, float(y)] for row_id, smiles, note, y in rows[1:]]
    for row in [["Solubility"], [], rows[0], *body]:
        sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FORMATTERS = {
    "semicolons and decimal commas": lambda rows: format_csv(use_decimal_commas(rows), ";"),
    "semicolons and commas in every row": lambda rows: format_csv(
        use_decimal_commas(rows), ";"
    ).replace("note", "a, b"),
    "semicolons and commas in the title and every row": lambda rows: (
        "Solubility, 2024\n" + format_csv(use_decimal_commas(rows), ";").replace("note", "a, b")
    ),
    "semicolons in every note": lambda rows: format_csv(rows).replace("café", "a;b;c;d;e"),
    "quoted decimal commas": lambda rows: format_csv(
        [f'"{cell}"' for cell in row] for row in use_decimal_commas(rows)
    ),
    "tabs": lambda rows: format_csv(rows, "\t"),
    "byte-order mark": lambda rows: format_csv(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: format_csv(rows, "\t", "\r\n").encode("utf-16"),
    "windows-1252": lambda rows: format_csv(rows).encode("cp1252"),
    "crlf": lambda rows: format_csv(rows, newline="\r\n"),
    "cr": lambda rows: format_csv(rows, newline="\r"),
    "uppercase header": lambda rows: format_csv([[name.upper() for name in rows[0]], *rows[1:]]),
    "padding": lambda rows: format_csv([f" {cell}\xa0 " for cell in row] for row in rows),
    "blank rows": lambda rows: format_csv([[], *rows[:5], [], [""] * 4, *rows[5:], []]),
    "title": lambda rows: "Solubility, measured in 2024\n\n" + format_csv(rows),
    "padded title": lambda rows: format_csv([["SMILES", "", "", ""], *rows]),
    "delimiter hint": lambda rows: "sep=;\n" + format_csv(rows, ";"),
    "index column": lambda rows: format_csv([str(k or ""), *row] for k, row in enumerate(rows)),
    "empty columns": lambda rows: format_csv(["", *row, "", ""] for row in rows),
    "minus signs": lambda rows: format_csv(rows).replace(",-", ",−"),
    "dashes": lambda rows: format_csv(rows).replace(",-", ",–"),
    "fullwidth digits": lambda rows: format_csv(rows).replace(".5", "．５"),
    "gzip": lambda rows: gzip.compress(format_csv(rows).encode()),
    "xlsx": format_workbook,
    "xlsx with a cover sheet": lambda rows: format_workbook(rows, has_cover_sheet=True),
}


@pytest.mark.parametrize("variant", FORMATTERS)
def test_dataset_is_invariant_to_file_format(load_content, rows, variant):
    expected, _ = load_content(format_csv(rows))
    actual, _ = load_content(FORMATTERS[variant](rows))
    assert np.array_equal(actual.packed.y[:, 0], np.arange(40) / 8 - 2)
    assert actual.dataset.options["content"] == expected.dataset.options["content"]
    assert actual.dataset.name == expected.dataset.name


@pytest.mark.parametrize("variant", ["windows-1252", "utf-16", "byte-order mark", "xlsx"])
def test_table_preserves_non_ascii_text(tmp_path, rows, variant):
    (path := tmp_path / "data").write_bytes(FORMATTERS[variant](rows))
    assert Table(path, ["smiles"]).get_column("note").cells[:2] == ("café 0", "café 1")


def test_table_with_single_column_keeps_blank_line_as_empty_cell(tmp_path):
    (path := tmp_path / "list.csv").write_text("\nsmiles\nCCO\n\nCCN\n\n")
    assert tuple(Table(path, ["smiles"]).get_column("smiles").cells) == ("CCO", "", "CCN")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"smiles,y\n", "no rows below its header"),
        (b"smiles,y\nCCO,1,5\nCCN,2,5\n", "line 2 has 3 cells.*decimal comma"),
        (b'smiles,y\nCCO,1\n"CCN,2\nCCC,3\n', "line 3.*quotation marks"),
        (b'smiles,y\nCCO,"1,234"\nCCN,12\n', "line 2 has '1,234'.*decimals or thousands"),
        (b"smiles,y,y\nCCO,1,2\nCCN,2,3\n", "several columns"),
        (b"smiles,smiles,y\nCCO,CCO,2\n", "2 columns 'smiles'"),
        (b"CCO,1\nCCN,2\nCCC,3\n", "no header"),
        (b"name,y\nethanol,1\n", "no column of SMILES.*'name', 'y'"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "not text"),
        (b"PK\x03\x04 a truncated archive", r"not supported.*\.xlsx.*\.smi"),
        (gzip.compress(b"smiles,y\n" * 99)[:-12], "Cannot read"),
    ],
)
def test_invalid_file_is_rejected_with_cause(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


def test_size_limit_applies_before_and_after_decompression(load_content, rows, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    text = format_csv(rows * 50)
    compressed_contents = [gzip.compress(text.encode()), format_workbook(rows)]
    assert max(map(len, compressed_contents)) < 10_000
    for content in (text, *compressed_contents):
        with pytest.raises(InputError, match="bytes, which exceeds the limit of 10,000"):
            load_content(content)


def test_corrupted_file_raises_only_input_error(load_content, rows):
    rng, original, outcomes = np.random.default_rng(0), format_csv(rows).encode(), set()
    for _ in range(60):
        content = bytearray(original)
        for index in rng.integers(rng.choice([30, len(original)]), size=3):
            content[index] = rng.choice(list(b',;"\n\r\t \xff\0.-(e'))
        try:
            outcomes.add(type(load_content(bytes(content))[0]).__name__)
        except InputError:
            outcomes.add("InputError")
    assert outcomes == {"CustomMolecules", "InputError"}


def test_delimiter_below_title_is_detected_without_expected_header(tmp_path):
    (path := tmp_path / "data.csv").write_text("Title, 2024\nkey;a, b\n" + "k;1,5\n" * 5)
    assert [column.name for column in Table(path).columns] == ["key", "a, b"]


@pytest.mark.parametrize(
    ("middle", "expected_note", "last_line"),
    [('C,"a,b"', "a,b", 205), ('C, "a"', "a", 205), ("C", "", 205), ('C,"a\nb"', "a\nb", 206)],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_table_keeps_line_numbers(tmp_path, middle, expected_note, last_line, newline):
    text = "Title\nsmiles,note\n" + "C,x\n" * 200 + f"\n{middle}\nN,z\n"
    (path := tmp_path / "data.csv").write_text(text, newline=newline)
    table = Table(path, ["smiles"]).select_rows([0, 200, 201])
    assert list(table.line_numbers) == [3, 204, last_line]
    assert list(table.get_column("note").cells) == ["x", expected_note, "z"]


def test_unclosed_quotation_mark_in_last_column_is_rejected(tmp_path):
    (path := tmp_path / "data.csv").write_text("smiles,note\n" + "C,x\n" * 200 + 'C,"x\nN,z\n')
    with pytest.raises(InputError, match=r"line 202.*quotation marks"):
        Table(path)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.ods", b"PK\x03\x04"),
        ("a.xlsx", b"PK\x03\x04"),
        ("a.parquet", b"PAR1\0"),
        ("a.sdf", b"x"),
    ],
)
def test_unsupported_format_lists_supported_formats(load_content, file_name, content):
    with pytest.raises(InputError, match=r"CSV.*\.xlsx.*\.smi.*edge lists.*TU graphs.*RNAs"):
        load_content(content, file_name)
