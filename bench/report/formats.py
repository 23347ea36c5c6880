"""`Table`, and its conversion to Markdown and CSV.

Each format escapes its special characters, since labels can come from users' files.
"""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

QUICK_TITLE = "QUICK RUN, not for citing"
"""The label of every table, figure and page that shows quick runs."""


class Bold(str):
    """The text of a bold cell."""


@dataclass
class Table:
    name: str
    """Its file name, without a suffix."""
    title: str
    header: list[str]
    """A line break separates a column's name from its unit."""
    rows: list[list[str]]
    data: list[dict[str, Any]]
    """The rows of the CSV file, with unrounded values."""
    notes: list[str] = field(default_factory=list)
    """Short lines that explain markers or warn. Every format shows them under the table."""
    wrap_cells: bool = False
    """Whether a wide table only wraps its text. Otherwise it is also split into panels."""
    is_grid: bool = False
    """Whether it has a row per model and a column per data set, so that it can be transposed."""
    caption: str = ""
    """A sentence that says what a cell is. In LaTeX, it follows the title."""
    detail_notes: list[str] = field(default_factory=list)
    """Explanations that follow the notes in files, and that the terminal omits."""
    has_math: bool = False
    """See `Study.has_math`."""


def to_markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    body = "\n".join(f"| {' | '.join(map(format_markdown, row))} |" for row in rows)
    notes = filter(None, [table.caption, *table.notes, *table.detail_notes])
    paragraphs = [f"## {format_markdown(table.title)}", body, *map(format_markdown, notes)]
    return "\n\n".join(paragraphs) + "\n"


def format_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text).replace("\n", "<br>")
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def to_csv(rows: Iterable[dict[str, Any]]) -> str:
    """The columns are all keys of `rows`, in order of first occurrence."""
    rows, buffer = list(rows), io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(escape_formula, names))
    writer.writerows([escape_formula(row.get(name)) for name in names] for row in rows)
    return buffer.getvalue()


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
