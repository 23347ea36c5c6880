"""Measured costs of the runs that `estimates.csv` lacks, such as those on a user's data."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench.core.console import pluralize, stderr
from bench.core.keys import compute_run_key
from bench.core.run import Run
from bench.execution.config import ExecutionConfig
from bench.execution.cost_table import RunCost, is_listed
from bench.execution.pool import WorkerPool
from datamodules.cache import check_cache_file, get_cache_path
from datamodules.common.atomic import write_file
from datamodules.common.source import LOADED_SOURCE
from datamodules.download import get_cache_directory

TIMEOUT_SECONDS = 60.0
COST_NEUTRAL_SETTINGS = frozenset(
    {"epochs", "patience", "stopping", "lr", "halve_lr_every", "weight_decay", "dropout"}
)
"""Runs that differ only in these settings, or in their seed, share a measurement."""


def read_cost(run: Run) -> RunCost | None:
    """Return the measured cost of `run`, or None if it is not cached or its file is damaged."""
    with suppress(OSError, ValueError, TypeError):
        return RunCost(*map(float, json.loads(_get_cost_path(run).read_bytes())))
    return None


def measure_costs(runs: Iterable[Run], config: ExecutionConfig) -> None:
    """Profile the configurations of `runs` that have prepared data and no cost, in one worker.

    A configuration that fails or times out gets no cost. Its run then reports the error.
    """
    configurations = {run.config_id: run for run in runs if not is_listed(run)}.values()
    unmeasured = {_get_cost_path(run): run for run in configurations if not read_cost(run)}
    data_paths = {path: get_cache_path(run.dataset, run.split) for path, run in unmeasured.items()}
    prepared_paths = set(filter(check_cache_file, set(data_paths.values())))
    pending = {path: run for path, run in unmeasured.items() if data_paths[path] in prepared_paths}
    if not pending:
        return
    stderr.print(f"Timing a few steps of {pluralize(len(pending), 'configuration')}")
    timeout = min(TIMEOUT_SECONDS, 60 * config.step_timeout_minutes)
    with WorkerPool(1, {"CUDA_VISIBLE_DEVICES": ""}) as pool:
        for path, run in pending.items():
            with suppress(Exception):
                # A failure replaces the worker, so its output is redirected before each call.
                pool.submit("bench.execution.profiling:discard_output").result()
                cost = pool.submit("bench.execution.profiling:profile_run", run, timeout=timeout)
                write_file(path, json.dumps(cost.result()))


def _get_cost_path(run: Run) -> Path:
    overrides = {k: v for k, v in run.overrides.items() if k not in COST_NEUTRAL_SETTINGS}
    key = compute_run_key(replace(run, seed=0, overrides=overrides, world_size=1), LOADED_SOURCE)
    return get_cache_directory() / "costs" / f"{key}.json"
