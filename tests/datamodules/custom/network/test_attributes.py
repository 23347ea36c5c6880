"""Encoding of node and edge attributes."""

import numpy as np
import pandas as pd
import pytest

from datamodules.custom.network import NetworkReader
from tests.support.network import NODE_COUNT, load_chunk


def test_element_symbols_are_distinct_categories(load_tables, nodes, edges):
    elements = np.tile(["CO", "Co", "Na"], 20)
    data = load_tables(nodes.drop(columns="x").assign(element=elements), edges)
    assert np.array_equal(data.graphs.x, np.tile(np.eye(3), (20, 1)))
    data = load_tables(nodes.assign(label=elements), edges)
    assert sorted(data.dataset.options["classes"]) == ["CO", "Co", "Na"]


def test_case_is_ignored_only_in_words(load_tables, nodes, edges):
    values = ["Rome", "ROME", "rome.", "AABB", "aabb", "Rome"] * 10
    data = load_tables(nodes.drop(columns="x").assign(value=values), edges)
    assert data.get_encoding()["nodes"][0]["categories"] == ["AABB", "aabb", "Rome"]
    assert data.graphs.x[:6].argmax(1).tolist() == [2, 2, 2, 0, 1, 2]


def test_integer_ids_match_their_float_spelling(load_tables, nodes, edges):
    expected = load_tables(nodes, edges).dataset.options
    assert load_tables(nodes, edges.astype(float)).dataset.options == expected
    assert load_tables(nodes.astype({"id": float}), edges).dataset.options == expected


def test_encoding_without_seed_dependent_scaling(write_tables, nodes):
    """This is the encoding of format 1, which ignores case and keeps the first parallel row."""
    encoding = {
        "directed": False,
        "nodes": [{"name": "town", "categories": ["Rome"]}, {"name": "x", "centre": 1, "scale": 2}],
        "edges": [{"name": "kind", "categories": ["p", "q"]}],
    }
    options = write_tables(nodes.assign(town="ROME"), "source,target,kind\n1,2,q\n1,2,p\n2,1,p\n")
    packed = NetworkReader().apply_encoding(load_chunk(options, encoding).packed, encoding)
    assert np.allclose(packed.node_table, np.c_[np.ones(NODE_COUNT), (nodes["x"] - 1) / 2])
    edge_types = packed.edge_type[packed.edge_type > 0]
    assert packed.edge_table[edge_types].tolist() == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("offset", [0, 1e9])
def test_scaling_is_fitted_on_training_nodes(load_tables, write_tables, nodes, edges, seed, offset):
    x = nodes["x"].to_numpy()
    nodes["x"] = x + offset
    data = load_tables(nodes, edges, seed=seed)
    train = x[data.subsets["train"]]
    assert np.allclose(data.graphs.x[:, 0], (x - train.mean()) / train.std(), atol=1e-5)
    other_encoding = load_tables(nodes, edges, seed=seed + 1).get_encoding()
    packed = load_chunk(write_tables(nodes, edges), other_encoding).packed
    packed = NetworkReader().apply_encoding(packed, data.get_encoding())
    assert np.array_equal(packed.node_table, data.graphs.x)


def test_parallel_edges_keep_every_attribute(load_tables, nodes):
    text = "source,target,kind\n1,2,p\n2,1,q\n3,4,p\n4,3,p\n5,6,p\n5,6,p\n5,6,p\n7,8,q\n"
    data = load_tables(nodes, text)
    pairs = list(map(tuple, data.graphs.edge_index.T.tolist()))
    features = dict(zip(pairs, data.graphs.edge_attr[:, :2].tolist(), strict=True))
    expected = {(0, 1): [1, 1], (2, 3): [1, 0], (4, 5): [2, 0], (6, 7): [0, 1]}
    assert features == expected | {pair[::-1]: value for pair, value in expected.items()}
    assert [channel.name for channel in data.info.channels] == ["kind", "parallel edges"]
    categories = data.packed.categories[data.packed.edge_type[data.packed.col > data.packed.row]]
    assert categories.tolist() == [[3, 0], [0, 0], [0, 2], [1, 0]]


def test_rare_values_of_skewed_edge_attribute_get_own_bins(load_tables, nodes):
    weights = [1] * 200 + list(range(2, 14))
    pairs = np.column_stack(np.triu_indices(NODE_COUNT, 1))[: len(weights)] + 1
    data = load_tables(nodes, pd.DataFrame(pairs, columns=["u", "v"]).assign(weight=weights))
    assert len(data.graphs.edge_attr.unique(dim=0)) == 8


def test_unseen_categories_are_flagged_by_row(load_tables, write_tables, nodes, edges):
    nodes["element"], edges["kind"] = ["Co", "Na"] * 30, ["p", "q"] * 30
    encoding = load_tables(nodes, edges).get_encoding()
    nodes.loc[[3, 4], "element"] = ["CO", ""]
    edges.loc[10, "kind"] = "r"
    assert load_chunk(write_tables(nodes[::-1], edges), encoding).warnings == {
        56: "not in the training data: edge kind 'r', element 'CO'",
        49: "not in the training data: edge kind 'r'",
    }
