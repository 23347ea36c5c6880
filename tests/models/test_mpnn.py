"""Graphs in which nearly every edge has its own type."""

import pytest
import torch
from torch.profiler import profile

from datamodules.random_graph import RandomGraph
from models import EGCN, EIGNN, MPNN, egcn, mpnn
from tests.models.helpers import assert_close_with_gradients, build_double_model, load_double_sample


@pytest.mark.parametrize("model_class", [MPNN, EIGNN])
@pytest.mark.parametrize("dataset", ["esol", "cora"])
def test_factored_form_equals_one_matrix_per_type(model_class, dataset, monkeypatch):
    data = load_double_sample(dataset)
    model, results = build_double_model(model_class, data, width=8, edge_width=5), []
    for is_factored in (False, True):
        monkeypatch.setattr(MPNN, "uses_factored_form", lambda *_, value=is_factored: value)
        outputs, auxiliary_loss = model.forward_with_auxiliary_loss(data.graphs)
        results.append(outputs if auxiliary_loss is None else outputs + auxiliary_loss)
    assert_close_with_gradients(*results, *model.parameters())


@pytest.mark.parametrize("model_class", [MPNN, EIGNN])
def test_operator_count_is_independent_of_edge_type_count(model_class):
    product_counts = []
    for edge_count in (mpnn.MAX_TYPE_MATRICES, 2 * mpnn.MAX_TYPE_MATRICES):
        data = RandomGraph(200, edge_count, 2, channel_count=8)
        model, (batch,) = model_class(data.info, width=4, edge_width=3), data.train_dataloader()
        with profile() as profiler:
            model.training_step(batch, 0).backward()
        product_counts.append(sum(event.name == "aten::mm" for event in profiler.events()))
    assert 0 < product_counts[0] == product_counts[1] < 100


def test_egcn_output_is_unchanged_by_filtering_edge_types(monkeypatch):
    data = load_double_sample("esol")
    model = build_double_model(EGCN, data)
    graphs = data.graphs.index_select(torch.arange(1))
    expected = model(graphs)
    monkeypatch.setattr(egcn, "MAX_UNFILTERED_TYPES", 0)
    torch.testing.assert_close(model(graphs), expected)
