import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import datamodules
from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.options import FileOptions
from datamodules.custom.tu import TUReader
from tests.support.samples import get_edge_categories


def save_with_decimal_commas(path, table):
    text = "".join(";".join(map(str, row)) + "\n" for row in table)
    path.write_text(text.replace(".", ",") + ";\n")


def test_read_directory_and_archive(load_path, tu_directory):
    data, _ = load_path(tu_directory)
    archive = shutil.make_archive(str(tu_directory), "zip", tu_directory.parent, tu_directory.name)
    assert load_path(Path(archive))[0].dataset.options == data.dataset.options
    assert np.diff(data.packed.ptr).tolist() == [3 + index % 4 for index in range(30)]
    assert data.get_encoding()["classes"] == ["-1", "1"]
    edges = get_edge_categories(data.graphs).keys()
    assert {(0, 1), (1, 0), (1, 2)} <= edges
    assert (2, 3) not in edges


@pytest.mark.parametrize(
    "save_table",
    [
        np.savetxt,
        partial(np.savetxt, delimiter="\t", header="a comment", newline="\r\n\r\n"),
        partial(np.savetxt, fmt='"%g"', delimiter=",", encoding="utf-16"),
        save_with_decimal_commas,
    ],
)
def test_read_with_other_delimiters_and_encodings(load_path, tu_directory, save_table):
    attributes = np.arange(2 * len(np.loadtxt(tu_directory / "PATHS_node_labels.txt"))) / 4
    np.savetxt(tu_directory / "PATHS_node_attributes.txt", attributes.reshape(-1, 2), "%g", ", ")
    expected = load_path(tu_directory)[0].dataset.options
    for path in tu_directory.iterdir():
        save_table(path, np.loadtxt(path, delimiter=",", ndmin=2))
    assert load_path(tu_directory)[0].dataset.options == expected


@pytest.mark.parametrize(
    ("table_name", "text", "message"),
    [
        ("A", "1, 999\n", "must name two nodes"),
        ("A", "1, 2\n1, 5\n", "edge 2 of A joins two graphs"),
        ("A", "source, target\n", "PATHS_A.txt must contain numbers"),
        ("A", "#VALUE!, 2\n2, 3\n", "#VALUE!"),
        ("A", "1, 2.5\n", "integers, not 2.5"),
        ("node_attributes", "0,5\t1,5\n", "must contain numbers"),
        ("node_attributes", "2\n0,5\n", "decimals or columns"),
        ("node_attributes", "nan\n", "contains NaN"),
        ("graph_labels", "1\n", "1 lines for 30 graphs"),
        ("graph_labels", "", "no file that ends in _graph_labels.txt"),
        ("graph_indicator", "2\n1\n", "ascending order"),
    ],
)
def test_read_rejects_invalid_table(load_path, tu_directory, table_name, text, message):
    (tu_directory / f"PATHS_{table_name}.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_path(tu_directory)


def test_read_rejects_several_datasets(load_path, tu_directory):
    shutil.copytree(tu_directory, tu_directory.with_name("COPY"))
    with pytest.raises(InputError, match="several data sets"):
        load_path(tu_directory.parent)


def test_read_archive_matches_built_in_dataset(real_data):
    actual = datamodules.load_file(real_data / "mutag/MUTAG.zip")
    expected = datamodules.load("mutag")
    for field in ("x", "edge_index", "edge_attr"):
        assert getattr(actual.graphs, field).equal(getattr(expected.graphs, field))
    assert actual.y.equal(expected.y)
    assert actual.dataset.name != "mutag"


def load_table(directory, name):
    return np.loadtxt(directory / f"PATHS_{name}.txt", delimiter=",", ndmin=2)


def save_table(directory, name, *columns):
    np.savetxt(directory / f"PATHS_{name}.txt", np.column_stack(columns), "%g", ", ")


def read_for_prediction(directory, encoding):
    reader = TUReader()
    chunk = reader.read_prediction_input(FileOptions(directory), encoding, ()).chunk_loaders[0]()
    return reader.apply_encoding(chunk.packed, encoding)


def test_further_label_columns_are_features(load_path, tu_directory):
    first_column_only, _ = load_path(tu_directory)
    for name in ("node_labels", "edge_labels"):
        labels = load_table(tu_directory, name)
        save_table(tu_directory, name, labels, np.arange(len(labels)) % 4)
    data, _ = load_path(tu_directory)
    assert data.graphs.x[:, -4:].argmax(1).tolist() == [k % 4 for k in range(len(data.graphs.x))]
    edges = get_edge_categories(data.graphs)
    assert [tuple(edges[edge]) for edge in [(0, 1), (2, 1), (3, 4)]] == [(1, 0), (0, 1), (0, 2)]
    for module in (data, first_column_only):
        packed = read_for_prediction(tu_directory, module.get_encoding())
        assert np.array_equal(packed.node_table, module.packed.node_table)
        assert np.array_equal(packed.edge_table, module.packed.edge_table)


def test_edge_attributes_are_channels(load_path, tu_directory):
    edges = load_table(tu_directory, "A").astype(int)
    (tu_directory / "PATHS_edge_labels.txt").unlink()
    edges = np.vstack([edges, edges[:, ::-1]])
    expected = np.random.default_rng(0).integers(3, size=len(edges))
    save_table(tu_directory, "A", edges)
    save_table(tu_directory, "edge_attributes", expected / 10)
    data, _ = load_path(tu_directory)
    categories = get_edge_categories(data.graphs)
    assert [categories[i - 1, j - 1][1] for i, j in edges.tolist()] == expected.tolist()
    packed = read_for_prediction(tu_directory, data.get_encoding())
    assert np.array_equal(packed.edge_type, data.packed.edge_type)
    assert np.array_equal(packed.edge_table, data.packed.edge_table)


def test_attributes_are_fitted_on_training_graphs(load_path, tu_directory):
    node_graphs = load_table(tu_directory, "graph_indicator")[:, 0] - 1
    edge_graphs = node_graphs[load_table(tu_directory, "A")[:, 0].astype(int) - 1]
    train_graphs = load_path(tu_directory)[0].subsets["train"]
    encodings = []
    for offset in (0, 1000):
        for name, graphs in (("node_attributes", node_graphs), ("edge_attributes", edge_graphs)):
            values = np.arange(len(graphs)) + offset * ~np.isin(graphs, train_graphs)
            save_table(tu_directory, name, values)
        encodings.append(load_path(tu_directory)[0].get_encoding())
    assert encodings[0] == encodings[1]
    assert len(encodings[0]["edge_bounds"][0]) == 7


def test_graph_label_columns_are_binary_targets(load_path, tu_directory):
    save_table(tu_directory, "graph_labels", [0, 1] * 15, [1, -1, 0] * 10)
    with pytest.raises(InputError, match=r"graph_labels has '-1'.*--missing"):
        load_path(tu_directory)
    data, _ = load_path(tu_directory, missing=("-1",))
    assert np.array_equal(data.packed.y[:3], [[0, 1], [1, np.nan], [0, 0]], equal_nan=True)


def test_graphs_with_missing_label_are_in_no_subset(load_path, tu_directory):
    save_table(tu_directory, "graph_labels", [0, 1, -1] * 10)
    data, _ = load_path(tu_directory, missing=("-1",))
    assert sorted(np.hstack([*data.subsets.values()])) == [k for k in range(30) if k % 3 < 2]
    assert data.get_encoding()["classes"] == ["0", "1"]


def test_parallel_edges_with_different_labels_are_rejected(load_path, tu_directory):
    save_table(tu_directory, "A", [1, 2, 1], [2, 3, 2])
    save_table(tu_directory, "edge_labels", [0, 0, 1])
    with pytest.raises(InputError, match=r"edges 1 and 3 of A .* differ in edge_labels"):
        load_path(tu_directory)


def test_node_limit_is_checked_before_parsing(load_path, tu_directory, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 100)
    (tu_directory / "PATHS_A.txt").write_text("not numbers\n")
    with pytest.raises(InputError, match="exceeds the limit of 100"):
        load_path(tu_directory)
