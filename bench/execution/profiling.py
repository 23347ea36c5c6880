"""Measuring a run's cost from a few of its steps. This runs in a worker."""

import math
import os
import sys
import time
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from bench.core.run import Run
from bench.core.training import build_data_and_model, enable_determinism, predict_subset
from bench.execution.cost_table import RunCost
from bench.execution.worker import initialize_worker
from datamodules.base import GraphDataModule
from models.base import FittedModel, GraphModel
from models.denoising import Denoiser
from models.training.trainer import build_trainer

TIMED_BATCH_COUNT = 4
TIMED_SECONDS = 0.05
MAX_WARMUP_SECONDS = 3.0
TIMED_TREE_COUNT = 8
MAX_FITTED_GRAPHS = 4_000
FIT_EXPONENT = 1.25
"""The time to fit a forest grows with about this power of the number of training graphs."""


def profile_run(run: Run) -> RunCost:
    """Measure the CPU time of `run`, whose data must be cached."""
    initialize_worker()
    tree_count = 0 if run.model.is_iterative else getattr(run.settings, "trees", 0)
    limits = {"trees": TIMED_TREE_COUNT} if tree_count else {"epochs": 1}
    # A worker imports each class once, so that time is not part of a run's cost.
    run.dataset.load_class(), run.model.load_class()
    start = read_clock()
    data, model = build_data_and_model(replace(run, overrides={**run.overrides, **limits}))
    setup_seconds = read_clock() - start
    if isinstance(model, FittedModel):
        tree_factor = tree_count / TIMED_TREE_COUNT or 1
        return RunCost(setup_seconds + tree_factor * _time_fit(model, data), 0.0)

    timed_fraction = subsample_graphs(data, TIMED_BATCH_COUNT * run.settings.batch_size)
    # EGCN's denoiser holds a second, frozen model, which is trained with the same epoch limit.
    classifiers = [each.mlp for each in model.modules() if isinstance(each, Denoiser) and each.mlp]
    epoch_seconds = 0.0
    for network in (model, *classifiers):
        if network is not model:
            network.requires_grad_(True)
        epoch_seconds += median(
            time_suite_epochs(network, data, TIMED_SECONDS, max_warmup_seconds=MAX_WARMUP_SECONDS)
        )
    return RunCost(setup_seconds, epoch_seconds / timed_fraction)


def discard_output() -> None:
    """Redirect this process's file descriptors 1 and 2 to the null device."""
    with open(os.devnull, "wb") as null_device:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(null_device.fileno(), descriptor)


def time_suite_epochs(
    model: GraphModel,
    data: GraphDataModule,
    min_seconds: float,
    device: str = "cpu",
    max_warmup_seconds: float = math.inf,
) -> list[float]:
    """Train `model` with Lightning for at least `min_seconds`, and return each epoch's seconds.

    The first epoch, which builds the validation batches, is not counted. If it exceeds
    `max_warmup_seconds`, it is instead the only epoch.
    """
    enable_determinism()
    model.settings = model.settings.model_copy(update={"epochs": sys.maxsize, "patience": None})
    times: list[float] = []

    def record_start_time(trainer: Trainer, model: GraphModel) -> None:
        if not times:
            times.append(read_clock(device))

    def record_end_time(trainer: Trainer, model: GraphModel) -> None:
        times.append(read_clock(device))
        if len(times) == 2:
            trainer.should_stop = times[1] - times[0] > max_warmup_seconds
        else:
            trainer.should_stop = times[-1] - times[1] >= min_seconds

    callback = LambdaCallback(
        on_train_epoch_start=record_start_time, on_train_epoch_end=record_end_time
    )
    build_trainer(torch.device(device), callbacks=[callback]).fit(model, data)
    epoch_seconds = [end - start for start, end in pairwise(times)]
    return epoch_seconds[1:] or epoch_seconds


def subsample_graphs(data: GraphDataModule, max_train_graphs: int) -> float:
    """Keep `max_train_graphs` and the same fraction of each other subset. Return the fraction."""
    is_single_graph = data.graphs.num_graphs == 1
    fraction = 1.0 if is_single_graph else min(max_train_graphs / len(data.subsets["train"]), 1)
    for name, indices in data.subsets.items():
        size = max(round(fraction * len(indices)), 1)
        data.subsets[name] = np.random.RandomState(0).permutation(indices)[:size]
    return fraction


def read_clock(device: str = "cpu") -> float:
    """Return CPU time, which other processes affect least, or on a GPU synchronized wall time."""
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def _time_fit(model: FittedModel, data: GraphDataModule) -> float:
    """Fit `model` to at most `MAX_FITTED_GRAPHS`, and extrapolate its seconds to all graphs."""
    fraction, start = subsample_graphs(data, MAX_FITTED_GRAPHS), read_clock()
    model.fit_batches(data.build_loader("train"))
    predict_subset(model, data, "val")
    return (read_clock() - start) / fraction**FIT_EXPONENT
