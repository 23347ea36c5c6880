import math
from fractions import Fraction

import numpy as np
import pytest

from bench.predict import conformal
from bench.predict.conformal import compute_intervals


@pytest.mark.parametrize("counts", [(9,), (19,), (5, 0, 14), (10,) * 10])
@pytest.mark.parametrize("coverage", ["0.9", "0.5"])
def test_compute_intervals_matches_definition(counts, coverage, monkeypatch):
    monkeypatch.setattr(conformal, "BLOCK_SIZE", 50)
    rng = np.random.default_rng(0)
    predictions, residuals = rng.normal(size=(len(counts), 7)), list(map(rng.random, counts))
    lower, upper = compute_intervals(predictions, residuals, float(coverage))
    level, n = Fraction(coverage), sum(counts)
    for row, centers in enumerate(predictions.T):
        pairs = [(mu, r) for mu, each in zip(centers, residuals, strict=True) for r in each]
        assert (
            lower[row] == sorted(mu - r for mu, r in pairs)[math.floor((1 - level) * (n + 1)) - 1]
        )
        assert upper[row] == sorted(mu + r for mu, r in pairs)[math.ceil(level * (n + 1)) - 1]


@pytest.mark.parametrize("count", [0, 8])
def test_compute_intervals_with_too_few_residuals(count):
    assert np.isnan(compute_intervals(np.zeros((1, 3)), [np.ones(count)], 0.9)).all()


@pytest.mark.parametrize("fold_count", [1, 10])
def test_intervals_cover_new_points_under_heavy_tailed_noise(fold_count):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(100):
        x = rng.normal(size=300)
        y, folds = 2 * x + rng.standard_t(3, 300), np.arange(200).reshape(10, 20)
        predictions, residuals = [], []
        for fold in folds[:fold_count]:
            train = np.setdiff1d(folds, fold)
            fitted = np.polyval(np.polyfit(x[train], y[train], 1), x)
            predictions.append(fitted[200:])
            residuals.append(abs(y - fitted)[fold])
        lower, upper = compute_intervals(np.array(predictions), residuals, 0.9)
        is_covered.append((lower <= y[200:]) & (y[200:] <= upper))
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.02)
