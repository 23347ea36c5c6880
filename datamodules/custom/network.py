"""The reader for a single graph that is given as a node table and an edge table."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from datamodules.common.errors import InputError
from datamodules.custom import limits, node_ids
from datamodules.custom.attributes import (
    Attribute,
    encode_attribute,
    find_unseen_rows,
    fit_attribute,
    get_width,
)
from datamodules.custom.edge_table import EdgeTable
from datamodules.custom.messages import (
    describe_dropped_rows,
    format_cell,
    format_examples,
    track_progress,
)
from datamodules.custom.node_scaling import scale_features
from datamodules.custom.node_splits import UNASSIGNED, find_node_splits
from datamodules.custom.options import FileOptions
from datamodules.custom.parallel_edges import EncodedChannel, MergedEdges, combine_channels
from datamodules.custom.reader import (
    Encoding,
    FeaturizedChunk,
    PredictionInput,
    Reader,
    TrainingInput,
)
from datamodules.custom.table import (
    Column,
    Table,
    format_column_names,
    normalize_header,
    truncate_text,
)
from datamodules.custom.targets import is_identifier, parse_targets, select_target_columns
from datamodules.graph.packed import CONSTANT_CHANNEL, Array, PackedGraphs, pack_graphs

EncodedColumns = list[tuple[Attribute, Array]]
"""Attributes, each with its result of `encode_attribute`."""


class NetworkReader(Reader):
    def read_training_input(self, options: FileOptions) -> TrainingInput:
        network = _Network(options, options.directed)
        nodes, ids, node_rows = network.node_table, network.id_column, network.node_rows
        splits = find_node_splits(nodes, options.split, options.targets)
        target_columns = select_target_columns(
            nodes,
            options.targets,
            [ids, *splits.columns],
            has_feature_columns=True,
            missing=options.missing,
        )
        targets = parse_targets(target_columns, options.task, options.missing)
        has_edge = np.zeros(len(nodes), bool)
        has_edge[node_rows[network.endpoints[:, network.is_valid_edge]]] = True

        # A row of totals has neither edges nor a label, and must not affect the encoding.
        node_columns, node_messages = _fit_columns(
            "nodes", nodes, [ids, *splits.columns, *target_columns], has_edge | targets.is_labeled
        )
        edge_columns, edge_messages = _fit_columns(
            "edges",
            network.edge_table,
            network.non_attribute_columns,
            np.ones(len(network.edge_table), bool),
        )
        for attribute, values in edge_columns:
            attribute["combinations"] = network.edges.fit_combinations(attribute, values)
        encoding: Encoding = {
            "directed": options.directed,
            "nodes": [attribute for attribute, _ in node_columns],
            "edges": [attribute for attribute, _ in edge_columns],
            "parallel_edges": bool((network.edges.row_counts > 1).any()),
        }

        messages = [network.describe_columns(), *node_messages, *edge_messages, *network.messages]
        if splits.columns:
            names = format_column_names(list(dict.fromkeys(splits.columns)))
            messages.append(f"Splits, which are not attributes: {names}.")
        if unlabeled_count := (~targets.is_labeled).sum():
            messages.append(
                f"{unlabeled_count:,} node(s) without a target stay in the graph, unscored."
            )
        if isolated_rows := np.flatnonzero(~has_edge).tolist():
            examples = format_examples(format_cell(ids, row) for row in isolated_rows)
            messages.append(f"{len(isolated_rows):,} node(s) have no edge: {examples}")
        extras = {"group": np.where(targets.is_labeled[node_rows], np.arange(len(nodes)), -1)}
        if splits.sources:
            assignments = splits.parse_assignments(targets.is_labeled)
            extras["part"] = assignments[node_rows]
            if (split_count := len(splits.sources)) > 1:
                messages.append(f"The seeds use the {split_count} numbered splits in turn.")
            if count := (assignments[targets.is_labeled] == UNASSIGNED).all(1).sum():
                messages.append(f"{count:,} node(s) in no subset stay in the graph, unscored.")
        y = targets.select_labels(node_rows)
        nodes.release_columns()
        packed = network.pack_graph(encoding, node_columns, edge_columns, y, extras)
        sorted_ids = ids.array.take(node_rows).to_pylist()
        return TrainingInput(
            packed, targets, splits.name, messages, node_rows, sorted_ids, ("network",), encoding
        )

    def read_prediction_input(
        self, options: FileOptions, encoding: Encoding, extras: Collection[str]
    ) -> PredictionInput:
        network = _Network(options, encoding["directed"], "parallel_edges" in encoding)
        warnings: dict[int, set[str]] = defaultdict(set)
        encoded: dict[str, EncodedColumns] = {"nodes": [], "edges": []}
        for key, table in (("nodes", network.node_table), ("edges", network.edge_table)):
            for attribute in encoding[key]:
                column = table.get_column(attribute["name"])
                values = encode_attribute(column, attribute)
                encoded[key].append(({"combinations": []} | attribute, values))
                for row in find_unseen_rows(column, attribute, values):
                    value = f"{column.name} {truncate_text(column.cells[row])!r}"
                    for node_row in [row] if key == "nodes" else network.get_endpoint_rows(row):
                        warnings[node_row].add(value if key == "nodes" else f"edge {value}")
        if not encoding.get("parallel_edges", True):
            for node in network.edges.edge_index[1, network.edges.row_counts > 1]:
                warnings[int(network.node_rows[node])].add("parallel edges")
        packed = network.pack_graph(
            encoding, encoded["nodes"], encoded["edges"], np.zeros((0, 1)), {}
        )
        texts = {
            row: f"not in the training data: {', '.join(sorted(values))}"
            for row, values in warnings.items()
        }
        load_chunk = partial(FeaturizedChunk, packed, network.node_rows.tolist(), {}, texts)
        return PredictionInput.from_table(network.node_table, [load_chunk], network.messages)

    def apply_encoding(self, packed: PackedGraphs, encoding: Encoding) -> PackedGraphs:
        return scale_features(packed, encoding)


class _Network:
    """The two tables. Nodes are numbered in order of their ids, so row order has no effect.

    Args:
        merges_rows: false for a model that was trained on the first of each edge's parallel rows.

    Attributes:
        node_rows: [nodes] each node's row in `node_table`.
        endpoints: [2, rows of the edge file] source and target nodes, with -1 for an unknown id.
        is_valid_edge: [rows of the edge file] whether both endpoints are in `node_table`.
        edge_table: the rows of the edge file that are not dropped.
    """

    def __init__(self, options: FileOptions, directed: bool, merges_rows: bool = True) -> None:
        if options.edges is None:
            raise InputError("The model reads a single graph. Name its edge table with --edges.")
        headers = [*node_ids.ID_HEADERS, *options.targets]
        self.node_table = nodes = Table(options.path, headers, limits.MAX_NODES, "nodes")
        id_candidates = node_ids.list_id_candidates(nodes)
        table = EdgeTable(options.edges, id_candidates)
        self.id_column = ids = node_ids.select_id_column(id_candidates, table)
        columns = node_ids.select_endpoint_columns(table, ids, directed and merges_rows)
        node_ids.check_partial_match(columns, ids, id_candidates)
        self.node_rows = node_ids.sort_by_id(ids)
        self.endpoints = endpoints = node_ids.resolve_endpoints(columns, ids, self.node_rows)
        self.is_valid_edge = np.min(endpoints, axis=0) >= 0

        is_self_loop = endpoints[0] == endpoints[1]
        reasons = dict.fromkeys(np.flatnonzero(is_self_loop).tolist(), "self-loops")
        invalid_rows = np.flatnonzero(~self.is_valid_edge).tolist()
        reasons |= dict.fromkeys(invalid_rows, "edges of unlisted nodes")
        rows = np.flatnonzero(self.is_valid_edge & ~is_self_loop)
        if not merges_rows:
            first_rows = rows[np.unique(endpoints[:, rows], axis=1, return_index=True)[1]]
            reason = "parallel edges, which the model was trained without"
            reasons |= dict.fromkeys(np.setdiff1d(rows, first_rows).tolist(), reason)
            rows = first_rows
        self.messages = describe_dropped_rows(
            reasons, lambda row: f"line {table.line_numbers[row]}"
        )
        self._edge_rows, self.edge_table = rows, table.select_rows(rows)
        self.edges = MergedEdges(endpoints[:, rows], len(nodes), directed or not merges_rows)
        if (self.edges.row_counts > 1).any():
            self.messages.append("Parallel edges are merged, with their count and all attributes.")

        self._endpoint_columns = columns
        if not table.has_header and node_ids.is_row_number(table.columns[0]):
            columns = [*columns, table.columns[0]]
        self.non_attribute_columns = [
            self.edge_table.columns[table.columns.index(column)] for column in columns
        ]

    def describe_columns(self) -> str:
        note = "" if self.edge_table.has_header else ", without a header"
        names = format_column_names(self._endpoint_columns)
        return f"Nodes: {self.id_column.name!r}. Edges: {names}{note}."

    def get_endpoint_rows(self, edge_row: int) -> list[int]:
        """Return the two rows of `node_table` that a row of `edge_table` connects."""
        return self.node_rows[self.endpoints[:, self._edge_rows[edge_row]]].tolist()

    def pack_graph(
        self,
        encoding: Encoding,
        node_columns: EncodedColumns,
        edge_columns: EncodedColumns,
        y: Array,
        extras: dict[str, Array],
    ) -> PackedGraphs:
        """Pack the graph. Its node features still need `scale_features`."""
        edges, node_count = self.edges, len(self.node_table)
        channels = [edges.encode_direction()] if encoding["directed"] else []
        channels += [edges.encode_values(*column) for column in edge_columns]
        if encoding.get("parallel_edges"):
            channels.append(edges.encode_row_count())
        if not channels:
            (constant,) = CONSTANT_CHANNEL
            zeros = np.zeros_like(edges.row_counts)
            channels.append(EncodedChannel.from_categories(constant.name, constant.size, zeros))
        edge_type, categories, edge_attr = combine_channels(channels)
        return pack_graphs(
            [node_count],
            edges.edge_index,
            self._build_features(node_columns),
            y,
            node_type=np.arange(node_count),
            edge_type=edge_type,
            channels=[channel.channel for channel in channels],
            categories=categories,
            edge_attr=edge_attr,
            extras=extras,
        )

    def _build_features(self, columns: EncodedColumns) -> Array:
        """Return [nodes, features] numbers and one-hot categories, or else log(1 + degree)."""
        node_count, file_name = len(self.node_table), self.node_table.path.name
        if not columns:
            return np.log1p(np.bincount(self.edges.edge_index[0], minlength=node_count))[:, None]
        widths = [get_width(attribute) for attribute, _ in columns]
        value_count = node_count * sum(widths)
        limits.check_limit(value_count, limits.MAX_FEATURE_VALUES, "feature values", file_name)
        features = np.empty((sum(widths), node_count), np.float32)
        blocks = np.split(features, np.cumsum(widths)[:-1])
        for (attribute, values), block in zip(columns, blocks, strict=True):
            block[:] = values[self.node_rows]
            if "categories" in attribute:
                block[:] = block == np.arange(len(block))[:, None]
        return np.ascontiguousarray(features.T)


def _fit_columns(
    key: str, table: Table, excluded_columns: Sequence[Column], row_mask: Array
) -> tuple[EncodedColumns, list[str]]:
    """Fit the attributes of `nodes` or `edges` in order of their names, and describe them."""
    columns = [column for column in table.columns if column not in excluded_columns]
    columns.sort(key=lambda column: (normalize_header(column.name), column.name))
    encoded = {
        column: result
        for column in track_progress(columns, f"Reading the attributes of {key}")
        if not (is_identifier(column) or node_ids.is_index_column(column))
        if (result := fit_attribute(column, row_mask, use_bins=key == "edges"))
    }
    for name, count in Counter(column.name for column in encoded).items():
        if count > 1:
            raise InputError(f"{table.path.name} has {count} columns {name!r}. Rename one.")
    messages = [f"Attributes of {key}: {format_column_names(list(encoded)) or 'none'}."]
    if ignored_columns := [column for column in columns if column not in encoded]:
        names = format_column_names(ignored_columns)
        messages.append(f"Ignored as ids, free text or constants: {names}.")
    return list(encoded.values()), messages
