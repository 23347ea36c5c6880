import pytest
import torch

from models import RWNN
from tests.models.helpers import (
    assert_close_with_gradients,
    build_double_model,
    load_double_sample,
    normalize_symmetrically,
    to_dense_adjacency,
)
from tests.support.samples import load_sample


@pytest.mark.parametrize("dataset", ["enzymes", "openvaccine"])
@pytest.mark.parametrize("kernel_dropout", [0, 1e-9])
def test_rwnn_kernels_match_product_graph(dataset, kernel_dropout):
    data = load_double_sample(dataset)
    model = build_double_model(RWNN, data, steps=3, hidden_graphs=2, kernel_dropout=kernel_dropout)
    graph, is_node_level = data.graphs.index_select(torch.tensor([1])), data.info.level == "node"
    a = to_dense_adjacency(graph)
    if is_node_level:
        a = normalize_symmetrically(a + torch.eye(graph.num_nodes))
    x, kernels = model.embed(graph.x).sigmoid(), []
    for length in range(4):
        for w, z in zip(model.get_hidden_adjacency(), model.z, strict=True):
            s = (x @ z.T).flatten()
            walks = s * (torch.kron(a, w).matrix_power(length) @ s)
            kernels.append(walks.view(len(a) if is_node_level else 1, -1).sum(1))
    actual, expected = model.compute_kernels(graph), torch.stack(kernels, 1)
    assert_close_with_gradients(actual, expected, model.links, model.z, model.embed.weight)


def test_rwnn_hidden_graphs_are_undirected_without_self_loops():
    w = RWNN(load_sample("enzymes").info).get_hidden_adjacency()
    assert torch.equal(w, w.mT)
    assert not w.diagonal(0, 1, 2).any()
    assert w.min() == 0 < w.max()
