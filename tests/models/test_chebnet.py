import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import ChebConv

from models import ChebNet
from tests.models.helpers import assert_close_with_gradients, build_double_model, load_double_sample


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_chebnet_matches_pyg(order):
    data = load_double_sample("cora")
    model, graphs = build_double_model(ChebNet, data, order=order, widths=(8,)), data.graphs
    x, edge_weight = graphs.x, torch.ones(graphs.edge_index.shape[1]).double()
    for depth, layer in enumerate(model.layers):
        weights = {f"lins.{k}.weight": linear.weight.T for k, linear in enumerate(layer.linears)}
        x = torch.func.functional_call(
            ChebConv(x.shape[1], layer.out_channels, order + 1),
            weights | {"bias": layer.bias},
            (x, graphs.edge_index, edge_weight),
            {"lambda_max": 2.0},
        )
        x = x if depth else F.elu(x)
    assert_close_with_gradients(model(graphs), x, *model.parameters())
