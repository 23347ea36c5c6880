from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from bench.analysis.ttest import (
    SCAFFOLD_OVERLAPS,
    average_differences,
    get_overlap_correction,
    run_paired_ttest,
)
from bench.core.matrix import CORA_COLUMN as CORA
from bench.core.matrix import make_columns
from datamodules import splits
from datamodules.catalog import load


def make_column(dataset_name, *split):
    return make_columns([dataset_name], *split)[0]


def index_by_seed(scores):
    return dict(enumerate(map(float, scores)))


def run_ttest_against_zero(differences, column):
    zeros = dict.fromkeys(range(len(differences)), 0.0)
    return run_paired_ttest(index_by_seed(differences), zeros, column)


def test_uncorrected_ttest_matches_scipy():
    rng = np.random.default_rng(0)
    for seed_count in (3, 5, 10):
        first, second = rng.normal(size=(2, seed_count))
        actual = run_paired_ttest(index_by_seed(first), index_by_seed(second), CORA)
        expected = stats.ttest_rel(first, second)
        assert actual.compute_p_value() == pytest.approx(expected.pvalue)
        assert actual.compute_interval() == pytest.approx(expected.confidence_interval())
        corrected_interval = expected.confidence_interval(1 - 0.05 / 6)
        assert actual.compute_interval(6) == pytest.approx(corrected_interval)
        corrected_p_value = multipletests([expected.pvalue, 1, 1], method="bonferroni")[1][0]
        assert actual.compute_p_value(3) == pytest.approx(corrected_p_value)


def test_corrected_ttest_matches_manual_calculation():
    # The differences 1 to 5 have variance 2.5, and 2.5 (1/5 + 1/4) = 1.125.
    result = run_ttest_against_zero([1, 2, 3, 4, 5], make_column("esol"))
    assert result.standard_error**2 == pytest.approx(1.125)
    assert result.compute_interval() == pytest.approx((0.0551, 5.9449), abs=1e-4)


def test_average_of_two_differences_matches_welch_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 3, size=5), rng.normal(size=12)
    actual = average_differences([run_ttest_against_zero(each, CORA) for each in (first, second)])
    expected = stats.ttest_ind(first / 2, -second / 2, equal_var=False)
    assert actual.degrees_of_freedom == pytest.approx(expected.df)
    assert actual.compute_interval() == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize("seed_count", [10, 20, 100])
def test_repeated_cross_validation_keeps_variance_factor(seed_count):
    correction = get_overlap_correction(make_column("esol", "kfold"), seed_count)
    assert 1 / seed_count + correction == pytest.approx(1 / 10 + 1 / 8)


def test_ttest_pairs_scores_by_seed():
    result = run_paired_ttest(
        {2: 30.0, 0: 10.0, 1: 20.0, 7: 99.0}, {0: 9.0, 1: 19.0, 2: 29.0}, CORA
    )
    assert (result.mean, result.standard_error, result.seed_count) == (1, 0, 3)
    assert result.compute_p_value() == 0


def test_ttest_with_identical_scores():
    scores = index_by_seed([1, 1, 1])
    assert run_paired_ttest(scores, scores, CORA).compute_p_value() == 1


@pytest.mark.parametrize(
    ("dataset_name", "split", "expected"),
    [
        ("cora", "sparse", 0),
        ("cora", "public", 0),
        ("chickenpox", "time", 0),
        ("esol", "random", 1 / 4),
        ("motif-star", "random", 1 / 4),
        ("mutag", "kfold", 10 / 81),
        ("openvaccine", "kfold", 20 / 72),
        ("freesolv", "scaffold", 78 / 61),
        ("esol", "kfold", 1 / 8),
        ("esol", "scaffold-kfold", 1 / 8),
        ("esol", "scaffold-fixed", 0),
        ("esol", "butina", 0),
    ],
)
def test_overlap_correction_of_builtin_datasets(dataset_name, split, expected):
    assert get_overlap_correction(make_column(dataset_name, split)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("tag", "level", "split", "expected"),
    [
        ("molecules", "graph", "scaffold", 2),
        ("molecules", "graph", "given", 0),
        ("network", "node", "random", 0),
        ("rna", "node", "random", 1 / 4),
    ],
)
def test_overlap_correction_of_custom_datasets(tag, level, split, expected):
    column = make_column("esol")
    dataset = replace(column.dataset, name="custom", tags=(tag,), level=level)
    assert get_overlap_correction(replace(column, dataset=dataset, split=split)) == expected


@pytest.mark.parametrize("dataset_name", ["freesolv", "esol"])
def test_scaffold_overlaps_match_real_splits(dataset_name, real_data):
    scaffolds = load(dataset_name, "scaffold").packed.extras["scaffold"]
    test_subsets = [splits.split_by_group(scaffolds, seed)["test"] for seed in range(100, 160)]
    overlap = np.mean([np.isin(a, b).mean() for a, b in combinations(test_subsets, 2)])
    assert SCAFFOLD_OVERLAPS[dataset_name] - 0.03 < overlap <= SCAFFOLD_OVERLAPS[dataset_name]
