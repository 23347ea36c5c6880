import numpy as np
import pytest
from scipy import stats

from bench.analysis.claims import evaluate_claims
from bench.core.matrix import CORA_COLUMN as CORA
from bench.core.matrix import make_columns, make_row
from bench.core.study import Claim
from bench.report.tables.claims import build_claim_table, build_verdict_table

GCN, GAT = make_row("gcn"), make_row("gat")
CLAIM = Claim("GAT beats GCN", "source", [("GAT", "GCN")])
GAINS = 0.02 + 0.001 * (np.arange(10) - 4.5)


def add_paired_scores(fake_results, **options):
    fake_results.add_cell(CORA, GCN, [0.6] * 10, **options)
    fake_results.add_cell(CORA, GAT, 0.6 + GAINS, **options)


def test_claim_table_has_gain_and_interval(fake_results):
    add_paired_scores(fake_results)
    table = build_claim_table(fake_results.load_table_results([GCN, GAT], [CORA], [CLAIM]))
    assert table.rows == [
        ["GAT beats GCN", "", "", "", "supported"],
        ["GAT vs GCN", "Cora (sparse)", "+2.00 [+1.78, +2.22] points", "above 0", "supported"],
    ]
    expected = stats.ttest_1samp(GAINS, 0).confidence_interval()
    assert (table.data[0]["low"], table.data[0]["high"]) == pytest.approx(expected)


def test_claim_table_with_outdated_runs(fake_results):
    add_paired_scores(fake_results, key="outdated")
    table = build_claim_table(fake_results.load_table_results([GCN, GAT], [CORA], [CLAIM]))
    assert [row[-1] for row in table.rows] == ["supported (outdated)"] * 2


def test_verdict_table_counts_outcomes(fake_results):
    add_paired_scores(fake_results)
    columns = [CORA, *make_columns(["esol", "freesolv"])]
    results = fake_results.load_table_results([GCN, GAT], columns, [CLAIM])
    assert build_verdict_table(evaluate_claims(results)).rows == [
        ["source", "", "", ""],
        ["GAT beats GCN (study)", "no verdict", "not run", "2 not run, 1 supported"],
    ]
