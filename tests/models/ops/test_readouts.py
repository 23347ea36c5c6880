import pytest
import torch
import torch.nn.functional as F

from models.ops.readouts import DiffPool, global_add_pool, global_max_pool, global_mean_pool
from models.ops.sparse import get_normalized_adjacency
from tests.models.helpers import (
    assert_close_with_gradients,
    assert_float32_close_with_gradients,
    load_double_sample,
    normalize_symmetrically,
    to_dense_adjacency,
)
from tests.support.samples import get_full_batch, load_sample


@pytest.mark.parametrize(
    ("pool", "reduce"),
    [(global_add_pool, torch.sum), (global_mean_pool, torch.mean), (global_max_pool, torch.amax)],
)
def test_global_pool_matches_reduction_per_graph(pool, reduce):
    graphs = get_full_batch(load_sample("esol"))
    x = torch.randn(graphs.num_nodes, 19, requires_grad=True)
    expected = torch.stack([reduce(x_k, 0) for x_k in x.split(graphs.ptr.diff().tolist())])
    assert_float32_close_with_gradients(pool(x, graphs), expected, x)


def test_diffpool_and_link_loss_match_dense_formula():
    graphs, pool = get_full_batch(load_double_sample("esol")), DiffPool(6, 8, 3).double()
    x = torch.randn(graphs.num_nodes, 6).double().requires_grad_()
    readouts, losses = [], []
    for k, x_k in enumerate(x.split(graphs.ptr.diff().tolist())):
        a = to_dense_adjacency(graphs.index_select(torch.tensor([k])))
        a_bar = normalize_symmetrically(a + torch.eye(len(a)))
        s = (a_bar @ x_k @ pool.assign.weight).softmax(1)
        pooled_x = s.T @ F.elu(a_bar @ x_k @ pool.embed.weight)
        pooled_a = s.T @ a_bar @ s + torch.eye(3)
        readouts.append(F.elu(pooled_a / pooled_a.sum(1, True) @ pooled_x @ pool.mix.weight).sum(0))
        losses.append(torch.linalg.norm(a - s @ s.T) / len(a) ** 2)
    readout, link_loss = pool(x, get_normalized_adjacency(graphs), graphs)
    assert_close_with_gradients(readout, torch.stack(readouts), x, *pool.parameters())
    assert_close_with_gradients(link_loss, torch.stack(losses).mean(), x, pool.assign.weight)
