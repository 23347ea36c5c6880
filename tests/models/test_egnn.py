import numpy as np
import pytest
import torch
import torch.nn.functional as F

from datamodules.base import to_graph_batch
from datamodules.common.errors import InputError
from datamodules.graph.packed import pack_graphs, to_undirected
from models import EGNN
from models.egnn import DoublyStochastic
from models.ops.sparse import create_ones_matrix, get_adjacency
from tests.models.helpers import (
    assert_close_with_gradients,
    build_double_model,
    get_edge_categories,
    load_double_sample,
    to_dense_adjacency,
)
from tests.support.samples import load_sample


def normalize_doubly_stochastic(e):
    t = e / e.sum(1, keepdim=True)
    return t @ torch.diag(1 / t.sum(0)) @ t.T


@pytest.mark.parametrize(
    ("has_self_loops", "expected"),
    [
        (True, [[0.4875, 0.325, 0.1875], [0.325, 0.35, 0.325], [0.1875, 0.325, 0.4875]]),
        (False, [[0.5, 0, 0.5], [0, 1, 0], [0.5, 0, 0.5]]),
    ],
)
def test_doubly_stochastic_on_path_graph(has_self_loops, expected):
    edge_index = to_undirected(np.array([[0, 1], [1, 2]]))
    path = to_graph_batch(pack_graphs([3], edge_index, np.eye(3), [0]))
    e = create_ones_matrix(path.pattern, path.x) if has_self_loops else get_adjacency(path)
    factored = DoublyStochastic(e.normalize_rows())
    for matrix in (factored, factored.materialize()):
        torch.testing.assert_close((matrix @ torch.eye(3)[:, None])[:, 0], torch.tensor(expected))


@pytest.mark.parametrize(("form", "widths"), [("C", (8,)), ("A", (8,)), ("A", (4, 4))])
def test_egnn_matches_dense_formula(form, widths):
    data = load_double_sample("cora")
    model, graphs = build_double_model(EGNN, data, form=form, widths=widths), data.graphs
    directed = to_dense_adjacency(graphs, (get_edge_categories(graphs)[:, 0] != 1).double())
    channels = [
        normalize_doubly_stochastic(e + torch.eye(graphs.num_nodes))
        for e in (directed, directed.T, directed + directed.T)
    ]
    x = graphs.x
    for layer in model.layers:
        z = x @ layer.linear.weight
        if form == "A":
            f = F.leaky_relu((z @ layer.a[:, 0])[:, None] + z @ layer.a[:, 1], 0.2).exp()
            channels = [normalize_doubly_stochastic(f * e) for e in channels]
        outputs = [e @ z + layer.bias for e in channels]
        x = F.elu(torch.cat(outputs, 1))
    assert_close_with_gradients(model(graphs), torch.stack(outputs).mean(0), *model.parameters())


def test_egnn_attention_rejects_graph_above_term_limit(monkeypatch):
    monkeypatch.setattr("models.egnn.MAX_TERMS", 100)
    data = load_sample("cora")
    with pytest.raises(InputError, match=r"the limit is 100\. Use form=C"):
        EGNN(data.info, form="A")(data.graphs)
