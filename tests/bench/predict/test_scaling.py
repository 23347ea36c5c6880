import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from bench.predict.scaling import SMOOTHING, ProbabilityScaler


def sample_overconfident_outputs(class_count, row_count=20_000):
    """Return the true probabilities, distorted ones, and labels."""
    rng = np.random.default_rng(0)
    logits = 0.7 * rng.normal(size=(row_count, class_count))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return softmax(logits, 1), softmax(2 * logits + np.arange(class_count) / 3, 1), labels


@pytest.mark.parametrize("class_count", [2, 4])
def test_scaler_recovers_true_probabilities(class_count):
    expected, distorted, labels = sample_overconfident_outputs(class_count)
    actual = ProbabilityScaler.fit(distorted, labels).apply(distorted)
    assert abs(actual - expected).mean() < 0.01 and abs(distorted - expected).mean() > 0.05


def test_binary_scaler_matches_logistic_regression():
    _, distorted, labels = sample_overconfident_outputs(2)
    logits = np.diff(np.log(distorted + SMOOTHING))
    expected = LogisticRegression(alpha=1e-9).fit(logits, labels).predict_proba(logits)
    actual = ProbabilityScaler.fit(distorted, labels).apply(distorted)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("labels", [[], [1, 1], [1, 0] * 50])
def test_scaler_keeps_ranking_with_degenerate_labels(labels):
    probabilities = np.resize([[1.0, 0.0], [0.0, 1.0]], (len(labels), 2))
    scaler, p = ProbabilityScaler.fit(probabilities, np.array(labels, int)), np.linspace(0, 1, 9)
    actual = scaler.apply(np.c_[1 - p, p])[:, 1]
    assert (np.diff(actual) > 0).all() and 0 < actual[0] < actual[-1] < 1
