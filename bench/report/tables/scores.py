"""The table of a study's scores."""

from collections.abc import Sequence
from typing import Any

from bench.analysis.ranking import Ranking, compute_mean_ranks, rank_cells, select_comparable_cells
from bench.analysis.results import MAX_CONVERGED_GAIN, Cell, StudyResults
from bench.analysis.ttest import MIN_SEED_COUNT
from bench.report.formats import Bold, Table
from bench.report.notation import (
    TIE_MARKER,
    UNCONVERGED_MARKER,
    format_cell,
    format_header,
    get_precision,
    is_batch_dependent,
)
from datamodules.split_names import MOLECULE_SPLITS

CAPTION = "Mean ± standard deviation (n seeds); the best is bold."


def build_score_table(results: StudyResults) -> Table:
    study = results.study
    rankings = [rank_cells(cells, results.quick) for cells in results.cells_by_column]
    precisions = list(map(get_precision, results.cells_by_column))
    header, mean_ranks = format_header(study.columns), compute_mean_ranks(rankings)
    rows: list[list[str]] = []
    data: list[dict[str, Any]] = []
    for row, cells in zip(study.rows, results.cells_by_row, strict=True):
        rows.append([row.label, *map(_format_ranked_cell, cells, rankings, precisions)])
        mean_rank = mean_ranks.get(row.label)
        data += (each | {"mean_rank": mean_rank} for each in map(_build_data, cells, rankings))
        if mean_ranks:
            text = "n/a" if mean_rank is None else f"{mean_rank:.2f}"
            rows[-1].append(Bold(text) if mean_rank == min(mean_ranks.values()) else text)
    if mean_ranks:
        header.append("Mean rank ↓")
    notes = _build_score_notes(results, rankings)
    table = Table(study.name, study.title, header, rows, data, notes, is_grid=True, caption=CAPTION)
    if any(cell.variant_count > 1 for cell in results.cells):
        table.detail_notes.append("A row's variants are averaged within each seed first.")
    return table


def _format_ranked_cell(cell: Cell, ranking: Ranking, precision: int) -> str:
    text = format_cell(cell, precision)
    if cell in ranking.best_cells:
        return Bold(text)
    return f"{text} {TIE_MARKER}" if _is_tied(cell, ranking) else text


def _is_tied(cell: Cell, ranking: Ranking) -> bool | None:
    """Return None if `cell` was not tested against the best."""
    differences = ranking.differences_from_best
    return differences.is_tied(cell) if differences and cell in differences.by_cell else None


def _build_score_notes(results: StudyResults, rankings: Sequence[Ranking]) -> list[str]:
    scored_cells = [cell for cell in results.cells if cell.scores]
    notes = []
    if any(ranking.differences_from_best for ranking in rankings):
        notes.append(f"{TIE_MARKER} Could be the best, with 95 % confidence.")
    elif sum(any(cell.scores for cell in cells) for cells in results.cells_by_row) > 1:
        notes.append(f"No gap was tested: that takes full runs on {MIN_SEED_COUNT} seeds or more.")
    if any(len(cell.scores_by_seed) < len(cell.seeds) for cell in scored_cells):
        notes.append("A cell with a failed run, or without a seed that others have, is not ranked.")
    for cells in results.cells_by_column:
        scored = [cell for cell in cells if cell.scores]
        comparable = select_comparable_cells(scored)
        if labels := [cell.row.label for cell in scored if cell not in comparable]:
            notes.append(
                f"Not ranked in {cells[0].column.label}, since trained on another version of the "
                f"data: {'; '.join(labels)}."
            )
    if any(len(cell.records) < len(cell.stored_records) for cell in results.cells):
        notes.append("Outdated runs are left out of a cell that has other runs.")
    if devices := {name for cell in scored_cells if len(cell.devices) > 1 for name in cell.devices}:
        notes.append(
            "Some cells combine runs from devices that round differently: "
            f"{'; '.join(sorted(devices))}."
        )
    if names := dict.fromkeys(cell.row.label for cell in scored_cells if is_batch_dependent(cell)):
        notes += [
            f"Batch-dependent: {'; '.join(names)}. A graph's output depends on its batch.",
            "Look for a normalization or pooling layer that does not get the batch vector.",
        ]
    if not all(cell.is_converged for cell in scored_cells):
        notes.append(
            f"{UNCONVERGED_MARKER} Not converged: the last quarter of the epochs gained "
            f"{100 * MAX_CONVERGED_GAIN:g} % or more on validation."
        )
    columns = (cell.column for cell in scored_cells if "molecules" in cell.column.dataset.tags)
    for split in dict.fromkeys(each.split for each in columns if each.split in MOLECULE_SPLITS):
        notes.append(f"Split of molecules ({split}): {MOLECULE_SPLITS[split]}.")
    if any(cell.is_outside_paper_domain for cell in scored_cells):
        notes.append("† The model's paper did not use this kind of data; the settings are ours.")
    return notes


def _build_data(cell: Cell, ranking: Ranking) -> dict[str, Any]:
    dataset = cell.column.dataset
    return {
        "row": cell.row.label,
        "column": cell.column.label,
        "model": cell.row.model.name,
        "dataset": dataset.name,
        "split": cell.column.split,
        "metric": dataset.metric.name,
        "unit": dataset.unit,
        "higher_is_better": dataset.metric.higher_is_better,
        "mean": cell.mean,
        "std": cell.std,
        "seeds": len(cell.scores_by_seed),
        "runs": len(cell.finished_records),
        "failed": cell.failure_count,
        "missing": len(cell.seeds) * cell.variant_count - len(cell.records),
        "outdated": cell.is_outdated,
        "outside_paper": cell.is_outside_paper_domain,
        "best": cell in ranking.best_cells,
        "tied_with_best": _is_tied(cell, ranking),
        "converged": cell.is_converged,
    }
