"""Helpers for the tests of node and edge tables."""

from datamodules.custom.network import NetworkReader
from datamodules.graph.source_rows import get_source_rows

NODE_COUNT = 60


def load_chunk(options, encoding):
    (load,) = NetworkReader().read_prediction_input(options, encoding, ()).chunk_loaders
    return load()


def get_ids_by_subset(data):
    _, ids = get_source_rows(data.packed, is_single_graph=True)
    return {name: {int(ids[node]) for node in indices} for name, indices in data.subsets.items()}
