import torch

from models.ops.recurrent import BiGRU
from tests.models.helpers import assert_float32_close_with_gradients


def test_bigru_matches_torch_gru():
    gru, x = BiGRU(20, 16, num_layers=2, dropout=0.0), torch.randn(9, 5, 20, requires_grad=True)
    expected = gru.layers[1](gru.layers[0](x)[0])[0]
    assert_float32_close_with_gradients(gru(x), expected, x, *gru.parameters(), tolerance=1e-5)
