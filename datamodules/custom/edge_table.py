"""Edge lists: tables that may have comments, spaces as the delimiter, and no header."""

import re
from collections.abc import Sequence
from pathlib import Path

from datamodules.common.errors import InputError
from datamodules.custom import delimited
from datamodules.custom.delimited import Row
from datamodules.custom.table import Column, Table, normalize_header

SOURCE_HEADERS = ("source", "src", "from")
TARGET_HEADERS = ("target", "dst", "to")
_ENDPOINT_HEADER = re.compile(
    r"[#%]*(?:(?P<source>source|src|from|u)|(?P<target>target|dst|dest|destination|to|v))"
    r"( ?node)?( ?id)?"
)
_COMMENT = re.compile(rb"^[#%]+( [^\r\n]*)?(?=\r|$)", re.MULTILINE)
"""A space must follow the marker, since a node id or a column name may start with it too."""
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")


class EdgeTable(Table):
    """An edge list. Without a header, its columns are named `column 1`, `column 2` and so on.

    Args:
        id_candidates: the columns that may contain the node ids, which distinguish an edge from a
            header.
    """

    def __init__(self, path: Path, id_candidates: Sequence[Column]) -> None:
        self._id_candidates, self.has_header = id_candidates, True
        super().__init__(path, [*SOURCE_HEADERS, *TARGET_HEADERS])
        first_row = [column.array[0].as_py() for column in self.columns]
        if not self.has_header and self.delimiter == "," and first_row == ["0", "1"]:
            sources = [(len(cell), cell) for cell in self.columns[0].sample_cells()]
            # A list that is sorted by source does start with this edge.
            if sources != sorted(sources):
                raise InputError(
                    f"{path.name}: line {self.header_line}, '0,1', could be an edge or the default "
                    "header of pandas. Start the file with the header 'source,target'."
                )

    def find_named_endpoints(self) -> list[Column] | None:
        """Return the source and target columns, if the header names them."""
        for source_name, target_name in zip(SOURCE_HEADERS, TARGET_HEADERS, strict=True):
            source, target = self.find_column(source_name), self.find_column(target_name)
            if source and target:
                return [source, target]
        sources, targets = (
            [column for column in self.columns if _get_endpoint_role(column.name) == role]
            for role in ("source", "target")
        )
        if len(sources) == len(targets) == 1:
            return sources + targets
        # These are the coordinates of a sparse matrix. Without `col`, `row` is an index column.
        row, col = self.find_column("row", "rows"), self.find_column("col", "cols", "column")
        return [row, col] if row and col else None

    def describe_header(self) -> str:
        return super().describe_header() if self.has_header else "It has no header."

    def _prepare_text(self, content: bytes) -> tuple[bytes, str]:
        if b"#" in content or b"%" in content:
            content = _COMMENT.sub(b"", content)
        if b" {'" in content:
            raise InputError(
                f"{self.path.name} has attributes as Python dictionaries. Write them as columns: "
                "in NetworkX, with `to_pandas_edgelist(graph).to_csv(path)`."
            )
        if delimiter := delimited.detect_delimiter(content, self._has_expected_header):
            return content, delimiter
        content = re.sub(rb"  +", b" ", content.replace(b"\t", b" "))
        for padded, line_break in ((b"\n ", b"\n"), (b" \n", b"\n"), (b" \r", b"\r")):
            content = content.replace(padded, line_break)
        return content.strip(b" "), " "

    def _split_header(self, first_rows: list[Row]) -> tuple[Row, list[Row]]:
        """Search for the header only above the first edge."""
        edge_indices = (index for index, (_, row) in enumerate(first_rows) if self._is_edge(row))
        if (edge_index := next(edge_indices, None)) is None:
            return super()._split_header(first_rows)
        line_number, edge = first_rows[edge_index]
        candidates = [
            (len(cells) == len(edge), self._has_expected_header(cells), index)
            for index, (_, cells) in enumerate(first_rows[:edge_index])
            if sum(map(bool, cells)) > 1 and not cells[0].startswith("%")
            if len(cells) == len(edge) or self._has_expected_header(cells)
        ]
        if candidates:
            *_, header_index = max(candidates)
            return first_rows[header_index], first_rows[header_index + 1 :]
        self.has_header = False
        names = [f"column {number}" for number in range(1, len(edge) + 1)]
        return (line_number, names), first_rows[edge_index:]

    def _is_edge(self, cells: list[str]) -> bool:
        if len(cells) < 2 or {"source", "target"} <= set(map(_get_endpoint_role, cells)):
            return False
        if all(map(_NUMBER.fullmatch, cells)):
            return True
        return cells[:3] != ["", "0", "1"] and any(
            sum(column.array.index(cell).as_py() >= 0 for cell in cells if cell)
            > self._has_expected_header(cells)
            for column in self._id_candidates
        )


def _get_endpoint_role(name: str) -> str | None:
    """Return `source` or `target` if the column `name` denotes one."""
    match = _ENDPOINT_HEADER.fullmatch(normalize_header(name))
    return match and ("source" if match["source"] else "target")
