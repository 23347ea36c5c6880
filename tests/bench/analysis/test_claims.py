from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bench.analysis.claims import evaluate_claims
from bench.core.matrix import CORA_COLUMN as CORA
from bench.core.matrix import STUDIES, make_columns, make_row
from bench.core.study import Claim

ESOL, FREESOLV = make_columns(["esol", "freesolv"])
GCN, GAT = make_row("gcn"), make_row("gat")
SUPERIORITY = Claim("GAT beats GCN", "source", [("GAT", "GCN")])
EQUIVALENCE = Claim("GAT equals GCN", "source", SUPERIORITY.pairs, above=-0.01, below=0.01)
NONINFERIORITY = Claim("GAT is competitive", "source", SUPERIORITY.pairs, above=-0.01)


def add_paired_scores(fake_results, column, difference, noise=0.001, **options):
    """Write cells in which GAT's mean score is GCN's plus `difference`."""
    seeds = np.array(column.list_seeds())
    gcn_scores = 0.6 + 0.02 * seeds
    gat_scores = gcn_scores + difference + noise * (seeds - seeds.mean())
    fake_results.add_cell(column, GCN, gcn_scores, **options)
    fake_results.add_cell(column, GAT, gat_scores, **options)


def evaluate_claim(fake_results, claim, *columns):
    (result,) = evaluate_claims(fake_results.load_table_results([GCN, GAT], columns, [claim]))
    return result


@pytest.mark.parametrize(
    ("claim", "column", "difference", "noise", "expected"),
    [
        (SUPERIORITY, CORA, 0.02, 0.001, "supported"),
        (SUPERIORITY, CORA, -0.02, 0.001, "contradicted"),
        (SUPERIORITY, CORA, 0.002, 0.01, "inconclusive"),
        (SUPERIORITY, CORA, 0.0, 0.001, "negligible"),
        (SUPERIORITY, CORA, 0.007, 0.001, "negligible"),
        (SUPERIORITY, CORA, 0.009, 0.001, "supported"),
        # GCN's mean RMSE is 0.64, so the margin is 0.032. The intervals are ± 0.003.
        (SUPERIORITY, ESOL, -0.028, 0.001, "negligible"),
        (SUPERIORITY, ESOL, -0.030, 0.001, "supported"),
        (SUPERIORITY, ESOL, 0.02, 0.001, "contradicted"),
        (EQUIVALENCE, CORA, 0.005, 0.001, "supported"),
        (EQUIVALENCE, CORA, 0.0, 0.01, "inconclusive"),
        (EQUIVALENCE, CORA, 0.03, 0.001, "contradicted"),
        (EQUIVALENCE, CORA, -0.03, 0.001, "contradicted"),
        (NONINFERIORITY, CORA, -0.005, 0.001, "supported"),
        (NONINFERIORITY, CORA, 0.1, 0.001, "supported"),
        (NONINFERIORITY, CORA, -0.01, 0.001, "inconclusive"),
        (NONINFERIORITY, CORA, -0.03, 0.001, "contradicted"),
    ],
)
def test_verdict_with_one_comparison(fake_results, claim, column, difference, noise, expected):
    add_paired_scores(fake_results, column, difference, noise)
    assert evaluate_claim(fake_results, claim, column).verdict == expected


@pytest.mark.parametrize(
    ("second_difference", "expected"),
    [
        (-0.08, ["supported", "supported", "supported"]),
        (0.01, ["supported", "contradicted", "supported"]),
        (0.08, ["supported", "contradicted", "negligible"]),
        (0.16, ["supported", "contradicted", "contradicted"]),
        (None, ["supported", "no verdict", "no verdict"]),
    ],
)
def test_verdict_follows_pooled_effect(fake_results, second_difference, expected):
    add_paired_scores(fake_results, ESOL, -0.08)
    if second_difference is not None:
        add_paired_scores(fake_results, FREESOLV, second_difference)
    result = evaluate_claim(fake_results, SUPERIORITY, ESOL, FREESOLV)
    assert list(map(result.get_outcome, result.effects)) == expected
    assert result.verdict == expected[-1]


def test_pooled_effect_is_mean_gain_in_margins(fake_results):
    add_paired_scores(fake_results, CORA, 0.03)
    add_paired_scores(fake_results, ESOL, -0.032)
    (pooled,) = evaluate_claim(fake_results, SUPERIORITY, CORA, ESOL).deciding_effects
    assert pooled.gain.mean == pytest.approx((3 + 1) / 2)


def test_second_column_of_same_runs_does_not_narrow_pooled_interval(fake_results):
    add_paired_scores(fake_results, CORA, 0.03)
    copy = replace(CORA, label="Training nodes", subset="train")
    single, _, pooled = evaluate_claim(fake_results, SUPERIORITY, CORA, copy).effects
    expected = np.array(single.gain.compute_interval()) / 0.01
    assert pooled.gain.compute_interval() == pytest.approx(expected)


def test_gain_interval_matches_scipy(fake_results):
    add_paired_scores(fake_results, CORA, 0.02)
    (effect,) = evaluate_claim(fake_results, SUPERIORITY, CORA).effects
    expected = stats.ttest_1samp(0.02 + 0.001 * (np.arange(10) - 4.5), 0).confidence_interval()
    assert effect.gain.compute_interval() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gat_scores", "quick", "skip_reason"),
    [
        ([0.9] * 10, True, "quick only"),
        ([0.9] * 9, False, "unfinished"),
        ([0.9] * 9 + [None], False, "with failed runs"),
    ],
)
def test_no_verdict_with_incomplete_results(fake_results, gat_scores, quick, skip_reason):
    fake_results.add_cell(CORA, GCN, [0.5] * 10, quick)
    fake_results.add_cell(CORA, GAT, gat_scores, quick)
    result = evaluate_claim(fake_results, SUPERIORITY, CORA)
    assert result.verdict == "no verdict"
    assert [effect.skip_reason for effect in result.effects] == [skip_reason]


@pytest.mark.parametrize(("shift", "expected"), [(-0.1, "supported"), (0.1, "contradicted")])
def test_verdict_on_motif_distances(fake_results, shift, expected):
    study, untrained = STUDIES["motifs"], 0.3 + 0.01 * np.arange(10)
    for measurement in study.measurements:
        fake_results.add_motif_distances(measurement, untrained * 1.1 + shift, untrained)
    (result,) = evaluate_claims(fake_results.load_results(study))
    assert result.verdict == expected
    assert list(map(result.get_outcome, result.effects)) == [expected] * 6


def test_matrix_claims_refer_to_existing_labels():
    for study in STUDIES.values():
        assert study.control in {"", *(row.label for row in study.rows)}
        for claim in study.claims:
            assert set(claim.columns) <= {column.label for column in study.columns}
            if claim.measurement:
                assert claim.measurement in {each.name for each in study.measurements}
            else:
                labels = {label for pair in claim.pairs for label in pair}
                assert labels <= {row.label for row in study.rows}


def test_pooled_effect_uses_all_seeds_of_each_column(fake_results):
    columns = make_columns(["esol"], "kfold", "random")
    for column in columns:
        add_paired_scores(fake_results, column, 0.01, noise=0.05)
    *effects, pooled = evaluate_claim(fake_results, SUPERIORITY, *columns).effects
    assert pooled.gain.mean == pytest.approx(np.mean([-0.01 / each.margin for each in effects]))


def test_targets_of_one_file_are_not_independent(fake_results):
    columns = [replace(column, source={"path": "data.csv"}) for column in (ESOL, FREESOLV)]
    for column in columns:
        add_paired_scores(fake_results, column, -0.05)
    single, _, pooled = evaluate_claim(fake_results, SUPERIORITY, *columns).effects
    assert pooled.gain.standard_error == pytest.approx(single.gain.standard_error / single.margin)
