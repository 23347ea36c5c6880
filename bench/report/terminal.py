"""Converting a `Table` to terminal output."""

from collections.abc import Iterator

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text

from bench.report.formats import Bold, Table
from bench.report.layout import arrange_panels

COLUMN_GAP = 3


def to_terminal(table: Table, width: int) -> Iterator[RenderableType]:
    """Yield the title, panels that fit in `width`, and a line for the caption and each note."""
    panels = arrange_panels(table, lambda panels: max(map(_measure_panel, panels)) < width)
    yield Text(f"\n{table.title}", style="bold")
    for panel in panels:
        columns = (rich.table.Column(Text(name), overflow="fold") for name in panel.header)
        rich_table = rich.table.Table(*columns, box=rich.box.SIMPLE_HEAD)
        for row in panel.rows:
            rich_table.add_row(*(Text(c, "bold" if isinstance(c, Bold) else "") for c in row))
        yield rich_table
    for line in filter(None, [panels[0].caption, *table.notes]):
        yield Text(line, style="dim")


def _measure_panel(panel: Table) -> int:
    return sum(
        COLUMN_GAP + max(cell_len(line) for cell in column for line in cell.split("\n"))
        for column in zip(panel.header, *panel.rows, strict=True)
    )
