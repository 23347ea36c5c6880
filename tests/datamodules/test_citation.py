import gzip
import pickle

import numpy as np
import pytest
import torch

from datamodules import DATASETS, load
from datamodules.base import to_graph_batch
from datamodules.citation import Citation
from tests.support.samples import (
    generate_node_graph,
    generate_planetoid_files,
    get_edge_categories,
    load_sample,
)


def test_read_files_direction_and_count_channels():
    # b and c cite a, and a cites c.
    files = {
        "x.content": b"a\t1\t1\tX\nb\t0\t1\tY\nc\t0\t0\tX\n",
        "x.cites": b"a\tb\na\tc\nc\ta\nb\tb\nunlisted\ta\n",
    }
    packed = Citation.read_files(DATASETS["cora"], files)
    expected = {(0, 1): [0, 2], (1, 0): [1, 0], (0, 2): [2, 2], (2, 0): [2, 1]}
    assert get_edge_categories(to_graph_batch(packed)) == expected
    assert packed.node_table.tolist() == [[0.5, 0.5], [0, 1], [0, 0]]
    assert packed.notes == {"self-citations dropped": 1, "citations of unlisted papers dropped": 1}


def test_read_files_restores_order_of_planetoid_test_rows():
    x, y, _ = generate_node_graph(np.random.RandomState(0), 550, 3)
    data = load_sample("pubmed")
    assert np.array_equal(data.packed.node_table > 0, x > 0)
    assert np.array_equal(data.packed.y, y)
    assert data.subsets["test"].tolist() == list(range(530, 550))


def test_read_files_rejects_pickle_with_other_global():
    files = generate_planetoid_files(DATASETS["pubmed"], np.random.RandomState(0))
    files["ind.x.graph"] = pickle.dumps(sorted)
    with pytest.raises(pickle.UnpicklingError, match=r"may not refer to builtins\.sorted"):
        Citation.read_files(DATASETS["pubmed"], files)


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_public_split_matches_pyg(real_data, tmp_path, name):
    from torch_geometric.io import read_planetoid_data

    for path in (real_data / name).glob("ind.*"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (tmp_path / path.name.removesuffix(".gz")).write_bytes(content)
    data, expected = load(name, "public"), read_planetoid_data(str(tmp_path), name)
    torch.testing.assert_close(data.graphs.x, torch.nn.functional.normalize(expected.x, p=1))
    assert torch.equal(data.y, expected.y)
    assert torch.equal(data.graphs.edge_index, expected.edge_index)
    for subset, indices in data.subsets.items():
        assert indices.tolist() == expected[f"{subset}_mask"].nonzero().flatten().tolist()
