"""The time estimate of a search."""

from collections.abc import Sequence
from itertools import cycle, islice

from bench.core.run import Run
from bench.execution.config import ExecutionConfig
from bench.execution.cost_cache import measure_costs
from bench.execution.estimates import Estimate, estimate_total
from bench.tuning.search import STARTUP_TRIALS, Search

FINAL_RUN_COUNT = 2
"""After a search, a run is trained with the selected settings and with the defaults."""


def estimate_searches(runs: Sequence[Run], trial_count: int, config: ExecutionConfig) -> Estimate:
    """Estimate the searches for `runs` from their first trials, which depend on no result."""
    first_trials = {
        config_id: Search(run).ask(min(trial_count, STARTUP_TRIALS))
        for config_id, run in {run.config_id: run for run in runs}.items()
    }
    all_runs = list(runs) * FINAL_RUN_COUNT
    for run in runs:
        all_runs += islice(cycle(first_trials[run.config_id]), trial_count)
    measure_costs(all_runs, config)
    return estimate_total(all_runs, {})
