"""Graph classification data sets from the TUDataset collection."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule, get_node_mask
from datamodules.catalog import DatasetSpec
from datamodules.graph.bins import fit_bin_bounds
from datamodules.graph.packed import (
    CONSTANT_CHANNEL,
    Array,
    PackedGraphs,
    encode_one_hot,
    find_unique_rows,
    pack_graphs,
    to_undirected,
)
from datamodules.task import Channel
from datamodules.tu_format import LABEL_TABLES, parse_tables, split_label_columns


class TU(GraphDataModule):
    """Node features are standardized attributes and one-hot labels, or without those the degree.

    Each column of edge labels or of discretized edge attributes is a channel.
    The folds are those of Errica et al. (2020) where they exist, and otherwise stratified.
    """

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        tables = parse_tables({name: content.decode() for name, content in files.items()})
        classes, y = np.unique(tables["graph_labels"][:, 0], return_inverse=True)
        packed, extras = pack_tables(tables, y), {"classes": classes}
        for name, content in files.items():
            if name.endswith("_splits.json"):
                extras["folds"] = _read_folds(content, len(y))
        return replace(packed, extras=packed.extras | extras)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        if "folds" not in packed.extras:
            return splits.split_kfold(len(packed.y), self.dataset.repeats, self.seed, packed.y)
        return splits.split_by_assignment(packed.extras["folds"][self.seed % self.dataset.repeats])

    def fit_preprocessing(self, packed: PackedGraphs, train_indices: Array) -> PackedGraphs:
        node_types = packed.node_type[get_node_mask(packed, train_indices)]
        attribute_count = int(packed.extras["attributes"])
        attributes = packed.node_table[node_types, :attribute_count].astype(np.float64)
        std = attributes.std(0)
        self.attribute_mean, self.attribute_std = attributes.mean(0), np.where(std > 0, std, 1)
        self.edge_bounds: list[list[float]] = []
        if "edge_attributes" in packed.extras:
            is_train = get_node_mask(packed, train_indices)[packed.row[packed.edge_type > 0]]
            columns = packed.extras["edge_attributes"][is_train].T
            self.edge_bounds = list(map(fit_bin_bounds, columns))
        packed = standardize_attributes(packed, self.attribute_mean, self.attribute_std)
        return discretize_edge_attributes(packed, self.edge_bounds)

    def get_encoding(self) -> dict[str, Any]:
        extras = self.packed.extras
        return {
            "format": "tu",
            "targets": ["label"],
            "classes": list(map(str, extras.get("classes", ()))),
            "labels": {
                name: extras[name].tolist() for name in extras if name.startswith(LABEL_TABLES)
            },
            "centre": self.attribute_mean.tolist(),
            "scale": self.attribute_std.tolist(),
        } | ({"edge_bounds": self.edge_bounds} if self.edge_bounds else {})


def pack_tables(
    tables: dict[str, Array], y: Array, vocabularies: dict[str, Any] | None = None
) -> PackedGraphs:
    """Pack the output of `parse_tables` as undirected graphs.

    `vocabularies` has the label values of each label column to use, named as by
    `split_label_columns`. The default is all columns, with the values in `tables`.
    The extra `edge_attributes` is the input of `discretize_edge_attributes`.
    """
    columns = split_label_columns(tables)
    labels = {
        name: np.unique(values)
        for name, values in (columns if vocabularies is None else vocabularies).items()
    }
    # Omitting the last label keeps the index of an out-of-vocabulary label in range.
    indices = {name: np.searchsorted(values[:-1], columns[name]) for name, values in labels.items()}
    node_labels, edge_labels = (
        [name for name in labels if name.startswith(table_name)] for table_name in LABEL_TABLES
    )

    node_counts = np.unique(tables["graph_indicator"][:, 0], return_counts=True)[1]
    raw_edges = tables["A"].T - 1
    node_count, edge_index = int(node_counts.sum()), to_undirected(raw_edges)
    blocks = [tables["node_attributes"]] if "node_attributes" in tables else []
    extras = {"attributes": np.array(sum(block.shape[1] for block in blocks)), **labels}
    blocks += [encode_one_hot(indices[name][:, None], [len(labels[name])]) for name in node_labels]
    x = np.hstack(blocks or [np.bincount(edge_index[0], minlength=node_count)[:, None]])

    channels = [Channel(name.replace("_labels", ""), len(labels[name])) for name in edge_labels]
    categories = None
    if edge_labels:
        lines = _find_edge_lines(raw_edges, edge_index)
        categories = np.column_stack([indices[name][lines] for name in edge_labels])
    if "edge_attributes" in tables:
        # Packed entries are sorted by target, which is the order of the reversed `edge_index`.
        lines = _find_edge_lines(raw_edges, edge_index[::-1])
        extras["edge_attributes"] = tables["edge_attributes"][lines]

    distinct_count = len(np.unique(raw_edges[0] * node_count + raw_edges[1]))
    return pack_graphs(
        node_counts,
        edge_index,
        x,
        y,
        channels=channels or CONSTANT_CHANNEL,
        categories=categories,
        extras=extras,
        notes={"repeated edge lines dropped": raw_edges.shape[1] - distinct_count},
    )


def discretize_edge_attributes(packed: PackedGraphs, bounds: list[list[float]]) -> PackedGraphs:
    """Add a channel for each edge attribute, whose bins are separated by its `bounds`."""
    if not bounds:
        return packed
    is_edge = packed.edge_type > 0
    bins = map(np.digitize, packed.extras["edge_attributes"].T, bounds)
    categories = np.column_stack([packed.categories[packed.edge_type[is_edge]], *bins])
    channels = (
        *packed.channels,
        *(Channel(f"attribute_{index}", len(each) + 1) for index, each in enumerate(bounds)),
    )
    sizes = [channel.size for channel in channels]
    first_edges, inverse = find_unique_rows(categories)
    edge_type = np.zeros_like(packed.edge_type)
    edge_type[is_edge] = inverse + 1
    categories = np.vstack([sizes, categories[first_edges]])
    return replace(
        packed,
        edge_type=edge_type,
        categories=categories,
        edge_table=encode_one_hot(categories, sizes),
        channels=channels,
    )


def standardize_attributes(packed: PackedGraphs, mean: Array, std: Array) -> PackedGraphs:
    """Standardize the node attributes, which are the first `len(mean)` node features."""
    node_table = packed.node_table.copy()
    node_table[:, : len(mean)] = (node_table[:, : len(mean)] - mean) / std
    return replace(packed, node_table=node_table)


def _find_edge_lines(raw_edges: Array, edge_index: Array) -> Array:
    """Return each edge's first index in `raw_edges`, or else that of the reverse edge."""
    strides = np.array([raw_edges.max() + 1, 1])
    both_directions = np.hstack([raw_edges, raw_edges[::-1]])
    keys, first_lines = np.unique(strides @ both_directions, return_index=True)
    return first_lines[np.searchsorted(keys, strides @ edge_index)] % raw_edges.shape[1]


def _read_folds(content: bytes, graph_count: int) -> Array:
    """Return the [folds, graphs] subset assignments in a split file of Errica et al."""
    folds = json.loads(content)
    assignments = np.full((len(folds), graph_count), splits.TRAIN, np.int8)
    for assignment, fold in zip(assignments, folds, strict=True):
        assignment[fold["model_selection"][0]["validation"]] = splits.VAL
        assignment[fold["test"]] = splits.TEST
    return assignments
