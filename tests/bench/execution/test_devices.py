"""Device assignment, the default worker count and DDP."""

import json
import os
from collections import Counter
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from bench.core.run import Run
from bench.execution import devices, estimates, limits, scheduler
from bench.execution.config import ExecutionConfig
from bench.execution.devices import distribute_run
from bench.store.directory import ResultsDirectory
from datamodules.catalog import DATASETS, load
from datamodules.common.errors import InputError
from models.catalog import MAIN_MODELS, MODELS
from tests.support.commands import execute_runs
from tests.support.faults import FiveGraphRun, make_fault_injection_run, read_start_events
from tests.support.samples import require_gpus

STAR = DATASETS["motif-star"]


@pytest.fixture
def simulate_gpus(monkeypatch):
    def simulate(count, visible=None, workers=1):
        monkeypatch.setattr(devices, "count_gpus", lambda: count)
        monkeypatch.setattr(
            scheduler, "EXECUTE_RUN", "tests.support.faults:execute_on_simulated_gpu"
        )
        monkeypatch.setenv("WORKER_COUNT", str(workers))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return simulate


@pytest.mark.parametrize(("count", "workers"), [(1, 2), (2, 4), (8, 8)])
def test_workers_are_spread_over_gpus(directory, simulate_gpus, count, workers):
    simulate_gpus(count, workers=workers)
    constant = Run(STAR, "random", MODELS["constant"], quick=True)
    runs = [constant, *(make_fault_injection_run(seed) for seed in range(workers + 2))]
    assert not execute_runs(directory, runs, workers=workers, devices="auto").failures

    events = [event for event in read_start_events() if "run" in event]
    assert [(s["gpu"], s["device"]) for s in events if s["run"] == constant.id] == [("", "cpu")]
    on_gpus = {(s["pid"], s["gpu"]) for s in events if s["device"] == "cuda"}
    assert Counter(gpu for _, gpu in on_gpus) == {str(n): workers // count for n in range(count)}
    assert sorted(event["run"] for event in events) == sorted(run.id for run in runs)


@pytest.mark.parametrize(
    ("visible", "count", "selection", "gpu_ids"),
    [
        (None, 2, "auto", ["0", "1"]),
        (None, 8, "7, 2", ["7", "2"]),
        ("5,3", 2, "auto", ["5", "3"]),
        ("5,3", 2, "1", ["3"]),
        ("GPU-ab,MIG-cd", 2, "AUTO", ["GPU-ab", "MIG-cd"]),
        ("2,-1,1", 1, "auto", ["2"]),
        ("", 0, "auto", []),
        ("0", 1, "cpu", []),
    ],
)
def test_gpu_indices_refer_to_visible_devices(simulate_gpus, visible, count, selection, gpu_ids):
    simulate_gpus(count, visible)
    assert devices.resolve_gpu_ids(selection) == gpu_ids


@pytest.mark.parametrize("selection", ["2", "0,0", "cuda:0", "", "0,", "-1", "cpu,0"])
def test_invalid_devices(simulate_gpus, selection):
    simulate_gpus(2, "4,5")
    with pytest.raises(InputError, match="--devices"):
        devices.resolve_gpu_ids(selection)


def test_missing_gpu_fails_before_preparation(bench):
    stderr = bench(
        "train", "--dataset", "esol", "--model", "gcn", "--devices", "0", status=2
    ).stderr
    assert "does not exist" in stderr and "to train" not in stderr


def test_excess_workers_use_cpu():
    assert Counter(devices.assign_devices(["0", "1"], 11, 4)) == {"0": 4, "1": 4, devices.CPU: 3}
    assert devices.assign_devices([], 2, 4) == [devices.CPU] * 2


def test_longest_run_starts_first(directory, monkeypatch):
    monkeypatch.setattr(estimates, "estimate_seconds", lambda run: [2, 9, 1, 5][run.seed])
    execute_runs(directory, [make_fault_injection_run(seed) for seed in range(4)])
    assert [event["seed"] for event in read_start_events()] == [1, 3, 0, 2]


def test_out_of_memory_run_is_retried_alone(directory, simulate_gpus, faults):
    simulate_gpus(1, workers=2)
    faults({0: "oom-if-shared", 1: "slow", 2: "oom"})
    runs = [make_fault_injection_run(seed) for seed in range(3)]
    result = execute_runs(directory, runs, workers=2, devices="0")

    assert list(result.failures) == [runs[2].id]
    assert "out of memory" in result.failures[runs[2].id]
    assert Counter(event["seed"] for event in read_start_events() if "seed" in event) == {
        0: 2,
        1: 1,
        2: 2,
    }


GIB = 1 << 30
CGROUP_V1_TEXT = "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n"


@pytest.mark.parametrize(
    ("environment", "cgroup_text", "limit_files", "expected"),
    [
        ({}, "", {}, 64),
        ({"SLURM_CPUS_PER_TASK": 4, "SLURM_MEM_PER_NODE": 8192}, "", {}, 4),
        ({"SLURM_CPUS_ON_NODE": 16, "SLURM_MEM_PER_NODE": 8000}, "", {}, 4),
        ({"SLURM_CPUS_ON_NODE": 8, "SLURM_MEM_PER_CPU": 1024}, "", {}, 4),
        ({"SLURM_MEM_PER_NODE": 0, "NSLOTS": 3}, "", {}, 3),
        ({}, "0::/job/step\n", {"job/cpu.max": "400000 100000", "cpu.max": "max 100000"}, 4),
        ({}, "0::/job/step\n", {"job/memory.max": 8 * GIB, "job/step/memory.max": "max"}, 4),
        ({}, "0::/\n", {"memory.max": GIB // 2}, 1),
        ({}, CGROUP_V1_TEXT, {"memory/job/memory.limit_in_bytes": 8 * GIB}, 4),
        (
            {},
            CGROUP_V1_TEXT,
            {"cpu,cpuacct/cpu.cfs_quota_us": 400, "cpu,cpuacct/cpu.cfs_period_us": 100},
            4,
        ),
        (
            {},
            CGROUP_V1_TEXT,
            {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100},
            64,
        ),
    ],
)
def test_default_worker_count_respects_limits(
    tmp_path, monkeypatch, environment, cgroup_text, limit_files, expected
):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * GIB))
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in environment.items()})
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "PROCESS_CGROUPS", tmp_path / "cgroup")
    for name, content in {"cgroup": cgroup_text, **limit_files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    assert ExecutionConfig().worker_count == expected


def read_predictions(directory, run):
    with np.load(directory.get_predictions_path(run.id)) as saved:
        return saved["test"]


@pytest.mark.parametrize("selection", ["cpu,cpu", pytest.param("0,1", marks=require_gpus(2))])
def test_ddp_matches_single_process(directory, selection):
    settings = {"dropout": 0, "epochs": 3, "batch_size": 30}
    single = Run(STAR, "random", MODELS["gcn"], 100, settings, quick=True)
    distributed = distribute_run(single, selection)
    for run in (single, distributed):
        assert not execute_runs(directory, [run], weights=[run.id], devices=selection).failures

    assert read_predictions(directory, distributed) == pytest.approx(
        read_predictions(directory, single), abs=2e-3
    )
    single_record, ddp_record = (
        directory.read_record(single.id),
        directory.read_record(distributed.id),
    )
    assert ddp_record.curve["val_loss"] == pytest.approx(single_record.curve["val_loss"], rel=2e-3)
    assert ddp_record.curve["train_loss"] != single_record.curve["train_loss"]
    assert "ranks=2" in ddp_record.variant
    assert ddp_record.key != single_record.key


def test_ddp_scores_each_graph_once(directory):
    run = FiveGraphRun(
        STAR, "random", MODELS["gin"], 100, {"epochs": 1, "batch_size": 4}, world_size=2
    )
    assert not execute_runs(directory, [run], devices="cpu,cpu").failures
    with np.load(directory.get_predictions_path(run.id)) as saved:
        assert len(saved["val"]) == len(saved["test"]) == 5
        accuracy = (saved["val"].argmax(1) == saved["val_y"]).mean()
    record = directory.read_record(run.id)
    assert record.scores["val"] == pytest.approx(accuracy)
    assert record.curve["val_score"] == pytest.approx([accuracy])


@pytest.mark.parametrize("world_size", [2, 3, 8])
def test_ddp_ranks_partition_each_batch(world_size):
    data = load("motif-star", batch_size=16, max_rows=50)
    batches = [sorted(batch.graphs.ids.tolist()) for batch in data.train_dataloader()]
    batches_by_rank = []
    for rank in range(world_size):
        loader = data.train_dataloader()
        loader.rank, loader.world_size = rank, world_size
        batches_by_rank.append([batch.graphs.ids.tolist() for batch in loader])
    for batch, *rank_batches in zip(batches, *batches_by_rank, strict=True):
        copies = world_size if len(batch) < world_size else 1
        assert sorted(graph for rank_batch in rank_batches for graph in rank_batch) == sorted(
            batch * copies
        )


def test_ddp_divergence_does_not_hang(directory):
    run = Run(STAR, "random", MODELS["gin"], 100, {"lr": 1e30}, quick=True)
    (message,) = execute_runs(
        directory, [distribute_run(run, "cpu,cpu")], devices="cpu,cpu"
    ).failures.values()
    assert "DivergenceError" in message


def test_distribute_run_skips_non_iterative_and_full_batch_runs():
    forest = Run(DATASETS["esol"], "random", MODELS["rf"])
    single_graph = Run(DATASETS["cora"], "sparse", MODELS["egcn"])
    assert [distribute_run(run, "0,1").world_size for run in (forest, single_graph)] == [1, 1]


def test_train_command_with_ddp(bench):
    command = ("train", "--dataset", "motif-star", "--model", "rwnn", "--quick", "--json")
    row = json.loads(bench(*command, "--devices", "cpu,cpu").stdout)
    assert (row["status"], row["variant"]) == ("ok", "ranks=2")


@require_gpus(1)
@pytest.mark.parametrize("model", MAIN_MODELS)
def test_gpu_results_are_reproducible(tmp_path, model):
    runs = [Run(STAR, "random", MODELS[model], seed, quick=True) for seed in (100, 101)]
    first, second = ResultsDirectory(tmp_path / "first"), ResultsDirectory(tmp_path / "second")
    assert not execute_runs(first, runs, devices="0").failures
    assert not execute_runs(second, runs[::-1], devices="0", workers=2).failures
    for run in runs:
        assert first.read_record(run.id).provenance["device"] == torch.cuda.get_device_name(0)
        assert (read_predictions(first, run) == read_predictions(second, run)).all()
