"""Measuring an epoch's time and memory on enlarged data. This runs in a new worker."""

from pathlib import Path
from statistics import median

import numpy as np
import torch

from bench.execution.profiling import time_suite_epochs
from bench.execution.worker import initialize_worker
from bench.speed.results import EpochCost
from bench.speed.timing import ROUND_SECONDS, get_peak_rss_megabytes
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.citation import Citation, pack_citations
from models.catalog import MODELS

CORA_NODES, CORA_EDGES, CORA_FEATURES, CORA_CLASSES = 2708, 5429, 1433, 7
CORA_NONZEROS_PER_NODE = 18


def measure_epoch_cost(
    model_name: str, dataset: DatasetSpec, factor: int, data_dir: Path | None
) -> EpochCost:
    """Train on `factor` copies of `dataset`, or on a random graph of `factor` times Cora's size."""
    initialize_worker()
    model_class = MODELS[model_name].load_class()
    idle_megabytes = get_peak_rss_megabytes()
    if dataset.name == "cora":
        data = _generate_citation_graph(dataset, factor)
    else:
        data = dataset.load_class()(dataset, data_dir=data_dir)
        _repeat_graphs(data, factor)
    # Random deletion skips training the denoiser, which is no part of an epoch.
    settings = {"deletion": "random"} if model_name == "egcn" else {}
    epoch_seconds = time_suite_epochs(model_class(data.info, **settings), data, ROUND_SECONDS)
    return EpochCost(median(epoch_seconds), get_peak_rss_megabytes() - idle_megabytes)


def _generate_citation_graph(dataset: DatasetSpec, factor: int) -> GraphDataModule:
    random, node_count = np.random.RandomState(0), factor * CORA_NODES
    x = np.zeros((node_count, CORA_FEATURES), np.float32)
    nonzero_columns = random.randint(CORA_FEATURES, size=(node_count, CORA_NONZEROS_PER_NODE))
    np.put_along_axis(x, nonzero_columns, 1, axis=1)
    edge_index = random.randint(node_count, size=(2, factor * CORA_EDGES))
    y = random.randint(CORA_CLASSES, size=node_count)
    return Citation(dataset, "dense", packed=pack_citations(x, y, edge_index, {}, {}))


def _repeat_graphs(data: GraphDataModule, factor: int) -> None:
    """Replace each subset of `data` by `factor` copies of its graphs."""
    offsets = data.graphs.num_graphs * np.arange(factor)[:, None]
    data.graphs = data.graphs.index_select(data.graphs.ids.repeat(factor))
    data.y = torch.cat([data.y] * factor)
    data.subsets = {name: (indices + offsets).ravel() for name, indices in data.subsets.items()}
