"""Estimates of training time on one core: a run's cost, at the epoch counts that it may reach."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from bench.core.console import format_duration, pluralize
from bench.core.run import Run
from bench.execution.cost_cache import read_cost
from bench.execution.cost_table import RunCost, has_flat_cost, is_listed, look_up_cost
from bench.store.index import RecordIndex
from datamodules.catalog import DATASETS

PATIENCE_FACTOR = 2.5
"""The expected epoch count is at least this multiple of the minimum."""


class Estimate(NamedTuple):
    """Seconds at the minimum, expected and maximum epoch counts."""

    minimum: float = 0.0
    expected: float = 0.0
    maximum: float = 0.0
    unknown_count: int = 0
    """The runs that the times exclude, since their cost is unknown."""

    def __str__(self) -> str:
        minimum, expected, maximum = map(format_duration, self[:3])
        text = f"about {expected} on one core"
        if minimum != maximum:
            text += f" ({minimum} to {maximum}, depending on early stopping)"
        if not self.unknown_count:
            return text
        return f"{text}, excluding {pluralize(self.unknown_count, 'run')} without a timing"


def estimate_seconds(run: Run) -> float:
    """Return the expected time of `run`, from its measured cost or else from `estimates.csv`."""
    return apply_cost(run, _find_cost(run) or look_up_cost(run)).expected


def estimate_total(runs: Sequence[Run], recorded_seconds: Mapping[str, float]) -> Estimate:
    """Sum the estimates of `runs`. `recorded_seconds`, by configuration id, takes precedence."""
    run_counts, terms = Counter(run.config_id for run in runs), [Estimate()]
    for config_id, run in {run.config_id: run for run in runs}.items():
        if (seconds := recorded_seconds.get(config_id)) is not None:
            estimate = Estimate(seconds, seconds, seconds)
        elif cost := _find_cost(run):
            estimate = apply_cost(run, cost)
        else:
            estimate = Estimate(unknown_count=1)
        terms += [estimate] * run_counts[config_id]
    return Estimate._make(map(sum, zip(*terms, strict=True)))


def get_recorded_seconds(index: RecordIndex, runs: Sequence[Run]) -> dict[str, float]:
    """Return the mean time of the current records of each configuration in `runs`, by its id."""
    configurations = {run.config_id: run for run in runs if not has_flat_cost(run)}
    seconds = defaultdict(list)
    for record in index.records.values():
        run = configurations.get(record.config_id)
        if run and index.get_state(replace(run, seed=record.seed)) == "done":
            seconds[record.config_id].append(record.seconds)
    return {config_id: fmean(values) for config_id, values in seconds.items()}


def apply_cost(run: Run, cost: RunCost) -> Estimate:
    """Evaluate `cost` between the earliest stop of `run` and its epoch limit.

    The geometric mean of those bounds minimizes the worst ratio to the actual count. It is raised
    to `PATIENCE_FACTOR` times the minimum, since few runs have their best epoch first.
    """
    maximum, patience = run.settings.epochs, run.settings.patience
    minimum = min((patience or maximum) + 1, maximum)
    expected = min(max(math.sqrt(minimum * maximum), PATIENCE_FACTOR * minimum), maximum)
    low, central, high = (
        cost.fixed_seconds + count * cost.epoch_seconds for count in (minimum, expected, maximum)
    )
    return Estimate(low, central, high)


def _find_cost(run: Run) -> RunCost | None:
    """On a user's data, only a measurement counts: the table's data may be of any other size."""
    if not is_listed(run) and (cost := read_cost(run)):
        return cost
    return look_up_cost(run) if run.dataset.name in DATASETS else None
