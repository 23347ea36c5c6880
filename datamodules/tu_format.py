"""Parsing of the TU format, in which a data set is a text file `<name>_<table>.txt` per table."""

import re

import numpy as np

from datamodules.common.errors import InputError
from datamodules.graph.packed import MAX_MAGNITUDE, Array

LABEL_TABLES = ("node_labels", "edge_labels")
TABLE_NAMES = (
    *("A", "graph_indicator", "graph_labels", "graph_attributes", "node_attributes"),
    *("edge_attributes", *LABEL_TABLES),
)
_INTEGER_WITH_DECIMAL_COMMA = re.compile(r"-?\d+,0+")
_INTEGER_OR_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?")


def get_table_name(file_name: str) -> str | None:
    """Return the one of `TABLE_NAMES` that `file_name` contains, or None for any other file."""
    names = (name for name in TABLE_NAMES if file_name.lower().endswith(f"_{name}.txt".lower()))
    return next(names, None)


def parse_tables(texts: dict[str, str]) -> dict[str, Array]:
    """Parse `texts`, the contents by file name, skipping empty and unknown files.

    Returns:
        A [lines, columns] array by table name: float32 for attributes, and otherwise int64.
    """
    tables = {}
    for file_name, text in texts.items():
        if (name := get_table_name(file_name)) and (lines := _split_data_lines(text)):
            tables[name] = _parse_table(file_name, lines, is_float=name.endswith("attributes"))
    return tables


def split_label_columns(tables: dict[str, Array]) -> dict[str, Array]:
    """Return the columns of `LABEL_TABLES`, named `node_labels`, `node_labels_2` and so on."""
    return {
        f"{name}_{number}" if number > 1 else name: column
        for name in LABEL_TABLES
        if name in tables
        for number, column in enumerate(tables[name].T, 1)
    }


def _split_data_lines(text: str) -> list[str]:
    """Return the lines without trailing delimiters, skipping blank lines and comments."""
    lines = (line.rstrip(",; \t") for line in text.splitlines())
    # The space distinguishes a comment from a spreadsheet error such as #VALUE!.
    return [line for line in lines if line and not line.startswith("# ")]


def _parse_table(file_name: str, lines: list[str], is_float: bool) -> Array:
    """Accept commas, semicolons or whitespace as delimiters, and decimal commas with semicolons."""
    if (
        is_float
        and all(map(_INTEGER_OR_DECIMAL_COMMA.fullmatch, lines))
        and any("," in line for line in lines)
    ):
        raise InputError(
            f"{file_name}: its commas could separate decimals or columns. Use a decimal point, "
            "or put a space after each comma between columns."
        )
    delimiter = next((candidate for candidate in ";," if candidate in lines[0]), None)
    if delimiter == "," and all(map(_INTEGER_WITH_DECIMAL_COMMA.fullmatch, lines)):
        delimiter = ";"
    if delimiter == ";":
        lines = [line.replace(",", ".") for line in lines]
    try:
        table = np.loadtxt(lines, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    except ValueError as error:
        raise InputError(f"{file_name} must contain numbers and no header: {error}") from None
    if not (abs(table) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"{file_name} contains NaN, or a number whose magnitude exceeds {MAX_MAGNITUDE:g}."
        )
    if is_float:
        return table.astype(np.float32)
    if (table % 1).any():
        raise InputError(f"{file_name} must contain integers, not {table[table % 1 > 0][0]}.")
    return table.astype(np.int64)
