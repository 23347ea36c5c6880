import torch.nn.functional as F

from models import MLP
from tests.models.helpers import assert_close_with_gradients, build_double_model, load_double_sample


def test_mlp_matches_dense_formula():
    data = load_double_sample("cora")
    model = build_double_model(MLP, data)
    first, second = (layer.linear for layer in model.layers)
    expected = F.elu(data.graphs.x @ first.weight + first.bias) @ second.weight + second.bias
    assert_close_with_gradients(model(data.graphs), expected, *model.parameters())
