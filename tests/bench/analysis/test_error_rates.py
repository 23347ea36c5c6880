"""Seeded simulations of error rates and power. docs/protocol.md quotes what `pytest -s` prints."""

from functools import cache
from math import comb

import numpy as np
import pytest
from scipy import optimize, stats

from bench.analysis.claims import (
    CONTRADICTED,
    NEGLIGIBLE,
    SUPPORTED,
    ClaimResult,
    measure_effect,
    pool_effects,
)
from bench.analysis.ranking import Ranking
from bench.analysis.results import Cell
from bench.analysis.ttest import ALPHA, get_overlap_correction, run_paired_ttest
from bench.core.matrix import make_columns
from bench.core.study import Claim
from tests.support import simulation
from tests.support.simulation import LEARNERS

SIMULATION_COUNT = 2000
MAX_ERROR_RATE = ALPHA + 2 * np.sqrt(ALPHA * (1 - ALPHA) / SIMULATION_COUNT)
"""`ALPHA` plus two standard errors of a simulated rate."""
DESIGNS = {
    "one graph": ("cora", "sparse", 30),
    "fixed split": ("esol", "scaffold-fixed", 5),
    "random": ("esol", "random", 5),
    "random, 10 seeds": ("motif-star", "random", 10),
    "scaffold": ("freesolv", "scaffold", 5),
    "kfold": ("esol", "kfold", 10),
    "kfold, 30 seeds": ("esol", "kfold", 30),
    "scaffold-kfold": ("freesolv", "scaffold-kfold", 10),
    "small scaffolds": ("lipophilicity", "scaffold-kfold", 10),
    "10 folds": ("mutag", "kfold", 10),
    "5 folds": ("openvaccine", "kfold", 5),
}
"""A data set, a split and a seed count. Up to a comma, the key is one of `SPLITTERS`."""


def get_design(name):
    dataset_name, split, seed_count = DESIGNS[name]
    return make_columns([dataset_name], split)[0], seed_count


@cache
def simulate_errors(design, learner):
    """Return two equal learners' RMSE [2, simulations, seeds], and the [simulations, test rows]
    differences between their squared errors."""
    (column, seed_count), name = get_design(design), design.partition(",")[0]
    errors = simulation.simulate_squared_errors(
        LEARNERS[learner],
        map(simulation.SPLITTERS[name], range(seed_count)),
        SIMULATION_COUNT,
        is_data_fixed=not get_overlap_correction(column),
        groups=simulation.GROUPS.get(name),
    )
    scores = np.stack([np.sqrt(each.mean(-1, float)) for each in errors], -1)
    return scores, np.hstack([each[0] - each[1] for each in errors])


def index_by_seed(scores):
    return dict(enumerate(scores.tolist()))


def compare_with_best(column, scores_by_model):
    """Return whether each model is separated from the best. Lower scores are better."""
    cells = [Cell(None, column, [], 1, [], [], [], False) for _ in scores_by_model]
    means = dict(zip(cells, -scores_by_model.mean(1), strict=True))
    samples = dict(zip(cells, map(index_by_seed, scores_by_model), strict=True))
    differences = Ranking(means, samples).differences_from_best
    return [cell in differences.by_cell and not differences.is_tied(cell) for cell in cells]


def sample_noise(rng, column, seed_count, model_count):
    """Return [simulations, models, seeds] noise, correlated over seeds as the test assumes.

    The difference between two models has a variance of 1 between seeds.
    """
    independent = rng.normal(size=(SIMULATION_COUNT, model_count, seed_count))
    shared = rng.normal(size=(SIMULATION_COUNT, model_count, 1))
    return (independent + np.sqrt(get_overlap_correction(column, seed_count)) * shared) / np.sqrt(2)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("design", DESIGNS)
def test_false_positive_rate(design, learner):
    (column, _), (scores, _) = get_design(design), simulate_errors(design, learner)
    pairs = (map(index_by_seed, pair) for pair in scores.swapaxes(0, 1))
    rate = np.mean([run_paired_ttest(*pair, column).compute_p_value() < ALPHA for pair in pairs])
    print(f"{design}, {learner}: {rate:.1%}")
    assert rate <= MAX_ERROR_RATE


def test_uncorrected_and_per_example_tests_fail_with_unstable_learner():
    scores, differences = simulate_errors("kfold", "nearest neighbor")
    fold_rate = np.mean(stats.ttest_rel(*scores, axis=1).pvalue < ALPHA)
    example_rate = np.mean(stats.ttest_1samp(differences, 0, axis=1).pvalue < ALPHA)
    print(f"uncorrected: {fold_rate:.1%}, per example: {example_rate:.1%}")
    assert min(fold_rate, example_rate) > 2 * ALPHA


@pytest.mark.parametrize("design", ["one graph", "fixed split", "random", "kfold", "5 folds"])
def test_best_model_is_rarely_separated_from_nine_equal_ones(design):
    column, seed_count = get_design(design)
    noise = sample_noise(np.random.default_rng(2), column, seed_count, 10)
    is_separated = np.array([compare_with_best(column, each) for each in noise])
    print(f"{design}: one {is_separated.mean():.1%}, any {is_separated.any(1).mean():.1%}")
    assert is_separated.mean() <= ALPHA


def compute_detectable_gap(seed_count, variance_factor, correction):
    """Return the gap that a t-test finds with 80 % power, in standard deviations between seeds."""
    critical_value = stats.t.isf(ALPHA / correction / 2, seed_count - 1)
    shift = optimize.brentq(lambda x: stats.nct.sf(critical_value, seed_count - 1, x) - 0.8, 0, 30)
    return shift * np.sqrt(variance_factor)


@pytest.mark.parametrize("design", ["one graph", "fixed split", "random", "kfold", "5 folds"])
def test_power_in_column_of_ten(design):
    column, seed_count = get_design(design)
    factor = 1 / seed_count + get_overlap_correction(column, seed_count)
    pair_gap, gap = (compute_detectable_gap(seed_count, factor, count) for count in (1, 9 / 2))
    # The second model trails the first by `gap`, and the other eight are far behind.
    means = np.array([0, gap, *[10 * gap] * 8])[:, None]
    noise = sample_noise(np.random.default_rng(1), column, seed_count, 10)
    power = np.mean([compare_with_best(column, means + each)[1] for each in noise])
    print(f"{design}: {pair_gap:.2f} s for a pair, {gap:.2f} s in ten, found {power:.1%}")
    assert power == pytest.approx(0.8, abs=0.03)
    if design == "kfold":
        all_pairs_gap = compute_detectable_gap(5, 1 / 5 + 1 / 8, comb(10, 2))
        print(f"five random splits, corrected over all pairs: {all_pairs_gap:.2f} s")
        assert gap <= 0.4 * all_pairs_gap


@pytest.mark.parametrize(
    ("above", "below", "gains_by_pair", "wrong_verdicts"),
    [
        (0, np.inf, [[0]], [SUPPORTED, CONTRADICTED]),
        (0, np.inf, [[0.2, -0.2, 0.1, -0.1], [0.5] * 4], [SUPPORTED, CONTRADICTED]),
        (0, np.inf, [[0] * 4] * 2, [SUPPORTED, CONTRADICTED]),
        (0, np.inf, [[0.05] * 4] * 2, [NEGLIGIBLE, CONTRADICTED]),
        (-0.1, 0.1, [[0.1] * 2], [SUPPORTED, CONTRADICTED]),
    ],
)
def test_verdict_error_rate_at_boundary(above, below, gains_by_pair, wrong_verdicts):
    """Errors are about 1, so a gain of 0.05 is one margin. The data sets differ in their noise."""
    rng, claim = np.random.default_rng(3), Claim("", "", [], above=above, below=below)
    columns = make_columns(["esol", "freesolv", "lipophilicity", "openvaccine"], "kfold")
    effects = [[] for _ in gains_by_pair]
    for pair_effects, gains in zip(effects, gains_by_pair, strict=True):
        for column, gain, scale in zip(columns, gains, [0.05, 0.15, 0.02, 0.05], strict=False):
            noise = sample_noise(rng, column, len(column.list_seeds()), 2)
            samples = (list(map(index_by_seed, s)) for s in [[1 - gain], [1]] + scale * noise)
            pair_effects.append([measure_effect(claim, ("", ""), column, s) for s in samples])
    pooled = [[[pool_effects(each)] for each in zip(*pair, strict=True)] for pair in effects]
    verdicts = [ClaimResult("", claim, list(each)).verdict for each in zip(*pooled, strict=True)]
    rate = np.isin(verdicts, wrong_verdicts).mean()
    print(f"wrongly {' or '.join(wrong_verdicts)}: {rate:.1%}")
    assert rate <= MAX_ERROR_RATE
