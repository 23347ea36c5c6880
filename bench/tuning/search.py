"""Hyperparameter search with Optuna's TPE sampler.

In `tune` each seed has its own search, since one split's validation rows are another's test rows.
Optuna stores nothing: the sampler is seeded, so a resumed search requests the same trials and finds
their records.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from statistics import fmean
from typing import Any

import optuna

from bench.core.console import stderr
from bench.core.run import Run
from bench.execution.config import ExecutionConfig
from bench.execution.executor import ExecutionResult, execute_plan
from bench.execution.local import RecordCallback, ignore_records
from bench.execution.plan import plan_runs
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.records import Record
from bench.store.tuning import SearchResult, Trial, save_search_result
from bench.tuning.space import suggest_overrides
from bench.tuning.validation_only import remove_test_subset

TRIALS_PER_ROUND = 4
"""Trials that a search requests at once. It is fixed, so the worker count affects no result."""
STARTUP_TRIALS = 7


class Search:
    """The search for one run's settings.

    Args:
        run: the first trial. Its seed also seeds the sampler.
        suggest: samples the overrides of each further trial.
        seeds: a trial's score is its mean over these, by default only the seed of `run`.
    """

    def __init__(
        self,
        run: Run,
        suggest: Callable[[optuna.Trial, Run], dict[str, Any]] = suggest_overrides,
        seeds: Sequence[int] = (),
    ) -> None:
        self.run, self.trials = run, list[Trial]()
        self.records: list[Sequence[Record]] = []
        """For each trial, the record of each seed."""
        self._suggest, self._seeds = suggest, seeds or [run.seed]
        self._trial_run = replace(run, dataset=remove_test_subset(run.dataset))
        self._sign = 1 if run.dataset.metric.higher_is_better else -1
        sampler = optuna.samplers.TPESampler(
            seed=run.seed, n_startup_trials=STARTUP_TRIALS, constant_liar=True
        )
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=sampler, direction="maximize")
        self._pending: list[tuple[optuna.Trial | None, Run]] = []

    def ask(self, count: int) -> list[Run]:
        """Return the runs of the next `count` trials. Optuna never sees the very first trial."""
        self._pending = [] if self.trials else [(None, self._trial_run)]
        while len(self._pending) < count:
            trial = self._study.ask()
            overrides = self._suggest(trial, self.run)
            self._pending.append((trial, replace(self._trial_run, overrides=overrides)))
        return [replace(run, seed=seed) for _, run in self._pending for seed in self._seeds]

    def tell(self, records: Iterable[Record]) -> None:
        """Report the results of the runs from the last `ask`, in order."""
        records_by_trial = batched(records, len(self._seeds))
        for (optuna_trial, run), trial_records in zip(self._pending, records_by_trial, strict=True):
            scores = [record.scores["val"] for record in trial_records if "val" in record.scores]
            val = fmean(scores) if len(scores) == len(self._seeds) else None
            self.trials.append(Trial(overrides=dict(run.overrides), val=val))
            self.records.append(trial_records)
            if optuna_trial:
                self._study.tell(optuna_trial, self._get_objective_value(self.trials[-1]))

    def get_best_index(self) -> int:
        """A tie goes to the earliest trial, so the defaults are kept unless a trial is better."""
        return self.trials.index(max(self.trials, key=self._get_objective_value))

    def get_result(self) -> SearchResult:
        overrides = self.trials[self.get_best_index()].overrides
        return SearchResult(run=self.run.id, trials=self.trials, overrides=overrides)

    def _get_objective_value(self, trial: Trial) -> float:
        return -math.inf if trial.val is None else self._sign * trial.val


def list_distinct_runs(runs_by_study: Mapping[str, Sequence[Run]]) -> list[Run]:
    return list({run.id: run for runs in runs_by_study.values() for run in runs}.values())


def tune_runs(
    runs_by_study: Mapping[str, Sequence[Run]],
    trial_count: int,
    directory: ResultsDirectory,
    config: ExecutionConfig,
    on_records: RecordCallback = ignore_records,
) -> ExecutionResult:
    """Search, then train and test each run with its selected settings and with its defaults."""
    searches = list(map(Search, list_distinct_runs(runs_by_study)))
    searches, trials_result = execute_searches(searches, trial_count, directory, config)
    search_results, final_runs = {search.run.id: search.get_result() for search in searches}, []
    for study_name, runs in runs_by_study.items():
        for run in runs:
            if search_result := search_results.get(run.id):
                save_search_result(search_result, study_name, directory)
                final_runs += [run, replace(run, overrides=search_result.overrides)]
    result = ExecutionResult(RecordIndex(directory))
    if final_runs:
        stderr.print("Training with the selected settings and with the defaults")
        result = execute_plan(plan_runs(result.index, final_runs), directory, config, on_records)
    return _combine_results(trials_result, result)


def execute_searches(
    searches: list[Search], trial_count: int, directory: ResultsDirectory, config: ExecutionConfig
) -> tuple[list[Search], ExecutionResult]:
    """Train `trial_count` trials of each search, and return the searches that have finished."""
    result = ExecutionResult(RecordIndex(directory.trials))
    for start in range(0, trial_count, TRIALS_PER_ROUND):
        count = min(TRIALS_PER_ROUND, trial_count - start)
        if searches:
            stderr.print(f"Trials {start + 1} to {start + count} of {trial_count}")
            searches, round_result = _execute_round(searches, count, directory.trials, config)
            result = _combine_results(result, round_result)
    return searches, result


def _combine_results(first: ExecutionResult, second: ExecutionResult) -> ExecutionResult:
    missing_data = first.missing_data | second.missing_data
    return ExecutionResult(second.index, missing_data, first.failures | second.failures)


def _execute_round(
    searches: list[Search], count: int, directory: ResultsDirectory, config: ExecutionConfig
) -> tuple[list[Search], ExecutionResult]:
    """Train `count` trials of each search, and return the searches that can continue.

    A permanent failure counts as a trial. A transient one suspends its search until the next
    invocation, since the result would otherwise depend on chance.
    """
    trial_runs = [search.ask(count) for search in searches]
    result = ExecutionResult(RecordIndex(directory))
    plan = plan_runs(result.index, (run for runs in trial_runs for run in runs))
    if plan.pending or (config.retry_failed and plan.permanent_failures):
        result = execute_plan(plan, directory, config)
    unfinished_ids = {run.id for run in plan_runs(result.index, plan.runs.values()).pending}
    result.failures = {f"trial {k}": v for k, v in result.failures.items() if k in unfinished_ids}
    active_searches = []
    for search, runs in zip(searches, trial_runs, strict=True):
        if not any(run.id in unfinished_ids for run in runs):
            search.tell(result.index.records[run.id] for run in runs)
            active_searches.append(search)
    return active_searches, result
