import pytest
import torch
from torch import nn
from torch_geometric.nn import GINConv, GINEConv

from models import GIN
from tests.models.helpers import assert_close_with_gradients, build_double_model, load_double_sample
from tests.support.samples import get_full_batch


@pytest.mark.parametrize(("dataset", "conv_class"), [("proteins", GINConv), ("mutag", GINEConv)])
def test_gin_conv_matches_pyg(dataset, conv_class):
    data = load_double_sample(dataset)
    layer, graphs = build_double_model(GIN, data).layers[1], get_full_batch(data)
    x = torch.randn(graphs.num_nodes, 32).double().requires_grad_()
    edge_inputs = [layer.edge(graphs.edge_attr)] if conv_class is GINEConv else []
    conv = conv_class(nn.Identity())
    conv.eps = layer.eps
    expected = layer.mlp(conv(x, graphs.edge_index, *edge_inputs))
    assert_close_with_gradients(layer(x, graphs)[:, 0], expected, x, *layer.parameters())
