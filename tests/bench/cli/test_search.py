from bench.cli.search import search_settings
from bench.core.search_results import load_searches
from bench.execution.config import ExecutionConfig
from bench.execution.local import ignore_records
from bench.tuning import search
from tests.support.tuning import FakeExecutor


def test_search_dry_run_counts_runs_and_writes_nothing(bench, tmp_path):
    process = bench("search", "node-baselines", "--dataset=Cora", "--trials=3", "--dry-run")
    assert process.stdout.startswith("cora: 24 runs, about ")
    assert not list(tmp_path.iterdir())


def test_search_rejects_other_studies_and_datasets(bench):
    assert "node-baselines" in bench("search", "overview", status=2).stderr
    assert "'esol'" in bench("search", "node-baselines", "--dataset=esol", status=2).stderr


def test_search_saves_only_finished_datasets(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "execute_plan", (executor := FakeExecutor()).execute_plan)
    executor.should_fail = lambda run: run.dataset.name == "cora"
    arguments = ("node-baselines", ["cora", "squirrel"], 2, tmp_path / "searches", tmp_path)
    assert search_settings(ExecutionConfig(), ignore_records, *arguments) == 1
    assert list(load_searches(tmp_path / "searches")) == ["squirrel"]
