import numpy as np
import pytest
import torch

from datamodules import DATASETS, download, load
from datamodules.base import to_graph_batch
from datamodules.common.errors import InputError
from datamodules.npz_graph import NpzGraph, pack_node_arrays
from tests.support.samples import load_sample, serialize_arrays

# Nodes 0 and 1 are linked in both directions, 1 and 2 in one, and node 3 only to itself.
DENSE_ARRAYS = {
    "node_features": np.array([[1, 0], [0, 2], [0, 0], [3, 4]], np.float32),
    "node_labels": np.array([0, 1, 1, 0]),
    "edges": np.array([[0, 1], [1, 0], [2, 1], [3, 3]]),
    "train_masks": np.array([[True, False, False, False]]),
    "val_masks": np.array([[False, False, False, True]]),
    "test_masks": np.array([[False, True, False, False]]),
}
CSR_ARRAYS = {
    "attr_data": np.array([1, 2, 3, 4], np.float32),
    "attr_indices": np.array([0, 1, 0, 1]),
    "attr_indptr": np.array([0, 1, 2, 2, 4]),
    "attr_shape": np.array([4, 2]),
    "adj_data": np.ones(4),
    "adj_indices": np.array([1, 0, 1, 3]),
    "adj_indptr": np.arange(5),
    "adj_shape": np.array([4, 4]),
    "labels": np.array([0, 1, 1, 0]),
    "train": np.array([0]),
    "valid": np.array([3]),
    "test": np.array([1]),
}


def copy_raw_files(name, real_data, directory):
    """Write the uncompressed raw files of the data set `name` to `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    files = download.fetch_files(name, DATASETS[name].splits["public"], real_data)
    for file_name, content in files.items():
        (directory / file_name).write_bytes(content)
    return [directory / file_name for file_name in files]


def assert_same_graph(data, expected):
    assert torch.equal(data.graphs.x, expected.x)
    assert torch.equal(data.y.flatten().long(), expected.y)
    assert torch.equal(data.graphs.edge_index.unique(dim=1), expected.edge_index.unique(dim=1))


@pytest.mark.parametrize("arrays", [DENSE_ARRAYS, CSR_ARRAYS], ids=["dense", "csr"])
def test_pack_node_arrays_layouts(arrays):
    packed = pack_node_arrays(arrays, "multiclass")
    graphs = to_graph_batch(packed)
    assert graphs.x.tolist() == [[1, 0], [0, 2], [0, 0], [3, 4]]
    assert sorted(graphs.edge_index.T.tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert packed.y.tolist() == [0, 1, 1, 0]
    assert packed.extras["part"].tolist() == [[0], [2], [-1], [1]]
    assert packed.notes == {"self-loops dropped": 1}


def test_pack_node_arrays_binary_labels_are_one_column():
    assert pack_node_arrays(DENSE_ARRAYS, "binary").y.tolist() == [[0], [1], [1], [0]]


def test_pack_node_arrays_rejects_overlapping_subsets():
    with pytest.raises(InputError, match=r"1 node\(s\) are in more than one subset"):
        pack_node_arrays(CSR_ARRAYS | {"test": np.array([0, 1])}, "multiclass")


def test_pack_node_arrays_rejects_csr_index_out_of_bounds():
    with pytest.raises(ValueError, match="must be < 2"):
        pack_node_arrays(CSR_ARRAYS | {"attr_indices": np.array([0, 1, 0, 2])}, "multiclass")


def test_read_files_never_unpickles():
    def read_with_object_array(name):
        content = serialize_arrays(**DENSE_ARRAYS | {name: np.array([0, 1, 1, 0], object)})
        return NpzGraph.read_files(DATASETS["chameleon"], {"x.npz": content})

    assert read_with_object_array("metadata").num_nodes == 4
    with pytest.raises(ValueError, match="allow_pickle=False"):
        read_with_object_array("node_labels")


def test_create_splits_selects_split_by_seed():
    train_nodes = [load_sample("squirrel", seed=s).subsets["train"].tolist() for s in (3, 4, 103)]
    assert train_nodes[0] == train_nodes[2] != train_nodes[1]


@pytest.mark.parametrize("name", ["roman-empire", "minesweeper", "chameleon", "squirrel"])
def test_heterophilous_graph_matches_pyg(real_data, tmp_path, name):
    from torch_geometric.datasets import HeterophilousGraphDataset

    # PyG lacks the two filtered graphs, so each file is read under one name that it has.
    (path,) = copy_raw_files(name, real_data, tmp_path / "minesweeper" / "raw")
    path.rename(path.with_name("minesweeper.npz"))
    (expected,) = HeterophilousGraphDataset(str(tmp_path), "minesweeper")
    assert_same_graph(data := load(name), expected)
    for data.seed in range(10):
        for subset, indices in data.create_splits(data.packed).items():
            expected_mask = expected[f"{subset}_mask"][:, data.seed]
            assert indices.tolist() == expected_mask.nonzero().flatten().tolist()


def test_amazon_photo_matches_pyg_and_split_file(real_data, tmp_path):
    from torch_geometric.io import read_npz

    graph_path, split_path = copy_raw_files("amazon-photo", real_data, tmp_path)
    assert_same_graph(data := load("amazon-photo", seed=7), read_npz(str(graph_path)))
    with np.load(split_path) as expected:
        for subset, name in {"train": "train", "val": "valid", "test": "test"}.items():
            assert data.subsets[subset].tolist() == sorted(expected[name])
