import numpy as np
import pytest

from datamodules import DATASETS, load
from tests.support.samples import load_sample


@pytest.mark.parametrize("name", DATASETS)
def test_subsets_are_disjoint_and_deterministic(name):
    first, second = load_sample(name, seed=3).subsets, load_sample(name, seed=3).subsets
    indices = np.concatenate(list(first.values()))
    assert len(set(indices)) == len(indices)
    assert all(np.array_equal(first[subset], second[subset]) for subset in first)


@pytest.mark.parametrize("name", DATASETS)
def test_is_single_graph_matches_graph_count(name):
    assert DATASETS[name].is_single_graph == (load_sample(name).packed.num_graphs == 1)


@pytest.mark.parametrize(
    ("name", "split", "graph_count", "node_count", "edge_count", "subset_sizes", "note_counts"),
    [
        ("cora", "sparse", 1, 2708, 5278, [135, 406, 2167], []),
        ("cora", "public", 1, 2708, 5278, [140, 500, 1000], []),
        ("citeseer", "dense", 1, 3312, 4536, [1987, 662, 663], [17, 124]),
        ("citeseer", "public", 1, 3327, 4552, [120, 500, 1000], [15, 124]),
        ("pubmed", "public", 1, 19717, 44324, [60, 500, 1000], [3]),
        ("amazon-photo", "public", 1, 7650, 119081, [4590, 1530, 1530], [1]),
        ("roman-empire", "public", 1, 22662, 32927, [11331, 5665, 5666], []),
        ("minesweeper", "public", 1, 10000, 39402, [5000, 2500, 2500], []),
        ("chameleon", "public", 1, 890, 8854, [409, 287, 194], []),
        ("squirrel", "public", 1, 2223, 46998, [1053, 718, 452], []),
        ("tox21", "random", 7804, 145233, 150901, [6243, 780, 781], [8, 19, 122]),
        ("freesolv", "scaffold", 639, 5597, 5385, [511, 64, 64], [3, 3]),
        ("lipophilicity", "random", 4200, 113568, 123899, [3360, 420, 420], [98]),
        ("esol", "random", 1127, 14990, 15428, [901, 113, 113], [1, 13]),
        ("mutag", "kfold", 188, 3371, 3721, [152, 17, 19], []),
        ("proteins", "kfold", 1113, 43471, 81044, [900, 101, 112], []),
        ("enzymes", "kfold", 600, 19580, 37282, [486, 54, 60], []),
        ("imdb-binary", "kfold", 1000, 19773, 96531, [810, 90, 100], [193062]),
        ("chickenpox", "time", 497, 497 * 20, 497 * 41, [298, 99, 100], [20, 24]),
    ],
)
def test_load_real_data_sizes(
    real_data, name, split, graph_count, node_count, edge_count, subset_sizes, note_counts
):
    data = load(name, split)
    assert data.graphs.num_graphs == graph_count
    assert data.graphs.num_nodes == node_count
    assert data.graphs.edge_index.shape[1] == 2 * edge_count
    assert list(map(len, data.subsets.values())) == subset_sizes
    assert sorted(data.packed.notes.values()) == note_counts


def test_public_tag_is_limited_to_planetoid_splits():
    tags = {name: DATASETS[name].get_tags("public") for name in ("pubmed", "roman-empire")}
    assert tags == {
        "pubmed": ("citation", "pubmed", "public"),
        "roman-empire": ("network", "roman-empire"),
    }
