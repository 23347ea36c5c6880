"""Parsing of delimited UTF-8 text as blocks of rows, with each row's line number."""

import csv
import io
import re
import string
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from datamodules.common.errors import InputError
from datamodules.graph.packed import Array

DELIMITERS = "\t;|,"
"""In order of precedence. The comma is last, since it also occurs in numbers and in text."""
SAMPLE_ROW_COUNT = 100
"""The number of rows that are inspected to detect the delimiter, the header or a column's type."""
_BLOCK_BYTES = 1 << 22
_NUMERIC_CELL = re.compile(rf"(^|[{DELIMITERS}])[-+]?\d*\.?\d+([{DELIMITERS}]|$)")

Row = tuple[int, list[str]]
"""A line number, counted from 1, and the cells of the row that starts on that line."""


class Block(NamedTuple):
    """Consecutive rows of a table, without whitespace around the cells."""

    line_numbers: Array
    columns: list[pa.Array]


class IrregularRowsError(Exception):
    """The text has rows that only `parse_rows` can parse, or locate in an error message."""


def detect_delimiter(content: bytes, is_header: Callable[[list[str]], bool]) -> str | None:
    """Return the delimiter that yields a header and splits the most rows, if there is one.

    `csv.Sniffer` selects the comma in a semicolon-delimited file with decimal commas and a comma in
    its header, and fails on a single column.
    """

    def rank_delimiter(delimiter: str) -> tuple[bool, float]:
        parsed = (cells for _, cells in parse_rows(content, delimiter, "", strict=False))
        rows = list(islice(filter(any, parsed), SAMPLE_ROW_COUNT))
        split_rows = [cells for cells in rows if len(cells) > 1]
        if 3 * len(split_rows) <= len(rows):
            return False, 0
        # If the first split row has no number, it is a header, and the rows above it are a title.
        has_number = _NUMERIC_CELL.search(delimiter.join(split_rows[0]))
        title_row_count = 0 if has_number else rows.index(split_rows[0])
        return any(map(is_header, split_rows)), len(split_rows) / (len(rows) - title_row_count)

    ranks = {delimiter: rank_delimiter(delimiter) for delimiter in DELIMITERS}
    best = max(ranks, key=ranks.__getitem__)
    return best if any(ranks[best]) else None


def parse_rows(
    content: bytes, delimiter: str, file_name: str, strict: bool = True
) -> Iterator[Row]:
    """A CSV syntax error raises `InputError` if `strict`, and otherwise ends the iteration."""
    file = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for cells in reader:
            yield line_number, list(map(str.strip, cells))
            line_number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{file_name}, line {line_number}: {error}. Check its quotation marks."
            ) from None


def parse_blocks(content: bytes, delimiter: str, first_line: int, width: int) -> Iterator[Block]:
    """Parse the rows from `first_line` on with PyArrow, which does not report line numbers.

    Raises:
        IrregularRowsError: unless each line is blank or one row of `width` cells.
    """
    has_quotes = b'"' in content
    if has_quotes and f'{delimiter} "'.encode() in content:
        raise IrregularRowsError
    spaces = set(string.whitespace) - {delimiter, "\r", "\n"}
    has_padding = not content.isascii() or any(space.encode() in content for space in spaces)
    names, line_number = list(map(str, range(width))), first_line
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=first_line - 1,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        ):
            columns = map(pc.utf8_trim_whitespace, batch.columns) if has_padding else batch.columns
            yield Block(np.arange(len(batch)) + line_number, list(columns))
            line_number += len(batch)
    except pa.ArrowInvalid:
        raise IrregularRowsError from None
    if has_quotes and line_number - 1 != _count_lines(content):
        raise IrregularRowsError


def _count_lines(content: bytes) -> int:
    break_count = content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
    return break_count + (not content.endswith((b"\n", b"\r")))
