"""The layout of the page's tables. `page.html` has their markup."""

import re

from bench.report.formats import Bold, Table
from bench.report.layout import arrange_panels, compute_width_ranges
from bench.report.notation import TIE_MARKER

PAGE_WIDTH, CELL_PADDING = 1216, 20
"""In pixels, as in `page.css`."""
PIXELS_PER_EM = 14 * 1.2
"""The font size, times the factor by which a wide sans-serif font exceeds `estimate_width`."""
LONG_TEXT_LENGTH, LONG_TEXT_WIDTH = 40, 15.0
"""A cell with more characters can break anywhere, down to this width in em."""


def split_table(table: Table) -> list[Table]:
    """Return panels of `table` in which no column needs scrolling on a page of full width."""
    return arrange_panels(table, lambda panels: max(map(_measure_panel, panels)) <= PAGE_WIDTH)


def get_cell_classes(text: str) -> str:
    is_long = len(text) > LONG_TEXT_LENGTH
    conditions = {
        "best": isinstance(text, Bold),
        "tied": text.endswith(TIE_MARKER),
        "number": not is_long and re.match(r"[−+]?\d+\.\d", text),
        "long": is_long,
    }
    return " ".join(name for name, is_met in conditions.items() if is_met)


def _measure_panel(panel: Table) -> float:
    """Headers can wrap at every word, and other cells only if they are long."""
    header: list[str] = [Bold(name.replace(" ", "\n")) for name in panel.header]
    rows = [header, *panel.rows]
    widths = (min(full_width, LONG_TEXT_WIDTH) for _, full_width in compute_width_ranges(rows))
    return sum(CELL_PADDING + PIXELS_PER_EM * width for width in widths)
