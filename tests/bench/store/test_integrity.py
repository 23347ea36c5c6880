import shutil

import pytest

from bench.execution.failures import find_reusable_record
from bench.execution.plan import describe_plan, plan_runs
from bench.execution.worker import execute_run
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from tests.support.commands import execute_runs
from tests.support.faults import make_fault_injection_run

PATH_GETTERS = [ResultsDirectory.get_predictions_path, ResultsDirectory.get_weights_path]


@pytest.fixture
def runs(directory, monkeypatch):
    """Three finished runs with weights."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    runs = [make_fault_injection_run(seed) for seed in range(3)]
    for run in runs:
        execute_run(run, directory, "cpu", save_weights=True)
    return runs


@pytest.mark.parametrize("get_path", PATH_GETTERS)
def test_plan_names_truncated_and_mismatched_files(directory, runs, get_path):
    intact, truncated, replaced = (get_path(directory, run.id) for run in runs)
    shutil.copy(intact, replaced)
    content = truncated.read_bytes()
    for size in (0, 5, len(content) // 2, len(content) - 1):
        truncated.write_bytes(content[:size])
        plan = plan_runs(index := RecordIndex(directory), runs)
        assert plan.pending == runs[1:]
        assert f"{truncated} is damaged" in describe_plan(plan)
        assert f"{replaced} belongs to a different run" in describe_plan(plan)
    records = [
        find_reusable_record(directory, run, index.records[run.id].key, True, False) for run in runs
    ]
    assert records == [index.records[runs[0].id], None, None]


def test_repeated_execution_rebuilds_truncated_files(directory, runs):
    paths = [get_path(directory, run.id) for get_path, run in zip(PATH_GETTERS, runs, strict=False)]
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content[: len(content) // 2])
    assert not execute_runs(directory, runs).failures
    assert [path.read_bytes() for path in paths] == contents
    assert not plan_runs(RecordIndex(directory), runs).pending
