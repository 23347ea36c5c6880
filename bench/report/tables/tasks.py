"""The table of each task's score, for the model that validation selects on custom data."""

import math
from statistics import fmean, stdev

from bench.analysis.diagnostics import load_diagnostics
from bench.analysis.results import StudyResults
from bench.report.formats import Table


def build_task_table(results: StudyResults) -> Table | None:
    """Return None if no column has diagnostics of several targets or classes."""
    rows, data, is_outdated = [], [], False
    for model, diagnostics in load_diagnostics(results):
        cell, metric_label = model.cell, diagnostics.score_label
        for task in diagnostics.tasks if len(diagnostics.tasks) > 1 else ():
            is_outdated |= cell.is_outdated
            mean = fmean(task.scores) if task.scores else None
            std = stdev(task.scores) if len(task.scores) > 1 else None
            precision = max(3, 2 - math.floor(math.log10(mean or 1)))
            score = " ± ".join(f"{x:.{precision}f}" for x in (mean, std) if x is not None)
            rows.append(
                [
                    f"{cell.column.label}: {cell.row.label}",
                    task.name,
                    f"{task.example_count:,}",
                    metric_label,
                    f"{score} ({len(task.scores)})" if score else "undefined",
                ]
            )
            data.append(
                {
                    "row": cell.row.label,
                    "column": cell.column.label,
                    "task": task.name,
                    "examples": task.example_count,
                    "metric": metric_label,
                    "mean": mean,
                    "std": std,
                    "seeds": len(task.scores),
                    "outdated": cell.is_outdated,
                }
            )
    if not rows:
        return None
    return Table(
        f"{results.study.name}-tasks",
        f"Scores by task or class: {results.study.title}",
        ["Data and model", "Task or class", "Tested examples", "Metric", "Score"],
        rows,
        data,
        ["Some of these runs are outdated."] if is_outdated else [],
        wrap_cells=True,
        caption="Mean ± standard deviation (number of seeds), for the best model on validation.",
    )
