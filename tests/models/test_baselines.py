"""The models' outputs and gradients against the baselines of `bench speed`."""

import pytest
import torch

from bench.speed.baselines.training import Baseline
from models import MODELS
from tests.models.helpers import build_double_model, load_double_sample


@pytest.mark.parametrize(
    ("name", "dataset", "form", "settings"),
    [
        *((name, "cora", form, {}) for name in ("gcn", "gat") for form in ("example", "tuned")),
        *(
            (name, "esol", form, {})
            for name in ("gcn", "gat", "mpnn", "eignn")
            for form in ("example", "tuned")
        ),
        ("gcn", "proteins", "example", {}),
        ("egcn", "cora", "example", {"keep": 1}),
        *((name, "tox21", "example", {}) for name in ("egcn", "egnn", "weave")),
        ("rwnn", "enzymes", "example", {}),
        *(
            ("sage-gru", "openvaccine", "example", {"aggregator": aggregator})
            for aggregator in ("mean", "conv", "pooling", None)
        ),
    ],
)
def test_model_matches_baseline(name, dataset, form, settings):
    data = load_double_sample(dataset)
    data.subsets["val"] = data.subsets["train"]
    model = build_double_model(MODELS[name].load_class(), data, **settings)
    baseline = Baseline(model, data, form)
    (suite_batch,), (baseline_batch,) = data.build_loader("val"), baseline.val_loader
    actual, suite_loss = model.forward_rows(suite_batch.graphs, suite_batch.rows)
    expected, baseline_loss = baseline.forward(baseline_batch)
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-6)

    # Only EIGNN's auxiliary loss is comparable: PyG normalizes DiffPool's differently.
    grad_output = torch.randn_like(actual)
    ((actual * grad_output).sum() + (suite_loss if name == "eignn" else 0)).backward()
    ((expected * grad_output).sum() + (baseline_loss if name == "eignn" else 0)).backward()
    # A baseline copies the model's weights, so this converts the gradients to its layout.
    for parameter in model.parameters():
        parameter.data = parameter.grad
    converted, network = Baseline(model, data, form).network, baseline.network
    for gradient, parameter in zip(converted.parameters(), network.parameters(), strict=True):
        torch.testing.assert_close(gradient.data, parameter.grad, atol=1e-4, rtol=1e-4)
    for suite_buffer, baseline_buffer in zip(converted.buffers(), network.buffers(), strict=True):
        if suite_buffer.is_floating_point():
            torch.testing.assert_close(suite_buffer, baseline_buffer, atol=1e-5, rtol=1e-5)
