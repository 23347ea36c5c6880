"""The tables of each row's difference from the best of its column, and from the study's control."""

from collections.abc import Sequence
from typing import Any

from bench.analysis.ranking import Differences, rank_cells
from bench.analysis.results import Cell, StudyResults
from bench.analysis.ttest import get_overlap_correction, get_test_name
from bench.report.formats import Bold, Table
from bench.report.notation import (
    TIE_MARKER,
    format_difference,
    format_header,
    get_display_scale,
    get_precision,
)


def build_difference_table(results: StudyResults) -> Table | None:
    """Return None if no column was tested."""
    rankings = (rank_cells(cells, results.quick) for cells in results.cells_by_column)
    note = f"With 95 % confidence, the truly best model is the best here or is marked {TIE_MARKER}."
    all_differences = [ranking.differences_from_best for ranking in rankings]
    return _build_table(results, all_differences, "differences", "best", "the best", note)


def build_control_table(results: StudyResults) -> Table | None:
    """Return None if the study has no control, or if that was tested in no column."""
    control = results.study.control
    all_differences = [
        rank_cells(cells, results.quick).compare_with(
            results.cells_by_label.get((control, cells[0].column.label))
        )
        for cells in results.cells_by_column
    ]
    note = f"A data set's intervals hold together at 95 %. {TIE_MARKER} marks those that contain 0."
    return _build_table(results, all_differences, "control", "control", control, note)


def _build_table(
    results: StudyResults,
    all_differences: Sequence[Differences | None],
    suffix: str,
    role: str,
    reference_label: str,
    note: str,
) -> Table | None:
    """`all_differences` has an item per column. `role` is the text of each reference cell."""
    columns, column_texts, data = [], [], []
    for cells, differences in zip(results.cells_by_column, all_differences, strict=True):
        if differences:
            columns.append(cells[0].column)
            column_texts.append(_format_column(cells, differences, role))
            data += [_build_data(cell, differences, role) for cell in differences.by_cell]
    if not columns:
        return None
    study, notes, detail_notes = results.study, [note], []
    if corrected_labels := [column.label for column in columns if get_overlap_correction(column)]:
        scope = f" in {', '.join(corrected_labels)}" if len(corrected_labels) < len(columns) else ""
        detail_notes.append(f"The intervals allow for the overlap between splits{scope}.")
    if results.is_outdated:
        notes.append("Some of these runs are outdated.")
    return Table(
        f"{study.name}-{suffix}",
        f"Differences from {reference_label}: {study.title}",
        format_header(columns),
        [[row.label, *texts] for row, *texts in zip(study.rows, *column_texts, strict=True)],
        data,
        notes,
        is_grid=True,
        caption=f"Each score minus the {role}, paired by seed, with its interval.",
        detail_notes=detail_notes,
    )


def _format_column(cells: Sequence[Cell], differences: Differences, role: str) -> list[str]:
    scale, precision = get_display_scale(cells[0].column), get_precision(cells) + 1
    texts: dict[Cell, str] = {differences.reference: Bold(role)}
    for cell, difference in differences.by_cell.items():
        text = format_difference(difference, differences.correction, scale, precision)
        texts[cell] = f"{text} {TIE_MARKER}" if differences.is_tied(cell) else text
    return [texts.get(cell, "not ranked" if cell.seeds else "n/a") for cell in cells]


def _build_data(cell: Cell, differences: Differences, role: str) -> dict[str, Any]:
    difference, correction = differences.by_cell[cell], differences.correction
    low, high = difference.compute_interval(correction)
    return {
        "row": cell.row.label,
        "column": cell.column.label,
        role: differences.reference.row.label,
        "difference": difference.mean,
        "low": low,
        "high": high,
        "p": difference.compute_p_value(correction),
        "pairs": len(differences.by_cell),
        "p_alone": difference.compute_p_value(),
        "standard_error": difference.standard_error,
        "seeds": difference.seed_count,
        "test": get_test_name(cell.column),
    }
