"""The table of published scores and the suite's scores, where the protocols are comparable."""

import csv
from functools import cache
from pathlib import Path

from bench.analysis.results import StudyResults
from bench.core.baselines import UNTUNED_SUFFIX
from bench.report.formats import Table
from bench.report.notation import format_cell, format_metric_label, get_display_scale, get_precision


@cache
def load_published_scores() -> list[dict[str, str]]:
    """Read `published.csv`, whose numbers are exactly as printed in each source.

    An entry with an empty `row` is for a model that the study does not run.
    """
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def build_published_table(results: StudyResults) -> Table | None:
    """Return None if no column has both full results and a published score."""
    study, rows, data, citations, has_secondary_source = results.study, [], [], {}, False
    for cells in results.cells_by_column:
        if results.quick or not any(cell.scores for cell in cells):
            continue
        column = cells[0].column
        scale = get_display_scale(column)
        published_label = column.label.removesuffix(UNTUNED_SUFFIX)
        for entry in load_published_scores():
            if (entry["study"], entry["column"]) != (study.name, published_label):
                continue
            cell = results.cells_by_label.get((entry["row"], column.label))
            short_citation = entry["source"].partition(",")[0]
            citations[short_citation] = entry["source"]
            is_secondary = entry["where_seen"].startswith("secondary")
            has_secondary_source |= is_secondary
            rows.append(
                [
                    f"{column.label}, {format_metric_label(column)}",
                    entry["row"] or entry["model"],
                    format_cell(cell, get_precision(cells)) if cell else "",
                    " ± ".join(filter(None, [entry["mean"], entry["std"]])),
                    f"{short_citation}‡" if is_secondary else short_citation,
                    entry["remark"],
                ]
            )
            data.append(
                entry
                | {name: float(entry[name]) / scale for name in ("mean", "std") if entry[name]}
                | {"our_mean": cell and cell.mean, "our_std": cell and cell.std}
            )
    if not rows:
        return None
    notes = [
        "The metric is the same, but the splits, the code and the tuning are each source's own, "
        "so no gap here is tested."
    ]
    if any(column.dataset.has_group_folds(column.split) for column in study.columns):
        notes.append(
            "Published molecule scores are on random splits. Our folds keep repeats and "
            "stereoisomers of a molecule in one subset."
        )
    if has_secondary_source:
        notes.append("‡ Read in another work's quotation; the CSV file says where.")
    notes.append(f"Sources: {'; '.join(citations.values())}.")
    header = ["Data", "Model", "Ours", "Published", "Source", "Theirs differs by"]
    title = f"Published scores: {study.title}"
    return Table(f"{study.name}-published", title, header, rows, data, notes, wrap_cells=True)
