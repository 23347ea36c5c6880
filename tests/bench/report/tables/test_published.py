import pytest

from bench.core.baselines import UNTUNED_SUFFIX, build_node_study
from bench.core.matrix import STUDIES, make_row
from bench.report.tables.published import build_published_table, load_published_scores

STUDY, GAT = STUDIES["planetoid"], make_row("gat")


def test_published_scores_refer_to_existing_cells():
    assert load_published_scores()
    for entry in load_published_scores():
        study = STUDIES[entry["study"]]
        assert entry["column"] in [c.label.removesuffix(UNTUNED_SUFFIX) for c in study.columns]
        assert entry["row"] in ["", *(row.label for row in study.rows)]
        assert entry["source"] and entry["where_seen"]


def test_published_table_with_full_results(fake_results):
    fake_results.add_cell(STUDY.columns[0], GAT, [0.82] * 30)
    table = build_published_table(fake_results.load_results(STUDY))
    assert table.rows[1][1:5] == ["GAT", "82.0 ± 0.0 (30)", "83.0 ± 0.7", "Veličković et al. 2018‡"]
    assert (table.data[1]["mean"], table.data[1]["our_mean"]) == pytest.approx((0.83, 0.82))


def test_published_table_is_omitted_for_quick_results(fake_results):
    fake_results.add_cell(STUDY.columns[0], GAT, [0.5] * 2, quick=True)
    assert build_published_table(fake_results.load_results(STUDY)) is None


def test_published_table_with_untuned_column(fake_results):
    study = build_node_study({}).filter_by_names(["minesweeper"], [])
    fake_results.add_cell(study.columns[0], study.rows[0], [0.95] * 10)
    table = build_published_table(fake_results.load_results(study))
    assert table.rows[0][0].startswith("Minesweeper (untuned)")
    assert "3 of the 10 splits" in table.rows[0][-1]
    assert (table.data[0]["mean"], table.data[0]["our_mean"]) == pytest.approx((0.9786, 0.95))
