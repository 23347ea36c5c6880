"""The geometry of the page's inline SVG charts. `page.html` has their markup.

There are three charts for each column of each study. Matplotlib would take half a minute to render
them, and its output would vary with its version and fonts, so `verify` could not compare the page.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, quantiles
from typing import NamedTuple, Self

from bench.analysis.results import Cell
from bench.report.notation import get_display_scale

# The plot area and a row of the seed chart, in pixels.
LEFT, RIGHT, TOP, BOTTOM = 46, 326, 10, 190
ROW_HEIGHT = 30
MAX_CURVE_POINTS = 80


@dataclass(frozen=True)
class Axis:
    """A linear map from the range `low` to `high` onto the pixels `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False
    """If set, `low` and `high` are base-10 logarithms."""

    @classmethod
    def from_values(
        cls, values: Sequence[float], start: float, end: float, is_log: bool = False
    ) -> Self:
        """Cover `values` with a margin. A logarithmic axis spans at least one decade."""
        low, high = (math.log10(x) if is_log else x for x in (min(values), max(values)))
        margin = 0.06 * (high - low) or 0.05 * abs(high) or 1
        if is_log:
            margin = max(margin, (1 - high + low) / 2)
        return cls(low - margin, high + margin, start, end, is_log)

    def to_pixel(self, value: float) -> float:
        coordinate = math.log10(value) if self.is_log else value
        fraction = (coordinate - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The pixel position and label of each tick."""
        if self.is_log:
            exponents = range(math.floor(self.low), math.ceil(self.high))
            mantissas = (1, 3) if len(exponents) < 5 else (1,)
            candidates = (m * 10.0**exponent for exponent in exponents for m in mantissas)
            values = [x for x in candidates if self.low <= math.log10(x) <= self.high]
        else:
            min_step = (self.high - self.low) / 6
            magnitude = 10 ** math.floor(math.log10(min_step))
            step = next(m * magnitude for m in (1, 2, 5, 10) if m * magnitude >= min_step)
            multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
            values = [k * step for k in multiples]
        return [(self.to_pixel(value), f"{value:g}") for value in values]


class Series(NamedTuple):
    """The points of one table row, in pixels."""

    number: int
    """The row's number, from 1. It is shown, so that no series is identified by color alone."""
    label: str
    points: list[tuple[float, float]]
    tooltips: Sequence[str] = ()
    anchor: float = 0.0
    """In the seed chart, the x of the mean. In the curve chart, the y of `number`."""


class Chart(NamedTuple):
    x_axis: Axis
    y_axis: Axis
    series: list[Series]


def build_seed_chart(cells: Sequence[Cell]) -> Chart:
    """Build a strip plot of the `cells` of one column, with one point per seed."""
    scored_cells, scale = _enumerate_scored_cells(cells), get_display_scale(cells[0].column)
    all_scores = [x * scale for _, cell in scored_cells for x in cell.scores_by_seed.values()]
    x_axis = Axis.from_values(all_scores, 12, RIGHT)
    y_axis = Axis(0, len(scored_cells), 0, ROW_HEIGHT * len(scored_cells))
    series = []
    for index, (number, cell) in enumerate(scored_cells):
        scores, y = cell.scores_by_seed, y_axis.to_pixel(index + 0.72)
        points = [(x_axis.to_pixel(score * scale), y) for score in scores.values()]
        tooltips = [f"seed {seed}: {score * scale:.4g}" for seed, score in scores.items()]
        mean_x = x_axis.to_pixel(fmean(scores.values()) * scale)
        series.append(Series(number, cell.row.label, points, tooltips, mean_x))
    return Chart(x_axis, y_axis, series)


def build_curve_chart(cells: Sequence[Cell]) -> Chart | None:
    """Plot validation score by epoch for each cell's first finished run, if any has a curve."""
    scale, curves = get_display_scale(cells[0].column), []
    for number, cell in _enumerate_scored_cells(cells):
        points = [
            (epoch, score * scale)
            for epoch, score in enumerate(cell.finished_records[0].curve.get("val_score", ()), 1)
            if score is not None and math.isfinite(score)
        ]
        if len(points) > 1:
            stride = math.ceil(len(points) / MAX_CURVE_POINTS)
            curves.append((number, cell.row.label, points[:-1:stride] + points[-1:]))
    if not curves:
        return None
    epochs, scores = zip(*(point for *_, points in curves for point in points), strict=True)
    # The first epochs would dominate the y range, so it excludes the worst 5 % of scores.
    low, *_, high = quantiles(scores, n=20, method="inclusive")
    higher_is_better = cells[0].column.dataset.metric.higher_is_better
    y_limits = [low, max(scores)] if higher_is_better else [min(scores), high]
    final_scores = [points[-1][1] for *_, points in curves]
    x_axis = Axis(0, max(6, 1.07 * max(epochs)), LEFT, RIGHT)
    y_axis = Axis.from_values(y_limits + final_scores, BOTTOM, TOP)
    series = [
        Series(number, label, [(x_axis.to_pixel(x), y_axis.to_pixel(y)) for x, y in points])
        for number, label, points in curves
    ]
    return Chart(x_axis, y_axis, _assign_anchors(series))


def build_cost_chart(cells: Sequence[Cell]) -> Chart:
    """Plot each cell's mean score against the mean training time of its runs."""
    scored_cells, scale = _enumerate_scored_cells(cells), get_display_scale(cells[0].column)
    times = [
        max(0.001, fmean(record.seconds for record in cell.finished_records))
        for _, cell in scored_cells
    ]
    scores = [fmean(cell.scores_by_seed.values()) * scale for _, cell in scored_cells]
    x_axis = Axis.from_values(times, LEFT, RIGHT, is_log=True)
    y_axis = Axis.from_values(scores, BOTTOM, TOP)
    series = []
    for (number, cell), time, score in zip(scored_cells, times, scores, strict=True):
        point = x_axis.to_pixel(time), y_axis.to_pixel(score)
        series.append(Series(number, cell.row.label, [point], [f"{score:.4g} in {time:.1f} s"]))
    return Chart(x_axis, y_axis, series)


def build_axes(x_values: Sequence[float], y_values: Sequence[float]) -> tuple[Axis, Axis]:
    """Return the axes of a diagnostic chart, which has room for a title beside the y axis."""
    return Axis.from_values(x_values, LEFT + 14, RIGHT), Axis.from_values(
        y_values, BOTTOM + 30, TOP
    )


def compute_residuals(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Convert pairs of measured and predicted values to pairs of prediction and error."""
    return [(predicted, predicted - measured) for measured, predicted in points]


def _enumerate_scored_cells(cells: Sequence[Cell]) -> list[tuple[int, Cell]]:
    return [(number, cell) for number, cell in enumerate(cells, 1) if cell.scores_by_seed]


def _assign_anchors(curves: Sequence[Series]) -> list[Series]:
    """Set each `anchor` to the y nearest the curve's end at which no earlier number overlaps."""
    anchored: list[Series] = []
    for curve in curves:
        end_x, end_y = curve.points[-1]
        occupied = [other.anchor for other in anchored if abs(other.points[-1][0] - end_x) < 14]
        candidates = (y for y in range(6, BOTTOM - 4) if all(abs(y - o) >= 10 for o in occupied))
        anchor = min(candidates, key=lambda y: abs(y - end_y), default=end_y)
        anchored.append(curve._replace(anchor=anchor))
    return anchored
