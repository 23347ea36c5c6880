"""Identification of id and endpoint columns, and formats of edge lists."""

import io

import numpy as np
import pandas as pd
import pytest

from datamodules.common.errors import InputError
from tests.support.network import NODE_COUNT


@pytest.mark.parametrize("id_name", ["paper_id", "paper"])
@pytest.mark.parametrize("endpoint_names", [["source", "target"], ["citing", "cited"]])
def test_id_columns_are_selected_by_values(load_tables, nodes, edges, id_name, endpoint_names):
    expected = load_tables(nodes, edges).dataset.options
    nodes, edges = nodes.rename(columns={"id": id_name}), edges.set_axis(endpoint_names, axis=1)
    actual = load_tables(nodes[["x", "label", id_name]], edges, index=True)
    assert actual.dataset.options == expected


def test_ambiguous_id_column_is_rejected(load_tables, nodes, edges):
    expected = load_tables(nodes, edges).packed.col
    nodes = nodes.rename(columns={"id": "paper"}).assign(rank=np.arange(NODE_COUNT, 0, -1))
    with pytest.raises(InputError, match=r"'paper', 'rank'.*'node_id'"):
        load_tables(nodes, edges)
    actual = load_tables(nodes.rename(columns={"paper": "node_id"}), edges)
    assert np.array_equal(actual.packed.col, expected)


def test_id_column_that_matches_worse_than_index_is_rejected(load_tables, nodes, edges):
    with pytest.raises(InputError, match="several columns that match"):
        load_tables(nodes, edges - 1, index=True)


@pytest.mark.parametrize("start", [0, 1])
def test_integer_attribute_is_not_id_for_row_number_endpoints(load_tables, nodes, edges, start):
    ages = np.random.default_rng(0).permutation(75)[:NODE_COUNT]
    nodes = nodes.drop(columns="id").assign(age=ages)
    with pytest.raises(InputError, match=rf"'age'.*row numbers from {start}.*'node_id'"):
        load_tables(nodes, edges - 1 + start)
    with pytest.raises(InputError, match=r"'age'.*matches only.*'node_id'"):
        load_tables(nodes, edges + 5)


@pytest.mark.parametrize(
    ("id_name", "index", "offset", "alternative"),
    [
        ("node_id", True, -1, "the index column"),
        ("id", False, -1, "the row numbers from 0"),
        ("id", False, 1, "the row numbers from 1"),
    ],
)
def test_off_by_one_endpoints_are_rejected(
    load_tables, nodes, edges, id_name, index, offset, alternative
):
    if offset > 0:
        nodes["id"] -= offset
    else:
        edges += offset
    edges.loc[NODE_COUNT] = [5, 999]  # An unlisted node under either numbering.
    with pytest.raises(InputError, match=rf"ambiguous.*{alternative}.*'node_id'"):
        load_tables(nodes.rename(columns={"id": id_name}), edges, index)


@pytest.mark.parametrize("id_name", ["node_id", "id", "paper_id", "paper"])
@pytest.mark.parametrize("index", [False, True])
def test_edges_of_unlisted_nodes_are_reported(
    write_tables, load_path, nodes, edges, id_name, index
):
    nodes = nodes[nodes["id"] != 30].rename(columns={"id": id_name})
    files = write_tables(nodes.assign(**{id_name: nodes[id_name] + 100}), edges + 100, index)
    data, messages = load_path(files.path, edges=files.edges)
    assert data.graphs.edge_index.shape[1] == 2 * (NODE_COUNT - 2)
    assert "unlisted nodes: line 31; line 38" in messages


@pytest.mark.parametrize("value_counts", [(60, 24, 18), (60, 24, 6), (60, 5, 60), (60, 60, 40)])
def test_ambiguous_headerless_columns_are_rejected(load_tables, nodes, value_counts):
    rows = np.random.default_rng(0).integers(value_counts, size=(300, 3)) + 1
    with pytest.raises(InputError, match=r"3 column.*no header.*'source' and 'target'"):
        load_tables(nodes, "".join("{} {} {}\n".format(*row) for row in rows))


def test_headerless_integer_weights_are_attribute(load_tables, nodes, edges):
    edges = pd.concat(edges.assign(target=np.roll(nodes["id"], shift)) for shift in range(1, 6))
    edges["weight"] = np.random.default_rng(0).integers(1, 6, len(edges))
    expected = load_tables(nodes, edges).graphs
    actual = load_tables(nodes, edges.to_csv(sep=" ", header=False, index=False)).graphs
    assert actual.edge_index.equal(expected.edge_index)
    assert actual.edge_attr.equal(expected.edge_attr)


@pytest.mark.parametrize("first_time", [1, 1_700_000_000])
@pytest.mark.parametrize("target_count", [5, 20, NODE_COUNT])
@pytest.mark.parametrize("sort_key", ["time", "source"])
def test_headerless_leading_time_is_never_endpoint(
    load_tables, nodes, first_time, target_count, sort_key
):
    rows = np.random.default_rng(0).integers((NODE_COUNT, NODE_COUNT, target_count), size=(300, 3))
    edges = pd.DataFrame(rows + np.array([first_time, 1, 1]), columns=["time", "source", "target"])
    edges = edges[edges["source"] != edges["target"]].sort_values(sort_key)
    text = edges.to_csv(sep=" ", header=False, index=False)
    if first_time == 1:
        with pytest.raises(InputError, match=r"3 column.*no header.*'source' and 'target'"):
            load_tables(nodes, text)
    else:
        expected = load_tables(nodes, edges).graphs.edge_index
        assert load_tables(nodes, text).graphs.edge_index.equal(expected)


def test_ambiguous_endpoint_columns_are_rejected(load_tables, nodes, edges):
    edges = edges.set_axis(["buyer", "seller"], axis=1)
    with pytest.raises(InputError, match=r"3 column.*'source' and 'target'"):
        load_tables(nodes, edges.assign(broker=3))
    with pytest.raises(InputError, match="direction"):
        load_tables(nodes, edges, directed=True)


def test_default_pandas_header_is_not_read_as_edge(load_tables, nodes, edges):
    nodes["id"] -= 1
    edges = (edges - 1).sample(frac=1, random_state=0, ignore_index=True)
    expected = load_tables(nodes, edges).dataset.options
    edges = edges.set_axis([0, 1], axis=1)
    assert load_tables(nodes, edges, index=True).dataset.options == expected
    with pytest.raises(InputError, match="an edge or the default header"):
        load_tables(nodes, edges)


@pytest.mark.parametrize(
    ("preamble", "row_format"),
    [
        ("", "{} {}\n"),
        ("", "{}\t{}\n"),
        ("", "{},{}\n"),
        ("", "  {}   {} \r\n"),
        ("", "{} {} 1\n"),
        ("", "{} {}\n# A comment, with a comma\n"),
        ("", "{:e} {:e}\n"),
        ("source target\n", "{} {}\n"),
        ("row,col\n", "{},{}\n"),
        ("col,row,data\n", "{1},{0},1.0\n"),
        ("#FromNodeId\tToNodeId\n", "{}\t{}\n"),
        ("#target,source\n", "{1},{0}\n"),
        ("A graph from 2024\n\nu v\n", "{} {}\n"),
        ("% sym unweighted\n% 60 60\n", "{} {}\n"),
        ("# Directed graph\n# Nodes: 60 Edges: 60\n# FromNodeId\tToNodeId\n", "{}\t{}\n"),
    ],
)
def test_edge_list_formats(load_tables, nodes, edges, preamble, row_format):
    expected = load_tables(nodes, edges, directed=True).dataset.options
    rows = np.roll(edges.to_numpy(), 3, axis=0)
    text = preamble + "".join(row_format.format(*row) for row in rows)
    assert load_tables(nodes, text, directed=True).dataset.options == expected


def test_savetxt_edge_list_is_read(load_tables, nodes, edges):
    nodes["id"], edges, text = nodes["id"] + 123_456_789, edges + 123_456_789, io.StringIO()
    np.savetxt(text, edges)
    expected = load_tables(nodes, edges).dataset.options
    assert load_tables(nodes, text.getvalue()).dataset.options == expected


def test_rounded_endpoints_are_rejected(load_tables, nodes, edges):
    nodes["id"], text = nodes["id"] + 1_234_500, io.StringIO()
    np.savetxt(text, edges + 1_234_500, fmt="%g")
    with pytest.raises(InputError, match=r"must name nodes.*'1.2345e\+06'"):
        load_tables(nodes, text.getvalue())


def test_edge_list_comments_keep_line_numbers(load_path, network_files):
    nodes, edges = network_files
    edges.write_text("# A comment\nn0 n1\n# Another\n\nn1 n1\nn1 n2\n")
    assert "self-loops: line 5." in load_path(nodes, edges=edges)[1]


@pytest.mark.parametrize("id_name", [None, "", "Unnamed: 0", "paper"])
@pytest.mark.parametrize("isolated_ids", [[], [1], [NODE_COUNT], [1, NODE_COUNT]])
@pytest.mark.parametrize("unlisted_ids", [[], [999]])
def test_index_beside_one_based_ids_never_shifts_edges(
    load_tables, nodes, edges, id_name, isolated_ids, unlisted_ids
):
    edges = edges[~edges.isin(isolated_ids).any(axis=1)]
    expected = load_tables(nodes, edges).graphs.edge_index
    nodes = nodes.drop(columns="id") if id_name is None else nodes.rename(columns={"id": id_name})
    text = edges.to_csv(index=False) + "".join(f"5,{each}\n" for each in unlisted_ids)
    if id_name is None or NODE_COUNT in isolated_ids or unlisted_ids:
        with pytest.raises(InputError, match="'node_id'"):
            load_tables(nodes, text, index=True)
    else:
        assert load_tables(nodes, text, index=True).graphs.edge_index.equal(expected)


def test_index_is_id_if_endpoints_include_zero(load_tables, nodes, edges):
    edges = edges[~edges.isin([NODE_COUNT]).any(axis=1)]
    expected = load_tables(nodes, edges).graphs.edge_index
    actual = load_tables(nodes.drop(columns="id"), edges - 1, index=True)
    assert actual.graphs.edge_index.equal(expected)
