import networkx as nx
import pytest
import torch

from datamodules.motifs import build_motif
from tests.support.samples import load_sample


@pytest.mark.parametrize(
    ("name", "node_count", "edge_count"),
    [("caveman", 8, 12), ("cycle", 8, 8), ("grid", 9, 12), ("ladder", 8, 10), ("star", 8, 7)],
)
def test_motif_occurs_only_in_class_1(name, node_count, edge_count):
    data = load_sample(f"motif-{name}")
    for index, label in enumerate(data.y.tolist()):
        edge_index = data.graphs.index_select(torch.tensor([index])).edge_index
        subgraph = nx.Graph(edge_index.T.tolist()).subgraph(range(node_count))
        assert (len(subgraph), subgraph.size()) == (node_count, edge_count)
        assert nx.is_connected(subgraph)
        assert nx.is_isomorphic(subgraph, build_motif(name)) == label
