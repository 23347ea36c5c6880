from dataclasses import replace
from statistics import fmean

import pytest

from bench.core.baselines import NODE_BASELINES, SEARCH_SEEDS, Baselines
from bench.core.search_results import load_searches, save_search
from bench.execution.config import ExecutionConfig
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.tuning import search
from bench.tuning.baselines import search_dataset
from tests.support.tuning import FakeExecutor

TOY_RECIPES = {"gcn": dict(layer="gcn", width=8, layers=1, epochs=1), "mlp": dict(epochs=1)}
TOY_BASELINES = Baselines("toy", "Toy", "random", {"motif-star": TOY_RECIPES})


@pytest.fixture
def directory(tmp_path):
    return ResultsDirectory(tmp_path / "results")


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.setattr(search, "execute_plan", (fake_executor := FakeExecutor()).execute_plan)
    return fake_executor


def search_cora(directory, trial_count=6):
    return search_dataset(NODE_BASELINES, "cora", trial_count, directory, ExecutionConfig())


def test_search_dataset_trains_without_test_scores_and_feeds_study(directory, tmp_path):
    config = ExecutionConfig(workers=1, devices="cpu")
    found, result = search_dataset(TOY_BASELINES, "motif-star", 2, directory, config)
    assert result.exit_code == 0
    assert found.command == "bench search toy --dataset motif-star --trials 2"
    records = RecordIndex(directory.trials).records
    assert len(records) == 2 * 2 * len(SEARCH_SEEDS) and not RecordIndex(directory).records
    assert {tuple(record.scores) for record in records.values()} == {("val",)}

    save_search(found, "motif-star", tmp_path / "searches")
    study = TOY_BASELINES.build_study(load_searches(tmp_path / "searches"), [])
    for row, row_search in zip(study.rows, found.rows.values(), strict=True):
        runs = study.columns[0].list_runs(row, False, SEARCH_SEEDS)
        scores = [records[run.id].scores["val"] for run in runs]
        assert scores == row_search.trials[row_search.best_trial].val_by_seed
        assert fmean(scores) == max(trial.val for trial in row_search.trials)


def test_search_dataset_gives_each_row_its_recipe_and_same_changes(executor, directory):
    found, _ = search_cora(directory)
    lr_factors = []
    for name, recipe in NODE_BASELINES.recipes["cora"].items():
        trials = found.rows[name].trials
        assert len(trials) == 6 and trials[0].overrides == recipe
        lr_factors.append([trial.overrides["lr"] / recipe["lr"] for trial in trials])
    assert len(set(lr_factors[0])) == 6
    assert all(factors == pytest.approx(lr_factors[0], rel=0.01) for factors in lr_factors)
    assert {run.seed for run in executor.trial_runs} == {100, 101}


def test_search_dataset_resumes_after_transient_failure(executor, directory, tmp_path):
    expected, _ = search_cora(ResultsDirectory(tmp_path / "uninterrupted"))
    run_count = len(executor.trial_runs)
    executor.should_fail = lambda run: run.id == executor.trial_runs[0].id
    found, result = search_cora(directory)
    assert found is None and result.exit_code == 1
    executor.should_fail = lambda run: False
    assert search_cora(directory)[0] == expected
    assert len(executor.trial_runs) == 2 * run_count + 1


def test_search_dataset_never_selects_trial_with_failed_seed(executor, directory):
    recipe_run = replace(NODE_BASELINES.list_recipe_runs("cora")["gat"], seed=101)
    executor.should_fail, executor.is_failure_permanent = lambda run: run.id == recipe_run.id, True
    row_search = search_cora(directory)[0].rows["gat"]
    first_trial = row_search.trials[0]
    assert first_trial.val is None and first_trial.val_by_seed[0] and row_search.best_trial > 0


def test_search_dataset_has_no_result_if_all_trials_of_a_row_fail(executor, directory):
    executor.should_fail, executor.is_failure_permanent = lambda run: run.model.name == "mlp", True
    found, result = search_cora(directory)
    assert found is None
    assert ["_mlp_" in name for name in result.failures] == [True]
