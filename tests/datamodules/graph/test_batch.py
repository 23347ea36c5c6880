import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from tests.support.samples import load_sample


@pytest.mark.parametrize("seed", range(4))
def test_index_select_matches_pyg_collation(seed):
    graphs = load_sample("esol").graphs
    indices = torch.from_numpy(np.random.RandomState(seed).randint(20, size=7))
    data_list = []
    for start, end in zip(graphs.ptr[indices], graphs.ptr[indices + 1], strict=True):
        edge_mask = (graphs.edge_index[0] >= start) & (graphs.edge_index[0] < end)
        edge_index = graphs.edge_index[:, edge_mask] - start
        data_list.append(Data(graphs.x[start:end], edge_index, graphs.edge_attr[edge_mask]))
    actual, expected = graphs.index_select(indices), Batch.from_data_list(data_list)
    for field in ("x", "edge_index", "edge_attr", "batch", "ptr"):
        assert torch.equal(getattr(actual, field), expected[field])
    assert torch.equal(actual.pattern.row[actual.pattern.reverse], actual.pattern.col)
