"""Progress bars and messages that readers show to the user."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from datamodules.custom.table import Column, truncate_text

MAX_EXAMPLE_COUNT = 5


def describe_dropped_rows(reasons: dict[int, str], format_row: Callable[[int], str]) -> list[str]:
    """Return one message per distinct value of `reasons`, with its row count and first rows."""
    rows_by_reason = defaultdict(list)
    for row, reason in sorted(reasons.items()):
        rows_by_reason[reason].append(row)
    return [
        f"Dropped {len(rows):,} row(s), {reason}: {format_examples(map(format_row, rows))}"
        for reason, rows in rows_by_reason.items()
    ]


def format_examples(examples: Iterable[str]) -> str:
    """Join the first `MAX_EXAMPLE_COUNT` of `examples`, with an ellipsis if there are more."""
    first = list(islice(examples, MAX_EXAMPLE_COUNT + 1))
    return "; ".join(first[:MAX_EXAMPLE_COUNT]) + (
        "; ..." if len(first) > MAX_EXAMPLE_COUNT else "."
    )


def format_cell(column: Column, row: int) -> str:
    """Format a cell's line number and text, as in `line 3 'C(C'`."""
    return f"line {column.table.line_numbers[row]} {truncate_text(column.cells[row])!r}"


def track_progress[T](
    items: Iterable[T], description: str, total: int | None = None
) -> Iterator[T]:
    """Iterate over `items`, with a progress bar if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return iter(track(items, description, total, console=console, disable=not console.is_terminal))
