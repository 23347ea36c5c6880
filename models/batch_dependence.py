"""Detection of models whose output for a graph depends on the other graphs of its batch."""

import torch

from datamodules.graph.loader import GraphLoader
from models.base import GraphModel

PROBE_GRAPH_COUNT = 16
TOLERANCE = 1e-3
"""The difference that counts as rounding, relative to the largest output or to 1."""
NOISE_FACTOR = 4
"""A stochastic model's difference must exceed that between two equal calls by this factor."""


@torch.no_grad()
def detect_batch_dependence(model: GraphModel, loader: GraphLoader) -> bool:
    """Compare the outputs for the first graphs of `loader` in one batch and in batches of two.

    Batches of one are avoided, since `squeeze()` and batch statistics fail on them. The model is
    left in evaluation mode, with its state unchanged.
    """
    indices = loader.indices[:PROBE_GRAPH_COUNT]
    if loader.is_full_batch or len(indices) < 4:
        return False
    model.eval()
    state = [(tensor, tensor.clone()) for tensor in (*model.parameters(), *model.buffers())]

    def compute_outputs(batch_count: int) -> torch.Tensor:
        batches = map(loader.graphs.index_select, indices.tensor_split(batch_count))
        try:
            return torch.cat([model.forward_rows(b.to(model.device), None)[0] for b in batches])
        finally:
            for tensor, value in state:
                tensor.copy_(value)

    outputs = compute_outputs(1)
    noise = (compute_outputs(1) - outputs).abs().max()
    difference = (compute_outputs(len(indices) // 2) - outputs).abs().max()
    return bool(difference > TOLERANCE * outputs.abs().max().clamp(min=1) + NOISE_FACTOR * noise)
