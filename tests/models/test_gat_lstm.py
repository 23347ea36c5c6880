import pytest
import torch
import torch.nn.functional as F

from bench.speed.baselines.pyg import convert_gat_conv
from models import GATLSTM, TimeGATLSTM
from tests.models.helpers import assert_close_with_gradients, build_double_model, load_double_sample


def encode_with_pyg(model, x, graphs):
    for layer in model.gat.layers:
        x = F.elu(convert_gat_conv(layer)(x, graphs.edge_index))
    return x


def test_gat_lstm_matches_loop_over_variables():
    data = load_double_sample("chickenpox")
    model = build_double_model(GATLSTM, data, gat_widths=(4, 6), width=5, head_width=3)
    graph = data.graphs.index_select(torch.tensor([2]))
    last_state = model.lstm(encode_with_pyg(model, graph.x, graph).T)[0][-1:]
    hidden = F.relu(model.hidden(last_state)).view(4, 3)
    expected = torch.stack([hidden[v] @ model.weight[v] + model.bias[v] for v in range(4)])
    assert_close_with_gradients(model(graph), expected, model.weight, *model.lstm.parameters())


@pytest.mark.parametrize("gat_widths", [(4, 6), ()])
def test_time_gat_lstm_matches_loop_over_lags(gat_widths):
    data = load_double_sample("chickenpox")
    model = build_double_model(TimeGATLSTM, data, gat_widths=gat_widths, width=5, head_width=3)
    graphs = data.graphs.index_select(torch.tensor([2, 0]))
    lags = [x_t[:, None] for x_t in graphs.x.T]
    if gat_widths:
        lags = [torch.cat([x_t, encode_with_pyg(model, x_t, graphs)], 1) for x_t in lags]
    states = [model.lstm(torch.stack([u_t[v] for u_t in lags]))[0][-1] for v in range(8)]
    expected = model.head(torch.stack(states))
    parameters = [*model.head.parameters(), *model.lstm.parameters()]
    assert_close_with_gradients(model(graphs), expected, *parameters)
