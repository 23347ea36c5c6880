"""Writing predictions and splits, in the format that the file name's suffix selects."""

import gzip
import io
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.report.formats import escape_formula
from datamodules.common import atomic
from datamodules.common.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_SHEET_ROWS = 1_048_576
_SIGNED_NUMBER = re.compile(r"[+-][\d.,]*([eE][+-]?\d+)?")


def check_destination(path: Path | None, *input_paths: Path | None) -> None:
    """Raise an `InputError` if `path` is the same file as one of `input_paths`."""
    existing_paths = filter(Path.exists, filter(None, input_paths))
    if path and path.exists() and any(map(path.samefile, existing_paths)):
        raise InputError(f"--output would overwrite the input {path}. Choose another name.")


def write_table(table: "DataFrame", path: Path | None) -> None:
    """Write `table` to `path`, or to standard output if that is None.

    The format is CSV, unless the suffix is .tsv, .xlsx, .json or .jsonl. A final .gz compresses it.
    """
    if path is None:
        sys.stdout.write(_format_delimited(table, ","))
        return
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xlsx":
        content = _format_workbook(table)
    elif suffix in (".json", ".jsonl"):
        content = _format_json_lines(table).encode()
    else:
        delimiter = "\t" if suffix == ".tsv" else ","
        content = _format_delimited(table, delimiter).encode(errors="replace")
    atomic.write_through(path, gzip.compress(content) if path.suffix.lower() == ".gz" else content)


def _format_delimited(table: "DataFrame", delimiter: str) -> str:
    def convert_cell(value: Any) -> Any:
        if isinstance(value, str) and not _SIGNED_NUMBER.fullmatch(value):
            return escape_formula(value)
        return _encode_nested_value(value)

    return _map_cells(table, convert_cell).to_csv(sep=delimiter, index=False, lineterminator="\n")


def _format_workbook(table: "DataFrame") -> bytes:
    import pandas as pd
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def convert_cell(value: Any) -> Any:
        value = _encode_nested_value(value)
        return ILLEGAL_CHARACTERS_RE.sub("\ufffd", value) if isinstance(value, str) else value

    if len(table) >= MAX_SHEET_ROWS:
        raise InputError(
            f"The table has {len(table):,} rows, which exceeds the limit of "
            f"{MAX_SHEET_ROWS - 1:,} for .xlsx. Write a .csv file."
        )
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        _map_cells(table, convert_cell).to_excel(writer, sheet_name="Sheet", index=False)
        for row in writer.sheets["Sheet"].iter_rows():
            for cell in row:
                if cell.value == "":
                    cell.value = None  # pandas writes a missing value as an empty string.
                elif isinstance(cell.value, str):
                    cell.data_type = "s"  # Otherwise `=1+1` would be stored as a formula.
    return buffer.getvalue()


def _format_json_lines(table: "DataFrame") -> str:
    # `DataFrame.to_json` rounds to at most 15 decimal places, which loses digits of small
    # probabilities, and it rejects the duplicate column names that a user's file may have.
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    keys: list[str] = []
    for name in table.columns:
        # An object has each key once, so a repeated name gets a suffix that no column has.
        while name in keys or (name != table.columns[len(keys)] and name in table.columns):
            name += "_"
        keys.append(name)
    return "".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows)


def _encode_nested_value(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _map_cells(table: "DataFrame", convert_cell: Callable[[Any], Any]) -> "DataFrame":
    """Apply `convert_cell` to the header and the cells.

    `DataFrame.map` would infer dtypes, and turn integers next to a missing value into floats.
    """
    import pandas as pd

    rows = [list(map(convert_cell, row)) for row in table.astype(object).to_numpy()]
    return pd.DataFrame(rows, columns=list(map(convert_cell, table.columns)), dtype=object)
