"""Partitioning a plan into shards, and merging their results directories."""

import random
import shutil
from dataclasses import replace

import pytest

from bench.core.matrix import STUDIES
from bench.execution.config import ExecutionConfig
from bench.execution.executor import execute_plan
from bench.execution.plan import plan_runs, plan_studies
from bench.execution.shards import select_shard
from bench.selection.studies import select_studies
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.merge import merge_directories
from bench.store.records import Record
from bench.store.studies import load_studies, save_study
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError
from models.model_file import CustomModelSpec
from tests.support.commands import SMALL_STUDY, execute_runs, read_scores
from tests.support.faults import make_fault_injection_run


@pytest.fixture(scope="module")
def full_plan(tmp_path_factory):
    return plan_studies(
        RecordIndex(ResultsDirectory(tmp_path_factory.mktemp("empty"))), list(STUDIES.values())
    )


@pytest.mark.parametrize("count", [1, 3, 16])
def test_shards_are_disjoint_balanced_and_stable(full_plan, monkeypatch, count):
    rng = random.Random(count)
    cost = {name: rng.lognormvariate(2, 1) for name in full_plan.runs}
    monkeypatch.setattr("bench.execution.shards._estimate_load", lambda run: cost[run.id])
    shards = [select_shard(full_plan, f"{index}/{count}") for index in range(1, count + 1)]

    assert sorted(run.id for shard in shards for run in shard.pending) == sorted(full_plan.runs)
    loads = [sum(map(cost.get, shard.runs)) for shard in shards]
    assert max(loads) < 1.02 * min(loads)
    assert sum(len(shard.measurements) for shard in shards) == len(full_plan.measurements)
    for shard in shards:
        assert all(run.id in shard.runs for m in shard.measurements for run in m.list_runs(False))

    runs = dict(reversed(full_plan.runs.items()))
    later = replace(full_plan, runs=runs, pending=full_plan.pending[::3], measurements=[])
    assert select_shard(later, f"{count}/{count}").runs == shards[-1].runs


def test_shards_partition_permanent_failures(full_plan):
    failed = replace(full_plan, pending=[], permanent_failures=full_plan.pending)
    shard = select_shard(failed, "2/3")
    assert {run.id for run in shard.permanent_failures} == shard.runs.keys()


def test_excess_shard_is_empty(full_plan):
    small_plan = replace(full_plan, runs=dict(list(full_plan.runs.items())[:2]))
    assert not select_shard(small_plan, "5/5").pending


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1", "1/0", "a/b", "-1/2", "1/2/3"])
def test_invalid_shard(full_plan, shard):
    with pytest.raises(InputError, match="from 1 to N"):
        select_shard(full_plan, shard)


def test_merged_shards_equal_single_directory(bench, tmp_path, baseline_results):
    for index in (1, 2):
        assert "6 to train" in bench(*SMALL_STUDY, "--shard", f"{index}/2", "--out", index).stderr
    assert "--out" in bench("report", 1, 2, status=2).stderr
    bench("report", 1, 2, "--out", "merged")

    assert read_scores(tmp_path / "merged") == read_scores(baseline_results)
    distances = (tmp_path / "merged" / "motifs-likeness.csv").read_text()
    assert distances == (baseline_results / "motifs-likeness.csv").read_text()
    for subdirectory in ("predictions", "weights"):
        names = [
            {p.name for p in (f / subdirectory).iterdir()}
            for f in (tmp_path / "merged", baseline_results)
        ]
        assert names[0] == names[1]


@pytest.mark.parametrize("field_overrides", [{"key": "old"}, {"status": "failed", "scores": {}}])
def test_merge_keeps_better_record(tmp_path, baseline_results, field_overrides):
    valid_directory, degraded_directory = (
        ResultsDirectory(baseline_results),
        ResultsDirectory(tmp_path / "bad"),
    )
    shutil.copytree(baseline_results, degraded_directory.path)
    records = valid_directory.read_records()[0]
    for record in records.values():
        degraded_directory.write_record(Record(**record.model_dump() | field_overrides))
    for name, order in {
        "a": [valid_directory, degraded_directory],
        "b": [degraded_directory, valid_directory],
    }.items():
        merge_directories(order, target := ResultsDirectory(tmp_path / name))
        assert target.read_records() == (records, [])


def test_merge_keeps_custom_rows(tmp_path):
    directories = [ResultsDirectory(tmp_path / name) for name in ("first", "second")]
    for directory in directories:
        (file := directory.path.with_suffix(".py")).write_text(f"class {file.stem.title()}: pass")
        model_name = f"{file}:{file.stem.title()}"
        (study,) = select_studies(["motifs"], [], [model_name], directory).studies_to_save
        save_study(study, directory)
    merge_directories(directories, merged := ResultsDirectory(tmp_path / "merged"))
    (motifs,) = (study for study in load_studies(merged) if study.name == "motifs")
    models = [row.model for row in motifs.rows if isinstance(row.model, CustomModelSpec)]
    assert [model.file.name for model in models] == ["First", "Second"]


def test_merged_failure_keeps_outdated_result(make_fake_results):
    source, target = make_fake_results(), make_fake_results()
    run = next(STUDIES["forecast"].list_runs())
    finished = target.add_run(run, 0.5, key="old")
    write_file(target.directory.get_weights_path(run.id), b"weights")
    source.add_run(run, None)

    assert merge_directories([source.directory], target.directory) == 1
    merged = target.directory.read_record(run.id)
    assert (merged.status, merged.previous_record) == ("failed", finished)
    assert target.directory.get_weights_path(run.id).read_bytes() == b"weights"


def test_retry_failed_trains_only_runs_of_shard(directory, faults):
    runs = [make_fault_injection_run(seed) for seed in range(4)]
    faults(dict.fromkeys(range(4), "diverge"))
    execute_runs(directory, runs)
    faults({})
    shard = select_shard(plan_runs(RecordIndex(directory), runs), "1/2")
    result = execute_plan(shard, directory, ExecutionConfig(devices="cpu", retry_failed=True))
    assert not result.failures
    assert {run.id for run in runs if result.index.get_state(run) == "done"} == shard.runs.keys()
