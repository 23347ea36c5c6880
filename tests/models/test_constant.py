import pytest

from bench.core.training import predict_subset
from models import Constant
from tests.support.samples import fit_model, load_sample


def test_constant_predicts_training_mean():
    data = load_sample("esol")
    predictions, _ = predict_subset(fit_model(Constant(data.info), data), data, "test")
    training_mean = data.y[data.subsets["train"]].mean().item()
    assert predictions.flatten().tolist() == pytest.approx([training_mean] * 2)
