"""Synthetic graphs with or without a motif, after Nikolentzos & Vazirgiannis (2020).

The paper's generator is not published, so all sizes and probabilities are this project's choice.
"""

from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule, get_node_mask
from datamodules.catalog import DatasetSpec
from datamodules.graph.packed import Array, PackedGraphs, pack_graphs, to_undirected

GRAPH_COUNT = 1000
MIN_BACKGROUND_NODES, MAX_BACKGROUND_NODES = 8, 12
BACKGROUND_EDGE_PROBABILITY = 0.2


class Motifs(GraphDataModule):
    """An Erdős–Rényi background, joined by one edge to the motif (class 1) or a negative (class 0).

    A negative is a random graph of the motif's size. The only node feature is the degree,
    standardized on the training subset.
    """

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        # NumPy keeps the stream of `RandomState` fixed across versions, unlike that of `Generator`.
        rng, motif = np.random.RandomState(0), build_motif(dataset.options["motif"])
        y = np.arange(dataset.options.get("graphs", GRAPH_COUNT)) % 2
        node_counts, edge_lists, offset = [], [], 0
        for label in y:
            subgraph = motif if label else _sample_negative_subgraph(motif, rng)
            background_size = rng.randint(MIN_BACKGROUND_NODES, MAX_BACKGROUND_NODES + 1)
            background = range(len(subgraph), len(subgraph) + background_size)
            background_edges = [
                pair
                for pair in combinations(background, 2)
                if rng.rand() < BACKGROUND_EDGE_PROBABILITY
            ]
            bridge = (rng.randint(len(subgraph)), rng.randint(background.start, background.stop))
            edge_lists.append(offset + np.array([*subgraph.edges, *background_edges, bridge]))
            node_counts.append(background.stop)
            offset += background.stop
        edge_index = to_undirected(np.vstack(edge_lists).T)
        degrees = np.bincount(edge_index[0], minlength=offset)
        return pack_graphs(node_counts, edge_index, degrees[:, None], y)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        return splits.split_randomly(len(packed.y), self.seed)

    def fit_preprocessing(self, packed: PackedGraphs, train_indices: Array) -> PackedGraphs:
        degrees = packed.node_table[packed.node_type[get_node_mask(packed, train_indices)]]
        return replace(packed, node_table=(packed.node_table - degrees.mean()) / degrees.std())


def build_motif(name: str) -> nx.Graph:
    motifs = {
        "caveman": nx.connected_caveman_graph(2, 4),
        "cycle": nx.cycle_graph(8),
        "grid": nx.grid_2d_graph(3, 3),
        "ladder": nx.ladder_graph(4),
        "star": nx.star_graph(7),
    }
    return nx.convert_node_labels_to_integers(motifs[name])


def _sample_negative_subgraph(motif: nx.Graph, rng: np.random.RandomState) -> nx.Graph:
    """Sample a connected graph with the node and edge counts of `motif`, not isomorphic to it."""
    pairs = list(combinations(range(len(motif)), 2))
    while True:
        graph = nx.empty_graph(len(motif))
        graph.add_edges_from(pairs[index] for index in rng.permutation(len(pairs))[: motif.size()])
        if nx.is_connected(graph) and not nx.is_isomorphic(graph, motif):
            return graph
