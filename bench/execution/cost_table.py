"""The costs in `estimates.csv`, which is the output of `bench speed --part matrix`."""

import csv
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.core.run import Run
from datamodules.catalog import DATASETS
from models.catalog import BASELINE
from models.model_file import CustomModelSpec

QUICK_SECONDS = 1.0


class RunCost(NamedTuple):
    """The time of a run on one core, as a linear function of its epoch count."""

    fixed_seconds: float
    epoch_seconds: float


class _Row(NamedTuple):
    dataset: str
    split: str
    model: str
    changed_settings: frozenset[str]
    epochs: int
    """The epoch limit, which is 1 for a model that is not iterative."""
    seconds: float
    """The time at the epoch limit."""


def has_flat_cost(run: Run) -> bool:
    """Whether `run` takes about `QUICK_SECONDS`, whatever its model."""
    return run.quick and run.dataset.name in DATASETS


def is_listed(run: Run) -> bool:
    """Whether the table has the data set and model of `run`, or its cost is negligible."""
    if run.dataset.name not in DATASETS:
        return False
    pair = run.dataset.name, run.model.name
    return run.quick or run.model.name == BASELINE or pair in _list_pairs()


def look_up_cost(run: Run) -> RunCost:
    """Return the median cost of the rows closest to `run`. It is equal on every machine."""
    if run.quick:
        return RunCost(QUICK_SECONDS, 0.0)
    model_name = run.model.file.base if isinstance(run.model, CustomModelSpec) else run.model.name
    changed_settings, dataset = set(run.variant.split()), run.dataset
    criteria: list[Callable[[_Row], int]] = [
        lambda row: row.model != model_name,
        lambda row: (row.epochs > 1) != run.model.is_iterative,
        lambda row: row.dataset != dataset.name,
        lambda row: DATASETS[row.dataset].is_single_graph != dataset.is_single_graph,
        lambda row: DATASETS[row.dataset].tags[0] != dataset.tags[0],
        lambda row: len(row.changed_settings ^ changed_settings),
        lambda row: row.split != run.split,
    ]
    rows = _load_rows()
    for compute_distance in criteria:
        minimum = min(map(compute_distance, rows))
        rows = [row for row in rows if compute_distance(row) == minimum]
    seconds = median(row.seconds / row.epochs for row in rows)
    return RunCost(0.0, seconds) if run.model.is_iterative else RunCost(seconds, 0.0)


@cache
def _list_pairs() -> set[tuple[str, str]]:
    return {(row.dataset, row.model) for row in _load_rows()}


@cache
def _load_rows() -> list[_Row]:
    with Path(__file__).with_name("estimates.csv").open(encoding="utf-8") as file:
        return [
            _Row(
                *(row["dataset"], row["split"], row["model"], frozenset(row["variant"].split())),
                *(int(row["epochs"]), float(row["seconds"])),
            )
            for row in csv.DictReader(file)
        ]
