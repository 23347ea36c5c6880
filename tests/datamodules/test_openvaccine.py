import numpy as np
import torch

from datamodules import load
from datamodules.base import to_graph_batch
from datamodules.openvaccine import FROM_3_PRIME, FROM_5_PRIME, PAIRED, pack_rnas
from tests.support.samples import get_edge_categories


def test_pack_rnas_edges_and_features():
    rna = {"id": "a", "sequence": "GAAC", "structure": "(..)", "predicted_loop_type": "SHHS"}
    graphs = to_graph_batch(pack_rnas([rna, rna], np.zeros((8, 5)), {}, {}))
    # Node 4 starts the second RNA, so an edge between the two would be included.
    links = {edge: link for edge, (link, _) in get_edge_categories(graphs).items() if max(edge) < 5}
    assert links == {
        **dict.fromkeys([(0, 1), (1, 2), (2, 3)], FROM_5_PRIME),
        **dict.fromkeys([(1, 0), (2, 1), (3, 2)], FROM_3_PRIME),
        **dict.fromkeys([(0, 3), (3, 0)], PAIRED),
    }
    assert (FROM_3_PRIME, FROM_5_PRIME, PAIRED) == (0, 1, 2)
    assert graphs.x[0].nonzero().flatten().tolist() == [2, 4, 12]


def test_real_folds_and_private_subset(real_data):
    folds = [load("openvaccine", seed=seed) for seed in range(5)]
    test_indices = np.concatenate([data.subsets["test"] for data in folds])
    assert len(test_indices) == len(set(test_indices)) == 1587
    data = folds[0]
    expected_ids = (real_data / "openvaccine/private_test_scored_ids.txt").read_text().split()
    assert sorted(data.packed.extras["id"][data.subsets["private"]]) == expected_ids
    y = torch.cat([batch.y for batch in data.build_loader("private")])
    assert (~y.isnan()).sum(0).tolist() == [1172 * 91, 1172 * 91, 0, 1172 * 91, 0]
