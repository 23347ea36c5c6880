"""The searches whose results are committed, and which the studies of baselines read."""

from bench.core.baselines import SEARCH_SEEDS, Baselines
from bench.core.search_results import DatasetSearch, RowSearch, ScoredTrial
from bench.execution.config import ExecutionConfig
from bench.execution.executor import ExecutionResult
from bench.store.directory import ResultsDirectory
from bench.store.provenance import get_environment
from bench.tuning.search import Search, execute_searches
from bench.tuning.space import suggest_near_recipe


def search_dataset(
    baselines: Baselines,
    dataset_name: str,
    trial_count: int,
    directory: ResultsDirectory,
    config: ExecutionConfig,
) -> tuple[DatasetSearch | None, ExecutionResult]:
    """Search every row's settings on one data set. The result is None unless all rows finish."""
    searches = {
        name: Search(run, suggest_near_recipe, SEARCH_SEEDS)
        for name, run in baselines.list_recipe_runs(dataset_name).items()
    }
    finished, result = execute_searches(list(searches.values()), trial_count, directory, config)
    if len(finished) < len(searches):
        return None, result
    for search in finished:
        if all(trial.val is None for trial in search.trials):
            error = max(record.error for record in search.records[0])
            result.failures[f"every trial of {search.run.config_id}"] = error
    if result.failures:
        return None, result

    records = [record for search in finished for trial in search.records for record in trial]
    environments = [get_environment(record) for record in records if record.status == "ok"]
    dataset_search = DatasetSearch(
        command=f"bench search {baselines.name} --dataset {dataset_name} --trials {trial_count}",
        split=baselines.split,
        metric=records[0].metric,
        seeds=list(SEARCH_SEEDS),
        environments=[each for k, each in enumerate(environments) if each not in environments[:k]],
        rows={name: _summarize_search(search) for name, search in searches.items()},
    )
    return dataset_search, result


def _summarize_search(search: Search) -> RowSearch:
    trials = [
        ScoredTrial(**dict(trial), val_by_seed=[record.scores.get("val") for record in records])
        for trial, records in zip(search.trials, search.records, strict=True)
    ]
    best_index = search.get_best_index()
    settings = search.records[best_index][0].settings
    return RowSearch(trials=trials, best_trial=best_index, settings=settings)
