"""Loading a graph from a node table and an edge table."""

import cProfile
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

from bench.predict.splits import build_splits_table
from datamodules.common.errors import InputError
from datamodules.custom.network import NetworkReader
from datamodules.custom.options import FileOptions
from tests.support.network import NODE_COUNT, get_ids_by_subset, load_chunk
from tests.support.samples import get_edge_categories


def test_read_node_and_edge_tables(load_path, network_files):
    nodes, edges = network_files
    edges.write_text(edges.read_text() + "n0,n0,work,1\nn0,unlisted,work,1\n")
    data, messages = load_path(nodes, edges=edges)
    cycle = {(node, (node + 1) % 40) for node in range(40)}
    assert get_edge_categories(data.graphs).keys() == cycle | {(j, i) for i, j in cycle}
    assert "self-loops: line 42" in messages
    assert "unlisted nodes: line 43" in messages
    assert [channel.name for channel in data.info.channels] == ["kind", "weight"]
    # The features are `age` and two categories of `town`, but neither `label` nor `id`.
    assert data.info.features == 3
    age, train = np.arange(40), data.subsets["train"]
    assert np.allclose(data.graphs.x[:, 0], (age - train.mean()) / train.std(), atol=1e-6)
    assert sorted(np.concatenate(list(data.subsets.values()))) == list(range(4, 40))


def test_features_are_invariant_to_column_order_and_total_rows(load_path, network_files):
    nodes, edges = network_files
    expected = load_path(nodes, edges=edges)[0].graphs
    for path, total_row in ((nodes, "Total,780,,"), (edges, "Total,,,260")):
        lines = [*path.read_text().splitlines(), total_row]
        path.write_text("\n".join(",".join(line.split(",")[::-1]) for line in lines))
    data, messages = load_path(nodes, edges=edges)
    assert data.graphs.x[:40].equal(expected.x)
    assert data.graphs.edge_attr.equal(expected.edge_attr)
    assert "1 node(s) have no edge: line 42 'Total'" in messages


def test_directed_option_adds_direction_channel(load_path, network_files):
    nodes, edges = network_files
    edges.write_text("from,to\nn0,n1\nn1,n2\nn2,n1\n")
    graphs = load_path(nodes, edges=edges, directed=True)[0].graphs
    actual = zip(graphs.edge_index.T.tolist(), graphs.edge_attr.argmax(1).tolist(), strict=True)
    assert sorted(actual) == [([0, 1], 1), ([1, 0], 0), ([1, 2], 2), ([2, 1], 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n0\nn1\n", "needs two endpoint"),
        ("n0 n1 {'weight': 2}\n", "dictionaries"),
        ("source,target\n0,1\n", "line 2 has '0'"),
    ],
)
def test_read_rejects_invalid_edge_table(load_path, network_files, text, message):
    nodes, edges = network_files
    edges.write_text(text)
    with pytest.raises(InputError, match=message):
        load_path(nodes, edges=edges)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_graph_is_invariant_to_row_order_column_order_and_index(load_tables, nodes, seed, directed):
    rng = np.random.default_rng(seed)
    nodes["id"] -= seed % 2  # From 0, the index column has the same values as the ids.
    nodes = nodes.assign(element=rng.choice(["Na", "Co", "CO", ""], NODE_COUNT))
    nodes = nodes.assign(x=nodes["x"].mask(rng.random(NODE_COUNT) < 0.1))
    edges = pd.DataFrame(rng.choice(nodes["id"][:20], (300, 2)), columns=["source", "target"])
    edges = edges.assign(kind=rng.choice(list("pqr"), 300), weight=rng.random(300))
    nodes = nodes.rename(columns={"id": "paper_id" if seed < 2 else "id"})
    expected = load_tables(nodes, edges, seed=seed, directed=directed)
    shuffled = [
        table.sample(frac=1, random_state=rng, ignore_index=True)[rng.permutation(table.columns)]
        for table in (nodes, edges)
    ]
    for index in (False, True):
        actual = load_tables(*shuffled, index=index, seed=seed, directed=directed)
        assert actual.dataset.options == expected.dataset.options
        assert actual.graphs.x.equal(expected.graphs.x)
        assert get_ids_by_subset(actual) == get_ids_by_subset(expected)


def test_splits_and_predictions_follow_file_order(load_tables, write_tables, nodes, edges):
    nodes = nodes.sample(frac=1, random_state=0)
    data = load_tables(nodes, edges)
    table = build_splits_table(data.dataset, data.split, [0])
    assert table["id"].astype(int).tolist() == nodes["id"].tolist()
    assert table["label"].tolist() == nodes["label"].tolist()
    chunk = load_chunk(write_tables(nodes, edges), data.get_encoding())
    assert np.allclose(chunk.packed.node_table[:, 0], nodes["x"].to_numpy()[chunk.rows])


def test_large_graph_is_read_without_per_cell_calls_or_copies(tmp_path):
    node_count, feature_count, rng = 20_000, 64, np.random.default_rng(0)
    features = rng.normal(size=(feature_count, node_count)).astype(np.float32)
    ids = np.arange(node_count)
    nodes = {"id": ids, "label": ids % 3} | {f"x{i:02}": x for i, x in enumerate(features)}
    edges = {"source": np.tile(ids, 2), "target": rng.integers(node_count, size=2 * node_count)}
    options = FileOptions(tmp_path / "nodes.csv", edges=tmp_path / "edges.csv", targets=("label",))
    pyarrow.csv.write_csv(pa.table(nodes), options.path)
    pyarrow.csv.write_csv(pa.table(edges), options.edges)

    tracemalloc.start()
    try:
        with cProfile.Profile() as profile:
            packed = NetworkReader().read_training_input(options).packed
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert np.array_equal(packed.node_table, features.T)
    assert sum(entry.callcount for entry in profile.getstats()) < features.size / 5
    # The file's text takes 2.7 times the array's size, and a Python string per cell 14 times.
    assert peak_bytes < 6 * features.nbytes
