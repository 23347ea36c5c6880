"""Fitting a table to a width, for the terminal, LaTeX and HTML."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, starmap

from bench.report.formats import Bold, Table

MAX_WORD_LENGTH = 24
"""A longer word can break after this many characters."""
MIN_LABEL_WIDTH, MIN_TEXT_WIDTH = 9.0, 5.5
"""In em. The first column and the other columns wrap their text to at least these widths."""

_SCORE = re.compile(r"(?P<score>[\d.]+(?: ± [\d.]+)?\S*) \((?P<details>\d[^()]*)\)(?P<markers>.*)")
"""Matches a cell of `notation.format_cell`."""
_CHARACTER_WIDTHS = {
    **dict.fromkeys(" ijl.,:;'![]", 0.32),
    **dict.fromkeys("frstI()-†‡", 0.43),
    **dict.fromkeys("w±−+×≈=<>&", 0.83),
    **dict.fromkeys("mMW%@", 1.0),
}
"""In em, rounded from Computer Modern at 8 points, which is wider than Times."""


def arrange_panels(table: Table, fits: Callable[[list[Table]], bool]) -> list[Table]:
    """Return the fewest panels that satisfy `fits`, or else one for each column.

    Each panel has the first column and some of the others. A grid is transposed if it then fits in
    one panel. A table that wraps is never split.
    """
    if table.is_grid:
        table = _hoist_details(table)
    if table.wrap_cells or fits([table]):
        return [table]
    if table.is_grid and fits([transposed := _transpose(table)]):
        return [transposed]
    panels, column_count = [table], len(table.header) - 1
    for panel_count in range(2, column_count + 1):
        starts = (1 + math.ceil(k * column_count / panel_count) for k in range(panel_count + 1))
        groups = starmap(range, pairwise(starts))
        if fits(panels := [_select_columns(table, [0, *group]) for group in groups]):
            break
    return panels


def estimate_width(text: str, is_bold: bool = False) -> float:
    """Estimate the width of one line of `text` in em."""

    def get_width(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF":
            return 1.0
        return _CHARACTER_WIDTHS.get(character, 0.8 if character.isupper() else 0.54)

    return sum(map(get_width, text)) * (1.15 if is_bold else 1)


def is_numeric(text: str) -> bool:
    """Return whether `text` is made of numbers and symbols, so that it should not wrap."""
    return not any(map(str.isalpha, text))


def split_words(line: str) -> list[str]:
    """Split `line` where it can wrap. Adjacent numbers and symbols, as in `1.0 ± 0.2`, cannot."""
    words: list[str] = []
    for word in line.split(" "):
        if words and is_numeric(word) and is_numeric(words[-1]):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def compute_width_range(cells: Sequence[str], min_wrap_width: float) -> tuple[float, float]:
    """Return the width in em of a column of `cells` with most wrapping, and without wrapping."""
    lines = [(line, isinstance(cell, Bold)) for cell in cells for line in cell.split("\n")]
    full_width = max((estimate_width(*line) for line in lines), default=0)
    word_widths = (
        estimate_width(word if is_numeric(word) else word[:MAX_WORD_LENGTH], is_bold)
        for line, is_bold in lines
        for word in split_words(line)
    )
    return max([min(full_width, min_wrap_width), *word_widths]), full_width


def compute_width_ranges(rows: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
    """Apply `compute_width_range` to each column of `rows`."""
    return [
        compute_width_range(cells, MIN_TEXT_WIDTH if index else MIN_LABEL_WIDTH)
        for index, cells in enumerate(zip(*rows, strict=True))
    ]


def _select_columns(table: Table, indices: Sequence[int]) -> Table:
    header, *rows = ([row[k] for k in indices] for row in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)


def _transpose(table: Table) -> Table:
    header, *rows = map(list, zip(table.header, *table.rows, strict=True))
    return replace(table, header=["Data", *header[1:]], rows=rows)


def _hoist_details(table: Table) -> Table:
    """Move the details that scores share, such as their seed count, out of the cells.

    Details of all scores go to the caption, and those of one column's scores to its header.
    """
    label_column, *columns = zip(table.header, *table.rows, strict=True)
    table_details = _find_shared_details([cell for _, *cells in columns for cell in cells])
    compact_columns = []
    for header, *cells in columns:
        shared = _find_shared_details(cells)
        if header_details := [detail for detail in shared if detail not in table_details]:
            header += f"\n{_format_details(header_details)}"
        compact_columns.append([header, *(_remove_details(cell, shared) for cell in cells)])
    header, *rows = map(list, zip(label_column, *compact_columns, strict=True))
    caption = table.caption
    if table_details:
        caption = f"{caption} All cells: {_format_details(table_details)}.".lstrip()
    return replace(table, header=header, rows=rows, caption=caption)


def _find_shared_details(cells: Sequence[str]) -> list[str]:
    details = [match["details"].split(", ") for match in map(_SCORE.fullmatch, cells) if match]
    return [x for x in details[0] if all(x in other for other in details)] if details else []


def _format_details(details: Sequence[str]) -> str:
    """A detail that is only a count, such as `5` or `4 of 5`, is the number of seeds."""
    return ", ".join(re.sub(r"^(\d+( of \d+)?)$", "n\u00a0=\u00a0\\1", x) for x in details)


def _remove_details(cell: str, removed: Sequence[str]) -> str:
    if not (match := _SCORE.fullmatch(cell)):
        return cell
    kept = ", ".join(detail for detail in match["details"].split(", ") if detail not in removed)
    return type(cell)(match["score"] + (f" ({kept})" if kept else "") + match["markers"])
