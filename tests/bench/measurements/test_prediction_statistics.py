import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.calibration import calibration_curve

from bench.measurements.prediction_statistics import describe_classification, describe_regression


@pytest.mark.parametrize("seed", range(8))
def test_classification_statistics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    # Rounding makes ties.
    logits = rng.normal(-1, 2, 3000).round(seed % 4) + 0.01
    labels = (rng.random(3000) < expit(0.5 * logits)).astype(float)
    result = describe_classification(logits, labels)
    statistics = result["statistics"]
    assert statistics["ROC-AUC"] == pytest.approx(metrics.roc_auc_score(labels, logits))
    expected_precision = metrics.average_precision_score(labels, logits)
    assert statistics["average precision"] == pytest.approx(expected_precision)

    probabilities, shares, counts = np.array(result["calibration"]).T
    expected_shares, expected_probabilities = calibration_curve(
        labels, expit(logits), n_bins=10, strategy="uniform"
    )
    assert shares == pytest.approx(expected_shares)
    assert probabilities == pytest.approx(expected_probabilities)
    expected_error = np.average(abs(expected_shares - expected_probabilities), weights=counts)
    assert counts.sum() == 3000 and statistics["calibration error"] == pytest.approx(expected_error)

    for curve, area in (("roc", "ROC-AUC"), ("precision_recall", "average precision")):
        x, y = np.array(result[curve]).T
        assert len(x) <= 202
        assert np.trapezoid(y, x) == pytest.approx(statistics[area], abs=0.003)


def test_constant_logits_give_chance_curves():
    result = describe_classification(np.zeros(4), np.array([1.0, 0, 0, 0]))
    assert result["roc"] == [(0, 0), (1, 1)]
    assert result["precision_recall"] == [(0, 0.25), (1, 0.25)]


def test_single_class_has_no_statistics():
    assert describe_classification(np.arange(3.0), np.ones(3)) == {}


def test_regression_statistics_and_sample_with_extreme_errors():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=5000)
    predictions = labels + rng.normal(0.2, 0.5, 5000)
    result = describe_regression(predictions, labels)
    assert result["statistics"] == pytest.approx(
        {
            "MAE": metrics.mean_absolute_error(labels, predictions),
            "mean error": predictions.mean() - labels.mean(),
            "R²": metrics.r2_score(labels, predictions),
        }
    )
    errors, all_errors = np.diff(result["scatter"]).ravel(), predictions - labels
    assert len(errors) == 800
    assert [errors.min(), errors.max()] == pytest.approx([all_errors.min(), all_errors.max()], 1e-5)
