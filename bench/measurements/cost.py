"""The time and memory of a training step, as functions of edge count, width and edge channels."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.measurements.context import MeasurementContext
from datamodules.random_graph import CLASS_COUNT, RandomGraph
from models.egcn import EGCN
from models.gat import GAT
from models.gcn import GCN
from models.stack import Stack

NODE_COUNT = 4000
DEFAULT_SIZE = {"edges": 32_000, "width": 64, "channels": 2}
SWEEPS = {
    "edges": (8_000, 32_000, 128_000, 512_000),
    "width": (16, 32, 64, 128, 256),
    "channels": (1, 2, 4, 8),
}
"""Each sweep varies one entry of `DEFAULT_SIZE`."""
STACK_SETTINGS = dict(
    activation="elu", bias=True, input_dropout=0.5, dropout=0.5, class_weights=False
)
MODEL_SETTINGS: dict[type[Stack], dict[str, Any]] = {
    GCN: STACK_SETTINGS,
    GAT: STACK_SETTINGS | dict(heads=8, attention_dropout=0.5, value_dropout=0.0),
    EGCN: STACK_SETTINGS
    | dict(channels=None, learn_edges=True, merge="concatenate", order=None, keep=1),
}
"""Every setting that a step reads, except `widths`. The key does not cover the catalog."""


def measure_step_cost(context: MeasurementContext) -> list[dict[str, Any]]:
    """Return one point for each model and each value of each sweep."""
    points, repeat_count = [], 3 if context.quick else 15
    for parameter, values in SWEEPS.items():
        for value in values[:3] if context.quick else values:
            size = DEFAULT_SIZE | {parameter: value}
            edge_count, width = size["edges"], size["width"]
            data = RandomGraph(NODE_COUNT, edge_count, width, size["channels"])
            (batch,) = data.train_dataloader()
            for model_class, settings in MODEL_SETTINGS.items():
                model = model_class(data.info, widths=(width, width), **settings)
                step = partial(_run_training_step, model, batch)
                channel_count = size["channels"] if isinstance(model, EGCN) else 1
                points.append(
                    {
                        "model": type(model).__name__,
                        "varied": parameter,
                        "value": value,
                        "milliseconds": 1e3 * _measure_seconds(step, repeat_count),
                        "megabytes": _measure_peak_bytes(step) / 1e6,
                        "multiplications": _count_multiplications(edge_count, width, channel_count),
                    }
                )
    return points


def _count_multiplications(edge_count: int, width: int, channel_count: int) -> int:
    """Count a forward pass's multiplications: n·d·d' for each layer's W, and m·d' for its sum.

    Here n is the number of nodes, and m that of adjacency entries, including self-loops.
    """
    entry_count, hidden = 2 * edge_count + NODE_COUNT, channel_count * width
    layers = [(width, hidden), (hidden, hidden), (hidden, channel_count * CLASS_COUNT)]
    return sum(NODE_COUNT * d_in * d_out + entry_count * d_out for d_in, d_out in layers)


def _run_training_step(model: Any, batch: Any) -> None:
    model.zero_grad()
    model.training_step(batch, 0).backward()


def _measure_seconds(step: Callable[[], None], repeat_count: int) -> float:
    """Return the median duration of `repeat_count` calls of `step`, after one warm-up call."""
    durations = []
    for _ in range(1 + repeat_count):
        start = time.perf_counter()
        step()
        durations.append(time.perf_counter() - start)
    return median(durations[1:])


def _measure_peak_bytes(step: Callable[[], None]) -> int:
    with _PeakMemoryMode() as mode:
        step()
    return mode.peak_bytes


class _PeakMemoryMode(TorchDispatchMode):
    """Tracks the peak total size of the live tensors that were allocated under this mode."""

    def __init__(self) -> None:
        super().__init__()
        self.live_bytes: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
        self.peak_bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for storage in _collect_storages(result) - _collect_storages([args, kwargs]):
            self.live_bytes[storage] = storage.nbytes()
        self.peak_bytes = max(self.peak_bytes, sum(self.live_bytes.values()))
        return result


def _collect_storages(tree: Any) -> set[torch.UntypedStorage]:
    tensors = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor))
    return {tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided}
