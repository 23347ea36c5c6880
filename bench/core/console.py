"""Terminal output. Tables go to `stdout`; progress and diagnostics go to `stderr`."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def create_progress_bar() -> Progress:
    """Create a progress bar on `stderr`, disabled unless that is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("remaining:"),
        TimeRemainingColumn(),
        console=stderr,
        speed_estimate_period=3600,
        disable=not stderr.is_terminal,
    )


def pluralize(count: int, noun: str) -> str:
    """Format `count` with a regular `noun`, as in `1 run` and `2 runs`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
