"""A model's outputs on synthetic graphs, which show whether its forward pass has changed.

The graphs depend only on the model's `DataInfo`, so a checkpoint reveals no training data. They are
part of the checkpoint format: a change to `build_probe_graphs` invalidates every saved model.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from itertools import pairwise

import numpy as np
import torch

from datamodules.base import to_graph_batch
from datamodules.descriptors import DESCRIPTOR_NAMES
from datamodules.graph.batch import GraphBatch
from datamodules.graph.packed import (
    Array,
    compute_offsets,
    encode_one_hot,
    pack_graphs,
    to_undirected,
)
from datamodules.rna_folding import CONDITIONS
from datamodules.task import Channel, DataInfo
from models.base import GraphModel
from models.training.trainer import fork_rng

NODE_COUNTS = (1, 4, 9, 14)
NONZEROS_PER_ROW = 8
PAIR_TYPE_COUNT = 8
TOLERANCE = 2e-4
"""Relative to the largest output. It allows for float32 rounding on another processor."""


def compute_probe_outputs(build_model: Callable[[], GraphModel]) -> list[list[float]]:
    """Return the flattened outputs on `build_probe_graphs`, before and after `decode_outputs`.

    The model is built on the CPU and then discarded, since a layer may cache its first graph.
    """
    # A user's model may print, and may sample in evaluation mode.
    discarded = io.StringIO()
    with redirect_stdout(discarded), redirect_stderr(discarded), fork_rng(), torch.no_grad():
        torch.default_generator.manual_seed(0)
        model = build_model()
        outputs = model(build_probe_graphs(model.info))
        return [each.flatten().tolist() for each in (outputs, model.decode_outputs(outputs))]


def are_outputs_close(actual: list[list[float]], expected: list[list[float]]) -> bool:
    """Compare two results of `compute_probe_outputs`."""
    return all(
        len(values) == len(expected_values)
        and np.allclose(values, expected_values, 0, TOLERANCE * np.abs(expected_values).max())
        for values, expected_values in zip(actual, expected, strict=True)
    )


def build_probe_graphs(info: DataInfo) -> GraphBatch:
    """Build paths with random chords, and with random values for every input of `info`."""
    # Unlike `Generator`, `RandomState` has the same stream in every release of NumPy.
    rng = np.random.RandomState(0)
    node_counts = [info.variables] * 2 if info.variables else list(NODE_COUNTS)
    ptr = compute_offsets(node_counts)
    edges = []
    for start, end in pairwise(ptr):
        nodes = np.arange(start, end)
        edges += [np.stack([nodes[:-1], nodes[1:]]), rng.choice(nodes, (2, len(nodes) // 2))]
    edge_index = to_undirected(np.hstack(edges))
    edge_index = edge_index[:, edge_index[0] < edge_index[1]]
    edge_count = edge_index.shape[1]

    categories = _sample_categories(rng, edge_count, [channel.size for channel in info.channels])
    # Reversing an edge swaps the first two categories of `direction`.
    is_direction = np.array([channel == Channel("direction", 3) for channel in info.channels], bool)
    reverse_categories = np.where(is_direction & (categories < 2), 1 - categories, categories)
    if info.alphabets:
        x = encode_one_hot(_sample_categories(rng, ptr[-1], list(info.alphabets)), info.alphabets)
    else:
        x = _sample_features(rng, ptr[-1], info.features)
    extras = _sample_molecule_extras(rng, ptr) if "molecules" in info.tags else {}
    edge_attr = np.tile(_sample_features(rng, edge_count, info.edge_features), (2, 1))
    if "molecules" in info.tags:
        extras["atom_stereo"] = rng.rand(ptr[-1], 6) < 0.1
        extras["descriptors"] = _sample_features(rng, len(node_counts), len(DESCRIPTOR_NAMES))
    if "rna" in info.tags:
        extras |= _sample_base_pairs(rng, ptr)
    packed = pack_graphs(
        node_counts,
        np.hstack([edge_index, edge_index[::-1]]),
        x,
        np.zeros(0),
        node_type=np.arange(len(x)),
        channels=info.channels,
        categories=np.vstack([categories, reverse_categories]),
        edge_attr=edge_attr,
        extras=extras,
    )
    return to_graph_batch(packed, tuple(extras))


def _sample_categories(rng: np.random.RandomState, row_count: int, sizes: list[int]) -> Array:
    return (rng.rand(row_count, len(sizes)) * sizes).astype(np.int64)


def _sample_features(rng: np.random.RandomState, row_count: int, width: int) -> Array:
    """Return sparse [row_count, width] values in [0, 1), on the scale of one-hot features."""
    values, mask_samples = rng.rand(2, row_count, width)
    return (values * (mask_samples * width < NONZEROS_PER_ROW)).astype(np.float32)


def _sample_molecule_extras(rng: np.random.RandomState, ptr: Array) -> dict[str, Array]:
    """Return arrays with the layout of `Molecules.model_inputs`, without the featurizer."""
    atom_counts = np.diff(ptr)
    pair_types = [np.triu(rng.choice(PAIR_TYPE_COUNT, (n, n)), 1) for n in atom_counts]
    return {
        "fingerprints": np.packbits(rng.rand(len(atom_counts), 1024) < 0.1, axis=1),
        "pair_type": np.hstack([(upper + upper.T).ravel() for upper in pair_types], dtype=np.int16),
        "pair_ptr": compute_offsets(np.square(atom_counts)),
        "pair_table": _sample_features(rng, PAIR_TYPE_COUNT, 14),
        "atom_properties": _sample_features(rng, ptr[-1], 9),
        "atom_ptr": ptr,
    }


def _sample_base_pairs(rng: np.random.RandomState, ptr: Array) -> dict[str, Array]:
    """Return arrays with the layout of `rna_folding.fold_sequences`, without ViennaRNA."""
    pairs = [np.argwhere(np.triu(rng.rand(n, n) < 0.3, 1)) for n in np.diff(ptr)]
    pair_ptr = compute_offsets(list(map(len, pairs)))
    return {
        "base_pair_ptr": pair_ptr,
        "base_pair_index": np.vstack(pairs, dtype=np.int32),
        "base_pair_probability": (rng.rand(pair_ptr[-1], len(CONDITIONS)) / 4).astype(np.float32),
    }
