from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bench.core.matrix import CORA_COLUMN as CORA
from bench.core.matrix import make_columns, make_row
from bench.core.run import FIRST_DEVELOPMENT_SEED
from bench.core.study import Row, Study
from bench.report.formats import Bold
from bench.report.tables.differences import build_control_table, build_difference_table
from bench.report.tables.scores import build_score_table
from models.catalog import MODELS

(ESOL,) = make_columns(["esol"])
GCN, GAT, GIN, MLP, RF = map(make_row, ("gcn", "gat", "gin", "mlp", "rf"))
SPLIT_EFFECTS = np.array([0.0, 0.2, 0.4, 0.1, 0.3])
NOISE = np.array([0.01, -0.01, 0.02, -0.02, 0.0])


def format_column(fake_results, rows, column, build_table=build_score_table):
    """Return the cell texts of a table that has only `column`."""
    table = build_table(fake_results.load_table_results(rows, [column]))
    return [text for _, text in table.rows]


def get_bold_mask(texts):
    return [isinstance(text, Bold) for text in texts]


def test_cell_has_mean_sample_std_and_seed_count(fake_results):
    fake_results.add_cell(CORA, GCN, [0.7, 0.8] * 5)
    table = build_score_table(fake_results.load_table_results([GCN], [CORA]))
    assert table.header == ["Model", "Cora (sparse)\naccuracy (%) ↑"]
    assert table.rows == [["GCN", "75.0 ± 5.3 (10)"]]
    assert table.data[0]["mean"] == pytest.approx(0.75)
    assert table.data[0]["std"] == pytest.approx(np.std([0.7, 0.8] * 5, ddof=1))


def test_small_scores_have_three_significant_digits(fake_results):
    fake_results.add_cell(ESOL, MLP, 1e-5 * (1 + SPLIT_EFFECTS))
    assert format_column(fake_results, [MLP], ESOL) == ["0.0000120 ± 0.0000016 (5)"]


@pytest.mark.parametrize(("column", "expected"), [(CORA, [False, True]), (ESOL, [True, False])])
def test_best_cell_depends_on_metric_direction(fake_results, column, expected):
    fake_results.add_cell(column, GCN, [0.5] * len(column.list_seeds()))
    fake_results.add_cell(column, GAT, [0.6] * len(column.list_seeds()))
    assert get_bold_mask(format_column(fake_results, [GCN, GAT], column)) == expected


def test_equal_means_are_both_bold(fake_results):
    for row in (GCN, GAT):
        fake_results.add_cell(CORA, row, [1.0] * 10)
    assert get_bold_mask(format_column(fake_results, [GCN, GAT], CORA)) == [True, True]


def test_failed_missing_partial_outdated_and_inapplicable_cells(fake_results):
    chebnet, constant = make_row("chebnet"), make_row("constant")
    rows = [GCN, GAT, MLP, RF, GIN, chebnet, constant]
    fake_results.add_cell(CORA, GCN, [0.9] * 9 + [None])
    fake_results.add_cell(CORA, GAT, [None] * 10)
    fake_results.add_cell(CORA, GIN, [0.95] * 4)
    fake_results.add_cell(CORA, chebnet, [0.5] * 10, key="outdated")
    fake_results.add_cell(CORA, constant, [0.4] * 10)
    texts = format_column(fake_results, rows, CORA)
    assert texts == [
        "90.0 ± 0.0 (9 of 10, 1 failed)",
        "failed",
        "missing",
        "n/a",
        "95.0 ± 0.0 (4 of 10)",
        "50.0 ± 0.0 (10, outdated)",
        "40.0 ± 0.0 (10)",
    ]
    assert get_bold_mask(texts) == [False] * 5 + [True, False]
    differences = format_column(fake_results, rows, CORA, build_difference_table)
    assert differences[:5] == ["not ranked", "not ranked", "not ranked", "n/a", "not ranked"]


def test_paired_test_detects_difference_smaller_than_split_variation(fake_results):
    fake_results.add_cell(ESOL, MLP, 1 + SPLIT_EFFECTS)
    fake_results.add_cell(ESOL, RF, 1.05 + SPLIT_EFFECTS + NOISE)
    fake_results.add_cell(ESOL, GIN, 1.01 + SPLIT_EFFECTS - NOISE)
    rows = [MLP, RF, GIN]
    assert format_column(fake_results, rows, ESOL) == [
        "1.200 ± 0.158 (5)",
        "1.250 ± 0.165 (5)",
        "1.210 ± 0.152 (5) ≈",
    ]
    table = build_difference_table(fake_results.load_table_results(rows, [ESOL]))
    half_width = stats.t.ppf(1 - 0.05 / 2, 4) * NOISE.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    interval = table.data[0]["low"], table.data[0]["high"]
    assert interval == pytest.approx((0.05 - half_width, 0.05 + half_width))
    assert [text for _, text in table.rows] == [
        "best",
        "+0.0500 [+0.0206, +0.0794]",
        "+0.0100 [−0.0194, +0.0394] ≈",
    ]


def test_variants_are_averaged_within_each_seed(fake_results):
    pooled_row = Row("Pooled", MODELS["mlp"], ({"lr": 0.1}, {"lr": 0.2}))
    for seed, effect in enumerate(SPLIT_EFFECTS):
        for run, score in zip(ESOL.list_runs(pooled_row, False, [seed]), (1.0, 3.0), strict=True):
            fake_results.add_run(run, score + effect)
    fake_results.add_cell(ESOL, RF, 1 + SPLIT_EFFECTS + NOISE)
    results = fake_results.load_table_results([pooled_row, RF], [ESOL])
    table = build_score_table(results)
    assert table.rows[0][1] == "2.200 ± 0.158 (5)"
    assert table.data[0]["runs"] == 10
    assert build_difference_table(results).data[0]["seeds"] == 5

    fake_results.directory.get_record_path(run.id).unlink()
    assert format_column(fake_results, [pooled_row], ESOL) == ["2.175 ± 0.171 (4 of 5)"]


def test_ranking_ignores_extra_seeds_of_one_model(fake_results):
    fake_results.add_cell(ESOL, MLP, [*(1.5 + SPLIT_EFFECTS), *[0.1] * 15])
    fake_results.add_cell(ESOL, RF, 1 + SPLIT_EFFECTS + NOISE)
    texts = format_column(fake_results, [MLP, RF], ESOL)
    assert get_bold_mask(texts) == [False, True]
    assert texts[0].endswith("(20)")


def test_no_significance_test_for_quick_runs_or_two_seeds(fake_results):
    # The second iteration also checks that full results take precedence over quick ones.
    for quick, seed_count in ((True, 5), (False, 2)):
        fake_results.add_cell(ESOL, MLP, [1.0] * seed_count, quick)
        fake_results.add_cell(ESOL, RF, [2.0] * seed_count, quick)
        results = fake_results.load_table_results([MLP, RF], [ESOL])
        assert results.quick == quick
        assert build_difference_table(results) is None
        assert "No gap was tested" in build_score_table(results).notes[0]


def test_development_seeds_are_excluded(fake_results):
    fake_results.add_cell(ESOL, MLP, [1.0] * 5)
    fake_results.add_run(ESOL.list_runs(MLP, False, [FIRST_DEVELOPMENT_SEED])[0], 9.0)
    assert format_column(fake_results, [MLP], ESOL) == ["1.000 ± 0.000 (5)"]


def test_training_scores_are_not_ranked(fake_results):
    fake_results.add_cell(CORA, GCN, [1.0] * 10)
    texts = format_column(fake_results, [GCN], replace(CORA, subset="train"))
    assert get_bold_mask(texts) == [False]


def test_batch_dependence_is_stated_on_its_row(fake_results):
    fake_results.add_cell(ESOL, GCN, [1.0, 1.2], is_batch_dependent=True)
    fake_results.add_cell(ESOL, GAT, [1.0, 1.2])
    table = build_score_table(fake_results.load_table_results([GCN, GAT], [ESOL]))
    assert ["batch-dependent" in text for _, text in table.rows] == [True, False]
    assert any(note.startswith("Batch-dependent: GCN.") for note in table.notes)


def test_control_table_has_differences_from_control(fake_results):
    fake_results.add_cell(ESOL, MLP, 1 + SPLIT_EFFECTS + NOISE)
    fake_results.add_cell(ESOL, RF, 1.05 + SPLIT_EFFECTS)
    fake_results.add_cell(ESOL, GIN, 1.06 + SPLIT_EFFECTS - NOISE)
    study = Study("study", "Study", [MLP, RF, GIN], [ESOL])
    assert build_control_table(fake_results.load_results(study)) is None
    table = build_control_table(fake_results.load_results(replace(study, control="RF")))
    assert [text for _, text in table.rows] == [
        "−0.0500 [−0.0871, −0.0129]",
        "control",
        "+0.0100 [−0.0271, +0.0471] ≈",
    ]
    assert [each["control"] for each in table.data] == ["RF", "RF"]


def test_mean_rank_matches_scipy(fake_results):
    accuracies, errors, rows = np.array([0.7, 0.9, 0.7]), np.array([2, 3, 1]), [GCN, GAT, GIN, RF]
    for row, accuracy, error in zip(rows, accuracies, errors, strict=False):
        fake_results.add_cell(CORA, row, [accuracy] * 10)
        fake_results.add_cell(ESOL, row, [error] * 5)
    # The forest does not apply to Cora, so it has no mean rank and affects no other.
    fake_results.add_cell(ESOL, RF, [0.5] * 5)
    table = build_score_table(fake_results.load_table_results(rows, [CORA, ESOL]))
    expected = (stats.rankdata(-accuracies) + stats.rankdata(errors)) / 2
    assert [each["mean_rank"] for each in table.data[::2]] == [*expected, None]
    assert [row[-1] for row in table.rows] == ["2.25", "2.00", "1.75", "n/a"]
    assert get_bold_mask(row[-1] for row in table.rows) == [False, False, True, False]


@pytest.mark.parametrize(
    ("capped_count", "last_score", "is_marked"),
    [(3, 0.98, True), (2, 0.98, False), (5, 0.995, False)],
)
def test_cell_is_marked_if_capped_runs_still_improve(
    fake_results, capped_count, last_score, is_marked
):
    row = make_row("mlp", epochs=8)
    for seed, run in enumerate(ESOL.list_runs(row, False)):
        scores = [2.0, *[1.0] * (6 if seed < capped_count else 5), last_score]
        fake_results.add_run(run, 1.0, epochs=len(scores), curve={"val_score": scores})
    table = build_score_table(fake_results.load_table_results([row], [ESOL]))
    assert ("*" in table.rows[0][1]) == is_marked
    assert table.data[0]["converged"] != is_marked


@pytest.mark.parametrize(
    ("split", "expected"),
    [("scaffold", "not MoleculeNet's split"), ("scaffold-fixed", "as in MoleculeNet")],
)
def test_note_tells_scaffold_splits_apart(fake_results, split, expected):
    (column,) = make_columns(["esol"], split)
    fake_results.add_cell(column, RF, [1.0] * 5)
    table = build_score_table(fake_results.load_table_results([RF], [column]))
    assert any(expected in note for note in table.notes)
