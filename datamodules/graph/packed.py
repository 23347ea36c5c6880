"""A whole data set as flat arrays: the output of preparation, and the content of the cache."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datamodules.task import SEPARATELY_KEYED_EXTRAS, Channel

Array = NDArray[Any]
CONSTANT_CHANNEL = (Channel("edge", 1),)
MAX_MAGNITUDE = 1e18
"""The limit for features and targets that are parsed from text. Its square fits in float32."""


@dataclass(frozen=True)
class PackedGraphs:
    """All graphs as one disjoint union. An *entry* is a nonzero of A + I, in row-major order.

    Edges or nodes with equal features have the same *type*, and features are stored once per type.
    Edge type 0 is the self-loop. `checksum` depends on the order of the fields and of `extras`.
    """

    ptr: Array
    """[graphs + 1] the index of each graph's first node."""
    row: Array
    """[entries] the target node."""
    col: Array
    """[entries] the source node."""
    reverse: Array
    """[entries] the index of the entry for the opposite direction."""
    edge_type: Array
    """[entries] indices into `categories` and `edge_table`."""
    categories: Array
    """[edge types, channels] the category in each channel. For a self-loop it is `Channel.size`."""
    edge_table: Array
    """[edge types, edge features]"""
    node_type: Array
    """[nodes] indices into `node_table`."""
    node_table: Array
    """[node types, features]"""
    y: Array
    """[rows] class indices, or [rows, targets] values with NaN for missing labels."""
    extras: dict[str, Array]
    """Arrays that are specific to a data module, such as fixed folds."""
    channels: tuple[Channel, ...]
    notes: dict[str, int]
    """Counts of dropped or unusual rows, by the description that reports show."""

    @property
    def num_graphs(self) -> int:
        return len(self.ptr) - 1

    @property
    def num_nodes(self) -> int:
        return len(self.node_type)

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256()
        for name, array in self._get_arrays().items():
            if name not in SEPARATELY_KEYED_EXTRAS:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        channels = [[channel.name, channel.size] for channel in self.channels]
        header = json.dumps({"channels": channels, "notes": self.notes})
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, header=header, **self._get_arrays())

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        header = json.loads(str(arrays.pop("header")))
        field_names = [field.name for field in fields(cls) if field.name in arrays]
        field_arrays = {name: arrays.pop(name) for name in field_names}
        channels = tuple(Channel(*channel) for channel in header["channels"])
        return cls(**field_arrays, extras=arrays, channels=channels, notes=header["notes"])

    def _get_arrays(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return arrays | self.extras


def pack_graphs(
    node_counts: ArrayLike,
    edge_index: Array,
    x: Array,
    y: ArrayLike,
    *,
    node_type: Array | None = None,
    edge_type: Array | None = None,
    channels: Sequence[Channel] = CONSTANT_CHANNEL,
    categories: Array | None = None,
    edge_attr: Array | None = None,
    extras: dict[str, Array] | None = None,
    notes: dict[str, int] | None = None,
) -> PackedGraphs:
    """Pack graphs whose nodes are numbered consecutively across the data set.

    Args:
        node_counts: [graphs] the number of nodes in each graph.
        edge_index: [2, edges] source and target nodes. It must contain each edge once in each
            direction, and no self-loops.
        x: [nodes, features], or [node types, features] if `node_type` is given.
        y: class indices or rows of values, for each graph or each node.
        node_type: [nodes] indices into `x`. By default, equal rows of `x` get one type.
        edge_type: [edges] indices into `categories` and `edge_attr`, which then have a row for each
            type. By default, edges with equal rows get one type.
        channels: the categorical edge attributes.
        categories: [edges, channels] each edge's category in each of `channels`.
        edge_attr: [edges, edge features], by default the one-hot encoding of `categories`.
        extras: see `PackedGraphs.extras`.
        notes: see `PackedGraphs.notes`. Counts of zero are omitted.
    """
    ptr = compute_offsets(node_counts)
    node_count, nodes = int(ptr[-1]), np.arange(ptr[-1])
    if categories is None:
        categories = np.zeros((edge_index.shape[1], 1), np.int64)
    channel_sizes = [channel.size for channel in channels]
    if edge_type is None:
        edge_keys = categories if edge_attr is None else np.hstack([categories, edge_attr])
        first_edges, edge_type = find_unique_rows(edge_keys)
        categories = categories[first_edges]
        edge_attr = None if edge_attr is None else edge_attr[first_edges]
    edge_table = encode_one_hot(categories, channel_sizes) if edge_attr is None else edge_attr

    col, row = np.hstack([edge_index, [nodes, nodes]]).astype(np.int64)
    order = np.argsort(row * node_count + col)
    row, col = row[order], col[order]
    reverse = np.argsort(col * node_count + row)
    if (row[reverse] != col).any() or (np.diff(row * node_count + col) == 0).any():
        raise ValueError(
            "`edge_index` must contain each edge once in each direction, and no self-loops"
        )

    if node_type is None:
        first_nodes, node_type = find_unique_rows(x)
        x = x[first_nodes]
    y = np.asarray(y)
    return PackedGraphs(
        ptr=ptr,
        row=row,
        col=col,
        reverse=reverse,
        edge_type=np.concatenate([edge_type + 1, np.zeros(node_count, np.int64)])[order],
        categories=np.vstack([channel_sizes, categories]).astype(np.int64),
        edge_table=np.vstack([np.zeros(edge_table.shape[1]), edge_table]).astype(np.float32),
        node_type=node_type.astype(np.int64),
        node_table=x.astype(np.float32, copy=False),
        y=y.astype(np.int64 if y.ndim == 1 else np.float32),
        extras=extras or {},
        channels=tuple(channels),
        notes={note: int(count) for note, count in (notes or {}).items() if count},
    )


def compute_offsets(counts: ArrayLike) -> Array:
    """Return the cumulative sum of `counts`, with a leading zero."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def encode_one_hot(categories: Array, sizes: Sequence[int]) -> Array:
    """Encode each column of [rows, columns] `categories`, and concatenate to [rows, sum(sizes)]."""
    blocks = [categories[:, [column]] == np.arange(size) for column, size in enumerate(sizes)]
    return np.hstack(blocks).astype(np.float32)


def find_unique_rows(rows: Array) -> tuple[Array, Array]:
    """Return the index and inverse arrays of `np.unique`, comparing `rows` by their bytes."""
    rows = np.ascontiguousarray(rows)
    row_bytes = rows.view(np.dtype((np.void, rows.dtype.itemsize * rows.shape[1]))).ravel()
    _, first_indices, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
    return first_indices, inverse


def to_undirected(edge_index: Array) -> Array:
    """Return each edge of `edge_index` once in each direction, sorted and without self-loops."""
    edge_index = edge_index[:, edge_index[0] != edge_index[1]].astype(np.int64)
    node_count = edge_index.max(initial=0) + 1
    source, target = np.hstack([edge_index, edge_index[::-1]])
    return np.stack(np.divmod(np.unique(source * node_count + target), node_count))
