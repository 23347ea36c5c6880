"""How scores are scaled, rounded and labeled in tables and figures."""

import math
from collections.abc import Sequence

from bench.analysis.results import Cell
from bench.analysis.ttest import PairedDifference
from bench.core.study import Column

TIE_MARKER = "≈"
UNCONVERGED_MARKER = "*"


def is_percentage(column: Column) -> bool:
    return column.dataset.metric.name == "accuracy"


def get_display_scale(column: Column) -> float:
    """Return the factor by which the scores of `column` are multiplied for display."""
    return 100 if is_percentage(column) else 1


def get_precision(cells: Sequence[Cell]) -> int:
    """Return the number of decimals for the `cells` of one column.

    A percentage gets one. Other scores get at least three, and three significant digits.
    """
    if is_percentage(cells[0].column):
        return 1
    smallest_mean = min((cell.mean for cell in cells if cell.mean), default=1)
    return max(3, 2 - math.floor(math.log10(smallest_mean)))


def format_metric_label(column: Column) -> str:
    """Format the metric with its unit and direction, as in `accuracy (%) ↑`."""
    metric = column.dataset.metric
    unit = "%" if is_percentage(column) else column.dataset.unit
    arrow = "↑" if metric.higher_is_better else "↓"
    return f"{metric.label} ({unit}) {arrow}" if unit else f"{metric.label} {arrow}"


def format_header(columns: Sequence[Column]) -> list[str]:
    return ["Model", *(f"{column.label}\n{format_metric_label(column)}" for column in columns)]


def format_difference(
    difference: PairedDifference, correction: float, scale: float, precision: int
) -> str:
    """Format the mean and its confidence interval, as in `+2.00 [+1.78, +2.22]`."""
    values = (difference.mean, *difference.compute_interval(correction))
    mean, low, high = (f"{value * scale:+z.{precision}f}" for value in values)
    return f"{mean} [{low}, {high}]".replace("-", "−")


def is_batch_dependent(cell: Cell) -> bool:
    return any(record.is_batch_dependent for record in cell.finished_records)


def format_cell(cell: Cell, precision: int) -> str:
    """Format the mean, standard deviation and seed count, as in `75.0 ± 5.3 (9 of 10)`."""
    if not cell.seeds:
        return "n/a"
    if cell.mean is None:
        return "failed" if cell.failure_count else "missing"
    scale = get_display_scale(cell.column)
    values = (value for value in (cell.mean, cell.std) if value is not None)
    text = " ± ".join(f"{value * scale:.{precision}f}" for value in values)
    if cell.is_outside_paper_domain:
        text += "†"
    if not cell.is_converged:
        text += UNCONVERGED_MARKER
    count, expected_count = len(cell.scores_by_seed), len(cell.seeds)
    details = [str(count) if count == expected_count else f"{count} of {expected_count}"]
    if cell.failure_count:
        details.append(f"{cell.failure_count} failed")
    if is_batch_dependent(cell):
        details.append("batch-dependent")
    if cell.is_outdated:
        details.append("outdated")
    return f"{text} ({', '.join(details)})"
