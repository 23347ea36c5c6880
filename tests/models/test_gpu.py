"""The models on a GPU against the CPU, on which the other tests check them."""

import pytest
import torch

from bench.core.training import predict_subset
from models import MODELS
from tests.models.cases import (
    ALL_VARIANTS,
    REPRESENTATIVE_DATASETS,
    build_small_model,
    parametrize_cases,
)
from tests.support.samples import fit_model, get_zero_dropout_settings, load_sample, require_gpus

pytestmark = require_gpus(1)
GPU = torch.device("cuda", 0)
ITERATIVE_VARIANTS = [(name, values) for name, values in ALL_VARIANTS if MODELS[name].is_iterative]


def compute_outputs_and_gradients(model, batch):
    outputs, auxiliary_loss = model.forward_rows(batch.graphs, batch.rows)
    (model.loss(outputs, batch.y) + (0 if auxiliary_loss is None else auxiliary_loss)).backward()
    gradients = {name: p.grad.cpu() for name, p in model.named_parameters() if p.grad is not None}
    return gradients | {"outputs": outputs.detach().cpu()}


@parametrize_cases(REPRESENTATIVE_DATASETS, ITERATIVE_VARIANTS)
@pytest.mark.parametrize("with_edges", [True, False])
def test_gpu_outputs_and_gradients_match_cpu(dataset, name, settings, with_edges):
    data, settings = load_sample(dataset), get_zero_dropout_settings(MODELS[name]) | settings
    batch = next(iter(data.build_loader("train")))
    if not with_edges:
        batch = batch._replace(graphs=batch.graphs.filter_entries(~batch.graphs.is_edge))
    expected = compute_outputs_and_gradients(build_small_model(name, data, **settings), batch)
    gpu_model = build_small_model(name, data, **settings).to(GPU)
    actual = compute_outputs_and_gradients(gpu_model, batch.to(GPU))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


@parametrize_cases(REPRESENTATIVE_DATASETS, ITERATIVE_VARIANTS)
def test_gpu_training_is_deterministic(dataset, name, settings):
    def fit_and_predict():
        data = load_sample(dataset, batch_size=5)
        model = fit_model(build_small_model(name, data, epochs=2, **settings), data, GPU)
        return predict_subset(model.to(GPU), data, "test")[0]

    assert torch.equal(fit_and_predict(), fit_and_predict())
