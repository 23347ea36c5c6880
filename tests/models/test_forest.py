import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from models import Forest
from models.forest import TreeEnsemble, unpack_fingerprints
from tests.support.samples import get_full_batch, load_sample


@pytest.mark.parametrize("estimator_class", [RandomForestRegressor, RandomForestClassifier])
def test_tree_ensemble_matches_scikit_learn(estimator_class):
    random = np.random.RandomState(0)
    bits = (random.rand(200, 30) < 0.3).astype(np.uint8)
    y = (bits[:, :3].sum(1) + random.randn(200) > 1).astype(float)
    estimator = estimator_class(10, random_state=0).fit(bits[:150], y[:150])
    ensemble = TreeEnsemble()
    ensemble.load_estimator(estimator)
    is_classifier = estimator_class is RandomForestClassifier
    expected = estimator.predict_proba(bits)[:, 1] if is_classifier else estimator.predict(bits)
    np.testing.assert_allclose(ensemble(torch.tensor(bits)), expected, atol=1e-6)


def test_forest_defaults_match_moleculenet():
    data = load_sample("tox21")
    estimator = Forest(data.info).build_estimator(seed=0)
    assert (estimator.n_estimators, estimator.class_weight) == (500, "balanced")
    assert unpack_fingerprints(get_full_batch(data)).shape == (20, 1024)
