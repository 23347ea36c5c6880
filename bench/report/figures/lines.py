"""Line charts. `bench.core.matrix` names each public function in `Study.figures`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, ScalarFormatter

from bench.analysis.results import Cell, StudyResults
from bench.report.figures.style import COLORS, MARKERS, create_figure
from bench.report.notation import format_metric_label, get_display_scale


def plot_denoising(results: StudyResults) -> Figure:
    figure = _plot_scores(results, "Edges kept (%)")
    for axes in figure.axes:
        axes.invert_xaxis()
    return figure


def plot_filter_order(results: StudyResults) -> Figure:
    return _plot_scores(results, "Order of the filter")


def plot_channels(results: StudyResults) -> Figure:
    return _plot_scores(results, "Edge channels (1 is GCN)")


def plot_cost(results: StudyResults) -> Figure:
    """Plot step time above peak memory, with one column of panels per varied parameter."""
    ((_, points),) = results.list_measurements()
    parameters = list(dict.fromkeys(point["varied"] for point in points))
    models = list(dict.fromkeys(point["model"] for point in points))
    figure = create_figure(8, 5)
    time_row, memory_row = figure.subplots(2, len(parameters), sharex="col", sharey="row")
    for parameter, time_axes, memory_axes in zip(parameters, time_row, memory_row, strict=True):
        for model, color, marker in zip(models, COLORS, MARKERS, strict=False):
            sweep = [p for p in points if (p["varied"], p["model"]) == (parameter, model)]
            x, milliseconds, megabytes, multiplications = (
                np.array([point[name] for point in sweep])
                for name in ("value", "milliseconds", "megabytes", "multiplications")
            )
            predicted_milliseconds = milliseconds[0] * multiplications / multiplications[0]
            time_axes.loglog(x, milliseconds, color=color, marker=marker, markersize=4, label=model)
            time_axes.loglog(x, predicted_milliseconds, color=color, linestyle=":")
            memory_axes.loglog(x, megabytes, color=color, marker=marker, markersize=4)
        memory_axes.set_xticks(x, [f"{value:,}" for value in x])
        memory_axes.set_xticks([], minor=True)
        memory_axes.set_xlabel(parameter.capitalize())
    for axes, label in ((time_row[0], "Time of a step (ms)"), (memory_row[0], "Peak memory (MB)")):
        axes.set_ylabel(label)
        axes.yaxis.set_major_formatter(ScalarFormatter())
        axes.yaxis.set_minor_formatter(NullFormatter())
    handles = [
        *time_row[0].get_legend_handles_labels()[0],
        Line2D([], [], color="gray", linestyle=":", label="predicted from the first point"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    return figure


def _plot_scores(results: StudyResults, x_label: str) -> Figure:
    """Plot score against `Row.x`, with one panel per column and one line per `Row.series`.

    A row with an empty `series` is a point on every line.
    """
    study = results.study
    figure = create_figure(3.5 * len(study.columns), 3)
    series_names = dict.fromkeys(row.series for row in study.rows if row.series)
    styles = list(zip(series_names, COLORS, MARKERS, strict=False))
    panels = figure.subplots(1, len(study.columns), squeeze=False)[0]
    for axes, column, cells in zip(panels, study.columns, results.cells_by_column, strict=True):
        for name, color, marker in styles:
            _plot_series(axes, cells, name, color, marker)
        axes.set(title=column.label, xlabel=x_label, ylabel=format_metric_label(column))
        axes.set_xticks(sorted({row.x for row in study.rows if row.x is not None}))
    handles = [
        Line2D([], [], color=color, marker=marker, markersize=4, label=name)
        for name, color, marker in styles
    ]
    title = "Mean and one standard deviation"
    figure.legend(handles=handles, loc="outside lower center", ncols=len(series_names), title=title)
    return figure


def _plot_series(axes: Axes, cells: Sequence[Cell], name: str, color: str, marker: str) -> None:
    """Plot mean ± standard deviation, clipped to the metric's range, for one series of a column."""
    column = cells[0].column
    scale = get_display_scale(column)
    points = sorted(
        (cell.row.x, cell.mean, cell.std or 0)
        for cell in cells
        if cell.scores and cell.row.series in (name, "")
    )
    x, mean, std = (np.array(points).reshape(-1, 3) * [1, scale, scale]).T
    max_score = scale if column.dataset.metric.higher_is_better else None
    low, high = np.clip([mean - std, mean + std], 0, max_score)
    if len(x) == 1:
        # The offset keeps the error bar clear of the other series' point at the same x.
        errors = [mean - low, high - mean]
        axes.errorbar(x + 0.08, mean, errors, color=color, marker=marker, markersize=4, capsize=3)
    else:
        axes.plot(x, mean, color=color, marker=marker, markersize=4)
        axes.fill_between(x, low, high, color=color, alpha=0.18, linewidth=0)
