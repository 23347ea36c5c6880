import torch
import torch.nn.functional as F

from models import SageGRU
from tests.models.helpers import (
    assert_close_with_gradients,
    build_double_model,
    load_double_sample,
    to_dense_adjacency,
)
from tests.support.samples import get_full_batch


def test_sage_conv_with_lstm_aggregator_matches_loop_over_nodes():
    data = load_double_sample("openvaccine")
    conv = build_double_model(SageGRU, data, aggregator="lstm", embedding=2, width=4).sage
    graphs = get_full_batch(data)
    table = torch.randn(len(graphs.node_table), 6).double().requires_grad_()
    h, u = table[graphs.node_type], []
    for i, adjacency_row in enumerate(to_dense_adjacency(graphs)):
        state = None
        for j in adjacency_row.nonzero()[:, 0]:
            state = conv.lstm(h[j], state)
        u.append(torch.cat([h[i], state[0]]))
    expected = F.normalize(conv.linear(torch.stack(u)).sigmoid())
    assert_close_with_gradients(conv(table, graphs), expected, table, *conv.parameters())
