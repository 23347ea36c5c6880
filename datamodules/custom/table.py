"""Delimited text files and .xlsx workbooks as tables of strings, with each row's line number."""

import copy
import re
import warnings
from array import array as typed_array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datamodules.common.errors import InputError
from datamodules.custom import delimited, limits, workbook
from datamodules.custom.delimited import SAMPLE_ROW_COUNT, Block, Row
from datamodules.custom.files import check_text_suffix, convert_to_utf8, read_file

_CELLS_PER_BLOCK = 500_000
_MAX_LISTED_COLUMNS = 30
_MAX_TEXT_LENGTH = 60
_ZIP_MAGIC = b"PK\x03\x04"


class _ArrowCells(Sequence[str]):
    """Strings that stay in an Arrow array until Python code accesses them."""

    def __init__(self, array: pa.ChunkedArray) -> None:
        self.array = array

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        return tuple(self.array.to_pylist())

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self._texts[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Sequence[str]
    """The text of each row, without surrounding whitespace."""
    table: "Table"

    @property
    def array(self) -> pa.ChunkedArray:
        """`cells` as an Arrow array, for vectorized operations."""
        if isinstance(self.cells, _ArrowCells):
            return self.cells.array
        return pa.chunked_array([pa.array(self.cells, pa.string())])

    def sample_cells(self, count: int = SAMPLE_ROW_COUNT) -> list[str]:
        """Return at most `count` evenly spaced cells."""
        row_count = len(self.cells)
        rows = np.linspace(0, row_count - 1, min(count, row_count)).round().astype(int)
        array = self.array
        return [array[row].as_py() for row in rows.tolist()]

    def describe_cell(self, row: int) -> str:
        """Return a clause for an error message, as in `line 4 has '>10'`."""
        return f"line {self.table.line_numbers[row]} has {truncate_text(self.cells[row])!r}"

    def __str__(self) -> str:
        return f"{self.table.path.name}: column {self.name!r}"


class Table:
    """The rows below a file's header, without blank rows and without empty unnamed columns.

    Args:
        path: a delimited text file or an .xlsx workbook, optionally gzipped.
        expected_headers: column names that distinguish the header from title rows above it.
        max_rows: the row count at which reading stops with an error.
        row_unit: what the rows are, for that error.
    """

    def __init__(
        self,
        path: Path,
        expected_headers: Collection[str] = (),
        max_rows: int | None = None,
        row_unit: str = "rows",
    ) -> None:
        self.path, self.delimiter, self.sheet_name = path, "", ""
        self._expected_headers = set(map(normalize_header, expected_headers))
        self._max_rows, self._row_unit = max_rows, row_unit
        content = read_file(path)
        if content.startswith(_ZIP_MAGIC):
            self.sheet_name, rows = workbook.open_sheet(
                content, path.name, self._has_expected_header
            )
        else:
            check_text_suffix(path)
            content = convert_to_utf8(content, path.name)
            content, self.delimiter = self._prepare_text(content)
            rows = delimited.parse_rows(content, self.delimiter, path.name)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about cell formats.
            self._read_rows(content, rows)

    def __len__(self) -> int:
        return len(self.line_numbers)

    def select_rows(self, indices: Iterable[int]) -> Self:
        """Return a table of the rows at `indices`, which keep their line numbers."""
        rows, table = np.fromiter(indices, np.int64), copy.copy(self)
        table.line_numbers = typed_array("q", np.asarray(self.line_numbers)[rows].tobytes())
        table.columns = [
            Column(column.name, _ArrowCells(column.array.take(rows)), table)
            for column in self.columns
        ]
        return table

    def release_columns(self) -> None:
        """Drop all columns, and return the memory of the unreferenced ones to the system."""
        self.columns: list[Column] = []
        pa.default_memory_pool().release_unused()

    def find_column(self, *names: str) -> Column | None:
        """Return the column for the first of `names` that matches under `normalize_header`."""
        for name in names:
            key = normalize_header(name)
            matches = [column for column in self.columns if normalize_header(column.name) == key]
            matches = [column for column in matches if column.name == name] or matches
            if len(matches) > 1:
                raise InputError(
                    f"{self.path.name} has {len(matches)} columns {name!r}. Rename one."
                )
            if matches:
                return matches[0]
        return None

    def get_column(self, name: str) -> Column:
        """Like `find_column`, but raise an `InputError` if there is no such column."""
        if column := self.find_column(name):
            return column
        closest = get_close_matches(name, [column.name for column in self.columns], n=1)
        hint = f" Did you mean {closest[0]!r}?" if closest else ""
        raise InputError(f"{self.path.name} has no column {name!r}.{hint} {self.describe_header()}")

    def describe_header(self) -> str:
        return f"The header, line {self.header_line}, has: {format_column_names(self.columns)}."

    def _prepare_text(self, content: bytes) -> tuple[bytes, str]:
        """Return the text to parse, and its delimiter. A single column gets a tab."""
        return content, delimited.detect_delimiter(content, self._has_expected_header) or "\t"

    def _read_rows(self, content: bytes, rows: Iterator[Row]) -> None:
        """Locate the header in `rows`, and set `header_line`, `line_numbers` and `columns`."""
        first_rows = list(islice(rows, SAMPLE_ROW_COUNT))
        if not any(any(cells) for _, cells in first_rows):
            raise InputError(
                f"{self.path.name} is empty, or starts with {SAMPLE_ROW_COUNT} blank rows."
            )
        (self.header_line, header), first_rows = self._split_header(first_rows)
        try:
            if not (self.delimiter and first_rows):
                raise delimited.IrregularRowsError
            blocks = delimited.parse_blocks(content, self.delimiter, first_rows[0][0], len(header))
            self._set_columns(header, blocks)
            return
        except delimited.IrregularRowsError:
            pass
        self._set_columns(header, self._pad_rows(chain(first_rows, rows), len(header)))

    def _has_expected_header(self, cells: list[str]) -> bool:
        return not self._expected_headers.isdisjoint(map(normalize_header, cells))

    def _split_header(self, first_rows: list[Row]) -> tuple[Row, list[Row]]:
        """Return the header among `first_rows`, the start of the file, and the rows below it."""
        rows = [cells for _, cells in first_rows]
        cell_counts = {index: sum(map(bool, row)) for index, row in enumerate(rows) if any(row)}
        # A title has fewer nonempty cells than most rows. Leading empty cells are counted, up to
        # the number of nonempty ones, since a header may start with unnamed index columns.
        modal_count = Counter(reversed(cell_counts.values())).most_common(1)[0][0]
        full_rows = [
            index
            for index, count in cell_counts.items()
            if count + min(list(map(bool, rows[index])).index(True), count) >= modal_count
        ]
        matching_rows = [index for index in cell_counts if self._has_expected_header(rows[index])]
        full_matching_rows = [index for index in matching_rows if index in full_rows]
        header_index = (full_matching_rows or matching_rows or full_rows)[0]
        return first_rows[header_index], first_rows[header_index + 1 :]

    def _check_row_count(self, row_count: int) -> None:
        if self._max_rows:
            unit = f"or more {self._row_unit}"
            limits.check_limit(row_count, self._max_rows, unit, self.path.name)

    def _pad_rows(self, rows: Iterable[Row], width: int) -> Iterator[Block]:
        """Pad each row to `width` cells, and reject a row with more."""
        for batch in batched(rows, max(_CELLS_PER_BLOCK // width, 1)):
            for line_number, cells in batch:
                if any(cells[width:]):
                    raise InputError(
                        f"{self.path.name}, line {line_number} has {len(cells)} cells, but line "
                        f"{self.header_line} has {width}. Name every column, and put quotation "
                        "marks around a cell that contains the delimiter or a decimal comma."
                    )
                cells[width:] = [""] * (width - len(cells))
            line_numbers, padded_rows = zip(*batch, strict=True)
            columns = [pa.array(cells, pa.string()) for cells in zip(*padded_rows, strict=True)]
            yield Block(np.array(line_numbers), columns)

    def _set_columns(self, header: list[str], blocks: Iterable[Block]) -> None:
        """Concatenate `blocks` without blank rows, checking the limit after each."""
        line_numbers = typed_array("q")
        chunks_by_column: list[list[pa.Array]] = [[] for _ in header]
        for block in blocks:
            arrays = block.columns
            is_kept = np.zeros(len(block.line_numbers), bool)
            for array in arrays:
                is_kept |= pc.binary_length(array).to_numpy() > 0
                if is_kept.all():
                    break
            else:
                arrays = [array.filter(is_kept) for array in arrays]
            line_numbers.frombytes(block.line_numbers[is_kept].tobytes())
            self._check_row_count(len(line_numbers))
            for chunks, array in zip(chunks_by_column, arrays, strict=True):
                chunks.append(array)
        if not line_numbers:
            raise InputError(
                f"{self.path.name} has no rows below its header, line {self.header_line}."
            )
        arrays = [pa.chunked_array(chunks) for chunks in chunks_by_column]
        if len(header) == 1:
            # In a single-column table, a blank line is an empty cell.
            all_lines = range(line_numbers[0], line_numbers[-1] + 1)
            self._check_row_count(len(all_lines))
            indices = pc.index_in(pa.array(all_lines), pa.array(line_numbers))
            line_numbers, arrays = (
                typed_array("q", all_lines),
                [arrays[0].take(indices).fill_null("")],
            )
        self.line_numbers: MutableSequence[int] = line_numbers
        self.columns = [
            Column(name, _ArrowCells(array), self)
            for name, array in zip(header, arrays, strict=True)
            if name or pc.max(pc.binary_length(array)).as_py()
        ]


@lru_cache(maxsize=1 << 16)
def normalize_header(name: str) -> str:
    """Casefold `name`, and replace each run of whitespace, `_` and `-` with one space."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: _MAX_TEXT_LENGTH - 3]}..."


def format_column_names(columns: Sequence[Column]) -> str:
    names = ", ".join(repr(truncate_text(column.name)) for column in columns[:_MAX_LISTED_COLUMNS])
    omitted_count = len(columns) - _MAX_LISTED_COLUMNS
    return f"{names} and {omitted_count} more" if omitted_count > 0 else names
