"""Which records a cell shows, and which cells are compared."""

import pytest

from bench.analysis.claims import evaluate_claims
from bench.analysis.ranking import rank_cells
from bench.core.matrix import make_columns, make_row
from bench.core.study import Claim
from bench.report.tables.scores import build_score_table
from models.catalog import SHARED_DEFAULTS

(COLUMN,) = make_columns(["esol"])
GCN, GAT, FOREST = ROWS = [make_row("gcn"), make_row("gat"), make_row("rf")]
LOW, HIGH = [1.0, 1.1, 0.9, 1.0, 1.05], [4.0, 4.4, 3.8, 4.1, 4.2]


def add_outdated_cell(fake_results, row, scores, **checksums):
    for seed, score in enumerate(scores):
        (run,) = COLUMN.list_runs(row, False, [seed])
        provenance = {"data": "d", "split": f"random{seed}"} | checksums
        fake_results.add_run(run, score, key="old", provenance=provenance)


def get_best_labels(results):
    return [cell.row.label for cell in rank_cells(results.cells_by_column[0], False).best_cells]


def test_cell_on_other_data_is_not_ranked_or_tested(fake_results):
    add_outdated_cell(fake_results, FOREST, LOW, data="other")
    add_outdated_cell(fake_results, GAT, LOW, data="other")
    fake_results.add_cell(COLUMN, GCN, HIGH)
    claim = Claim("GCN beats RF", "", [("GCN", "RF")])
    results = fake_results.load_table_results(ROWS, [COLUMN], [claim])

    assert get_best_labels(results) == ["GCN"]
    assert not rank_cells(results.cells_by_column[0], False).differences_from_best
    assert evaluate_claims(results)[0].effects[0].skip_reason == "on different data"
    assert "another version of the data: GAT; RF." in " ".join(build_score_table(results).notes)


def test_cell_on_other_split_is_not_ranked(fake_results):
    add_outdated_cell(fake_results, FOREST, LOW, split="other")
    fake_results.add_cell(COLUMN, GCN, HIGH)
    assert get_best_labels(fake_results.load_table_results(ROWS, [COLUMN])) == ["GCN"]


def test_outdated_cell_on_same_data_is_ranked(fake_results):
    add_outdated_cell(fake_results, FOREST, LOW)
    fake_results.add_cell(COLUMN, GCN, HIGH)
    assert get_best_labels(fake_results.load_table_results(ROWS, [COLUMN])) == ["RF"]


def test_current_and_outdated_runs_do_not_share_cell(fake_results):
    add_outdated_cell(fake_results, GCN, LOW)
    fake_results.add_cell(COLUMN, GCN, HIGH[:2])
    results = fake_results.load_table_results([GCN], [COLUMN])
    (cell,) = results.cells
    assert (cell.scores, cell.is_outdated) == (HIGH[:2], False)
    assert len(results.records) == 5


def test_outdated_cell_has_one_version_of_data(fake_results):
    add_outdated_cell(fake_results, GCN, LOW)
    add_outdated_cell(fake_results, GCN, HIGH[:2], data="other")
    (cell,) = fake_results.load_table_results([GCN], [COLUMN]).cells
    assert (cell.scores, cell.is_outdated) == (LOW[2:], True)


def test_table_names_mixed_devices(fake_results):
    def get_notes():
        results = fake_results.load_table_results([GCN], [COLUMN])
        return " ".join(build_score_table(results).notes)

    fake_results.add_cell(COLUMN, GCN, HIGH)
    assert "devices" not in get_notes()
    fake_results.add_cell(COLUMN, GCN, HIGH[:2], environment={"device": "Fake GPU"})
    assert "round differently: Fake CPU; Fake GPU." in get_notes()


@pytest.mark.parametrize("epochs", [200, 1000])
def test_cell_keeps_its_records_when_a_default_changes(fake_results, monkeypatch, epochs):
    (column,), row = make_columns(["esol"]), make_row("gcn", epochs=epochs, patience=None)
    other_row = make_row("gcn", "Other", epochs=epochs, patience=None, lr=0.1)
    monkeypatch.setitem(SHARED_DEFAULTS["molecules"], "epochs", 200)
    fake_results.add_cell(column, row, [1.0] * 6)
    monkeypatch.setitem(SHARED_DEFAULTS["molecules"], "epochs", 1000)
    cell, other_cell = fake_results.load_table_results([row, other_row], [column]).cells
    assert (cell.scores, cell.is_outdated, other_cell.scores) == ([1.0] * 6, False, [])


def test_row_that_equals_a_new_default_keeps_its_records(fake_results, monkeypatch):
    rows = [GCN, make_row("gcn", "Longer", epochs=1000)]
    monkeypatch.setitem(SHARED_DEFAULTS["molecules"], "epochs", 200)
    for row, scores in zip(rows, (HIGH, LOW), strict=True):
        fake_results.add_cell(COLUMN, row, scores)
    monkeypatch.setitem(SHARED_DEFAULTS["molecules"], "epochs", 1000)
    cells = fake_results.load_table_results(rows, [COLUMN]).cells
    assert [cell.scores for cell in cells] == [HIGH, LOW]
