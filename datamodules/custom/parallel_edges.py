"""Merging an edge table's rows into one edge per ordered pair of nodes, in any row order."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from datamodules.custom.attributes import MAX_CATEGORIES, Attribute, get_width
from datamodules.graph.bins import MAX_BINS
from datamodules.graph.packed import Array, find_unique_rows
from datamodules.task import Channel

_MAX_COUNT = np.iinfo(np.uint8).max


class EncodedChannel(NamedTuple):
    """One attribute of the merged edges. Edges with the same values have the same *type*."""

    channel: Channel
    edge_type: Array
    """[edges] indices into `categories` and `features`."""
    categories: Array
    """[types] the category in `channel`."""
    features: Array
    """[types, features]"""

    @classmethod
    def from_categories(cls, name: str, size: int, categories: Array) -> "EncodedChannel":
        return cls(Channel(name, size), categories, np.arange(size), np.eye(size))


class MergedEdges:
    """The edges in both directions, each with the rows that describe it.

    Args:
        endpoints: [2, rows] source and target nodes, without self-loops.
        directed: whether an edge takes the rows of the opposite direction only if it has none of
            its own. Otherwise it takes both, and a row and its mirror image count once.

    Attributes:
        edge_index: [2, edges] source and target nodes.
        row_counts: [edges] the number of parallel rows.
    """

    def __init__(self, endpoints: Array, node_count: int, directed: bool) -> None:
        source, target = endpoints
        keys = np.concatenate([source * node_count + target, target * node_count + source])
        keys, edges = np.unique(keys, return_inverse=True)
        self.edge_index = np.stack(np.divmod(keys, node_count))
        self._edges_by_direction, self._directed = edges.reshape(2, -1), directed
        forward, backward = (
            np.bincount(edges, minlength=len(keys)) for edges in self._edges_by_direction
        )
        self._is_forward, self._is_backward = forward > 0, backward > 0
        self.row_counts = np.maximum(forward, backward)
        if directed:
            self.row_counts = np.where(self._is_forward, forward, backward)

    def encode_direction(self) -> EncodedChannel:
        """The categories are against, along, and both."""
        categories = np.where(self._is_forward & self._is_backward, 2, self._is_forward)
        return EncodedChannel.from_categories("direction", 3, categories)

    def encode_row_count(self) -> EncodedChannel:
        """The categories are 1, 2, 3 to 4, 5 to 8 rows, and so on."""
        categories = np.minimum(np.ceil(np.log2(self.row_counts)), MAX_BINS - 1).astype(int)
        return EncodedChannel.from_categories("parallel edges", MAX_BINS, categories)

    def fit_combinations(self, attribute: Attribute, values: Array) -> list[list[int]]:
        """Return the most frequent sets of several values that parallel rows have."""
        histograms, edge_type = self._count_values(attribute, values)
        counts = Counter[tuple[int, ...]]()
        for histogram, count in zip(histograms, np.bincount(edge_type), strict=False):
            if len(combination := np.flatnonzero(histogram)) > 1:
                counts[tuple(combination.tolist())] += int(count)
        return sorted(list(combination) for combination, _ in counts.most_common(MAX_CATEGORIES))

    def encode_values(self, attribute: Attribute, values: Array) -> EncodedChannel:
        """Encode [rows] `values`, the result of `encode_attribute`.

        The features are log2(1 + count) for each value, which is one-hot for a single row. The
        categories are the values, then one for a missing or unseen value, and then the attribute's
        `combinations`.
        """
        histograms, edge_type = self._count_values(attribute, values)
        unseen = get_width(attribute)
        combinations = [*([value] for value in range(unseen + 1)), *attribute["combinations"]]
        indices = {tuple(combination): index for index, combination in enumerate(combinations)}
        categories = [indices.get(tuple(np.flatnonzero(row)), unseen) for row in histograms]
        channel = Channel(attribute["name"], len(combinations))
        features = np.log2(1 + histograms.astype(np.float32))
        return EncodedChannel(channel, edge_type, np.array(categories), features)

    def _count_values(self, attribute: Attribute, values: Array) -> tuple[Array, Array]:
        """Return [types, values] counts of rows, and the [edges] type."""
        size = get_width(attribute) + 1
        shape, weights = (len(self.row_counts), size), np.ones(len(values), np.int32)
        forward, backward = (
            csr_array((weights, (edges, values % size)), shape)
            for edges in self._edges_by_direction
        )
        if self._directed:
            backward = csr_array(backward.multiply(~self._is_forward[:, None]))
        counts = forward.maximum(backward)
        is_merged = counts.sum(1) > 1
        merged = counts[is_merged].minimum(_MAX_COUNT).astype(np.uint8).toarray()
        first_edges, merged_type = find_unique_rows(merged)
        edge_type = counts.indices[counts.indptr[:-1]].astype(np.int64)
        edge_type[is_merged] = size + merged_type
        return np.vstack([np.eye(size, dtype=np.uint8), merged[first_edges]]), edge_type


def combine_channels(channels: list[EncodedChannel]) -> tuple[Array, Array, Array]:
    """Return the `edge_type`, `categories` and `edge_attr` arguments of `pack_graphs`."""
    edge_type = np.zeros_like(channels[0].edge_type)
    for channel in channels:
        keys = edge_type * len(channel.categories) + channel.edge_type
        _, first_edges, edge_type = np.unique(keys, return_index=True, return_inverse=True)
    selections = [(channel, channel.edge_type[first_edges]) for channel in channels]
    return (
        edge_type,
        np.column_stack([channel.categories[types] for channel, types in selections]),
        np.hstack([channel.features.astype(np.float32)[types] for channel, types in selections]),
    )
