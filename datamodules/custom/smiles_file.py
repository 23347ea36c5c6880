"""SMILES files: a molecule on each line, then its name or other fields, with an optional header."""

import gzip
import io
import re
import zlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from datamodules import structures
from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.files import decode_text, read_file
from datamodules.custom.table import Column, Table, normalize_header

SMILES_SUFFIXES = (".smi", ".smiles", ".cxsmiles", ".ism", ".can")
_FIELD = re.compile(r"\S+(?: +\|[^|]*\|)?")
"""A word, with its CXSMILES extension if it has one. The extension may contain spaces."""
_HEADER = re.compile(r'[#\s"]*(\w*smiles|smi\b)|[^#].*smiles\b', re.IGNORECASE)
"""Matches a line that names a SMILES column. A comment qualifies only by its first word."""
_CXSMILES_LINE = re.compile(r"^[^\s,;|]+ +\|[^\s|][^|\n]*\|\s*$", re.MULTILINE)
_SAMPLE_BYTES = 1 << 16


class SmilesTable(Table):
    """A SMILES file as a table. Without a header, its columns are `smiles` and `name`.

    Fields are separated by tabs, or else by spaces. Lines that start with `#` are comments.

    Args:
        text: the content of the file at `path`.
    """

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.delimiter, self.sheet_name = path, "\t", ""
        self.header_line, header = 0, ["smiles", "name"]
        self.line_numbers, rows = [], list[list[str]]()
        may_have_header = not _starts_with_molecules(text[:_SAMPLE_BYTES])
        for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
            is_candidate = may_have_header or line.startswith("#")
            if not rows and not self.header_line and is_candidate and _HEADER.match(line):
                names = line.strip().lstrip("# ").split("\t" if "\t" in line else None)
                self.header_line, header = line_number, [name.strip() for name in names]
            elif line.strip() and not line.startswith("#"):
                self.line_numbers.append(line_number)
                rows.append(_split_line(line, len(header)))
        if not rows:
            raise InputError(f"{path.name} has no molecules.")
        self.columns = [
            Column(name, cells, self)
            for name, cells in zip(header, zip(*rows, strict=True), strict=True)
            if self.header_line or name == "smiles" or any(cells)
        ]

    def describe_header(self) -> str:
        if self.header_line:
            return super().describe_header()
        return "It has no header. Add a first line with column names, such as 'smiles name y'."


def read_molecule_table(path: Path, headers: list[str], max_rows: int | None = None) -> Table:
    """Read a SMILES file, or any other table with `headers` as its expected column names.

    Raises:
        InputError: if the file has more than `max_rows` molecules.
    """
    if not _is_smiles_file(path, headers):
        return Table(path, headers, max_rows, "molecules")
    content = read_file(path)
    if max_rows:  # The first line may be a header.
        limits.check_limit(content.count(b"\n") - 1, max_rows, "or more molecules", path.name)
    return SmilesTable(path, decode_text(content, path.name))


def split_smiles_field(text: str) -> tuple[str, str]:
    """Return the first field of `text`, with its CXSMILES extension, and the remaining text."""
    match = _FIELD.search(text)
    return (match[0], text[match.end() :].strip()) if match else ("", "")


def has_smiles_suffix(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(SMILES_SUFFIXES)


def _is_smiles_file(path: Path, headers: Collection[str]) -> bool:
    """Decide by the suffix and the start of the file. `Table` reports an unreadable file."""
    if not path.is_file():  # A pipe can be read only once.
        return False
    name = path.name.lower()
    try:
        with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
            sample = file.read(_SAMPLE_BYTES).decode("utf-8-sig", "replace")
    except (OSError, EOFError, zlib.error):
        return False
    first_line = sample.lstrip().partition("\n")[0]
    if _HEADER.match(first_line) and not _starts_with_molecules(sample):
        if re.search("[,;|]", first_line):
            return False
        is_single_name = normalize_header(first_line) in map(normalize_header, headers)
        if not is_single_name and _is_space_separated(sample):
            return True
    # `Table` would take the bars and commas of a single column of CXSMILES for delimiters.
    return has_smiles_suffix(path) or bool(_CXSMILES_LINE.search(sample))


def _starts_with_molecules(sample: str) -> bool:
    """Return whether the first two lines, apart from comments, each start with a valid SMILES."""
    lines = (line for line in sample.splitlines() if line.strip() and not line.startswith("#"))
    results = (
        structures.parse_smiles(line.split()[0], max_atoms=limits.MAX_ATOMS)
        for line in islice(lines, 2)
    )
    return not any(isinstance(result, str) for result in results)


def _is_space_separated(sample: str) -> bool:
    """Return whether most lines have a space-separated field for each word of the first line."""
    header, *rows = filter(None, map(str.split, sample.splitlines()))
    match_count = sum(len(row) >= len(header) and not re.search("[,;]", row[0]) for row in rows)
    return "\t" not in sample and len(header) > 1 and match_count > len(rows) / 2


def _split_line(line: str, field_count: int) -> list[str]:
    """Return `field_count` fields, the last of which has the remainder of `line`."""
    if "\t" in line:
        fields = [field.strip() for field in line.split("\t", field_count - 1)]
        return fields + [""] * (field_count - len(fields))
    fields = []
    for _ in range(field_count - 1):
        field, line = split_smiles_field(line)
        fields.append(field)
    return [*fields, line.strip()]
