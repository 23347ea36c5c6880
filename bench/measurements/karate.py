"""Zachary's karate club through an untrained GCN (Kipf & Welling, 2017, appendix A)."""

from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import torch

from bench.measurements.context import MeasurementContext
from datamodules.base import to_graph_batch
from datamodules.graph.packed import pack_graphs, to_undirected
from models.gcn import GCNConv
from models.ops.sparse import get_normalized_adjacency

WIDTHS = (4, 4, 2)


@torch.no_grad()
def embed_karate_club(context: MeasurementContext) -> dict[str, Any]:
    """Return the edges, modularity communities and 2-D node embeddings, with seed 0's weights."""
    club = nx.karate_club_graph()
    communities = nx.community.greedy_modularity_communities(club)
    labels = [next(k for k, nodes in enumerate(communities) if node in nodes) for node in club]
    edges = to_undirected(np.array(club.edges).T)
    batch = to_graph_batch(pack_graphs([len(club)], edges, np.eye(len(club)), labels))
    torch.manual_seed(0)
    h = batch.x
    for in_channels, out_channels in pairwise((len(club), *WIDTHS)):
        conv = GCNConv(in_channels, out_channels, bias=False)
        h = conv(h, get_normalized_adjacency(batch)).squeeze(1).tanh()
    return {"edges": list(club.edges), "community": labels, "embedding": h.tolist()}
