"""Signals, a full disk and a changing environment during a command."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.execution.failures import MAX_TIMEOUTS
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.records import Record
from tests.support.commands import (
    ENDLESS_RUN,
    ROOT,
    SMALL_STUDY,
    have_exited,
    list_descendants,
    list_workers,
    read_scores,
    start_command,
    wait_for_exit,
    wait_until,
)

ONE_RUN = ("run", "motifs", "--quick", "--dataset", "motif-star", "--model", "mlp", "--seeds", 1)
ONE_RUN_ID = "motif-star_random_mlp_quick_0"


def test_random_kills_do_not_change_scores(tmp_path, baseline_results):
    rng, kills = random.Random(0), {"worker": 0, "parent": 0}
    command = (*SMALL_STUDY, "--workers", 2, "--devices", "cpu", "--out")
    while sum(kills.values()) < 20 or kills["parent"] < 5:
        out, status = tmp_path / str(sum(kills.values())), None
        while status != 0:
            with start_command(tmp_path, *command, out) as process:
                for _ in range(rng.randint(2, 5) if sum(kills.values()) < 30 else 0):
                    wait_until(lambda: list_workers(process) or process.poll() is not None)
                    time.sleep(rng.uniform(0.05, 1.2))
                    with suppress(IndexError, psutil.NoSuchProcess):
                        worker = rng.choice(list_workers(process))
                        worker.send_signal(rng.choice([signal.SIGKILL, signal.SIGTERM]))
                        kills["worker"] += 1
                if kills["parent"] < 5:
                    wait_until(lambda: list_workers(process) or process.poll() is not None)
                    time.sleep(rng.uniform(0, 1.2))
                    orphans = list_descendants(process)
                    process.kill()
                    kills["parent"] += process.wait() == -signal.SIGKILL
                    wait_until(lambda: have_exited(orphans), 60)  # noqa: B023
                stderr, status = process.communicate(timeout=600)[1], process.returncode
                # A worker whose parent is killed while it starts fails inside `multiprocessing`.
                orphan_count = stderr.count("in _serve_one") if status == -signal.SIGKILL else 0
                assert stderr.count("Traceback") == orphan_count, stderr
        assert read_scores(out) == read_scores(baseline_results)
        assert (out / "motifs-likeness.csv").read_text() == (
            baseline_results / "motifs-likeness.csv"
        ).read_text()


@pytest.mark.parametrize("stage", ["starting", "training"])
def test_sigint_leaves_no_processes_or_files(tmp_path, stage):
    out = tmp_path / "out"
    with start_command(tmp_path, *ENDLESS_RUN, "--out", out) as process:
        wait_until(lambda: len(list_descendants(process)) > 1)
        if stage == "training":
            wait_until(lambda: list(out.glob("logs/*")))
        processes = list_descendants(process)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(30)
        wait_until(lambda: have_exited(processes), 10)
        wait_for_exit(process, 130)
    assert set(filter(Path.is_file, out.rglob("*"))) <= {ResultsDirectory(out).manifest_path}


def test_suspension_does_not_count_toward_timeout(tmp_path):
    directory = ResultsDirectory(tmp_path / "out")
    with start_command(
        tmp_path, *ENDLESS_RUN, "--out", directory.path, "--hang-after", 0.1
    ) as process:
        wait_until(lambda: list(directory.path.glob("logs/*")))
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(7)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGCONT)
        time.sleep(1)
        assert process.poll() is None
        assert directory.read_records() == ({}, [])


def test_repeated_job_timeout_becomes_permanent(tmp_path):
    directory = ResultsDirectory(tmp_path / "out")
    for attempt in range(2):
        with start_command(tmp_path, *ENDLESS_RUN, "--out", directory.path) as process:
            wait_until(lambda: list(directory.path.glob("locks/*")) and list_workers(process))
            time.sleep(1)
            os.killpg(process.pid, signal.SIGTERM)
            assert "Stopped by SIGTERM" in wait_for_exit(process, 143)
        (record,) = directory.read_records()[0].values()
        assert (record.status, record.is_permanent) == ("failed", bool(attempt))
        assert "time limit" in record.error
        if not attempt:
            directory.write_record(record.model_copy(update={"timeout_count": MAX_TIMEOUTS - 1}))

    with start_command(tmp_path, *ENDLESS_RUN, "--out", directory.path) as process:
        stderr = wait_for_exit(process, 1)
    assert "0 to train" in stderr
    assert "time limit" in stderr


def test_full_disk_keeps_finished_runs(tmp_path, baseline_results):
    (disk := tmp_path / "disk").mkdir()
    mount = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    if not shutil.which("unshare") or subprocess.call([*mount, f"mount -t tmpfs none {disk}"]):
        pytest.skip("needs to mount a small file system, in a namespace of its own")
    script = 'mount -t tmpfs -o size=72k none disk; "$@"; status=$?; cp -r disk out; exit $status'
    with start_command(
        tmp_path, *SMALL_STUDY, "--out", disk, prefix=(*mount, script, "sh")
    ) as process:
        stderr = wait_for_exit(process, 1)
    assert "The disk is full" in stderr

    records, damaged = ResultsDirectory(tmp_path / "out").read_records()
    expected = ResultsDirectory(baseline_results).read_records()[0]
    assert 0 < len(records) < len(expected)
    assert all(record.scores == expected[name].scores for name, record in records.items())
    assert not damaged + list(tmp_path.rglob("*.partial"))


def test_slurm_variables_and_user_files_are_ignored(tmp_path, baseline_results, bench):
    (out := tmp_path / "out").mkdir()
    for path in (tmp_path, out):
        (path / "hpc_ckpt_1.ckpt").write_bytes(b"not a checkpoint")
    for name in ("models.py", "datamodules/__init__.py", "torch.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('the user’s file was imported')")
    step_variables = dict(
        SLURM_NTASKS="6", SLURM_PROCID="3", SLURM_JOB_ID="1", SLURM_JOB_NAME="step"
    )
    stderr = bench(*ONE_RUN, "--out", out, "--devices", "cpu", env=step_variables).stderr

    actual, expected = (
        ResultsDirectory(out).read_record(ONE_RUN_ID),
        ResultsDirectory(baseline_results).read_record(ONE_RUN_ID),
    )
    assert (actual.scores, actual.curve) == (expected.scores, expected.curve)
    assert "slurm" not in stderr.lower().replace(str(tmp_path).lower(), "")
    assert not list(out.glob("logs/*"))
    assert not (out / "wandb").exists()


def test_filtered_and_quick_runs_keep_full_results(tmp_path, bench):
    directory = ResultsDirectory(tmp_path / "out")
    source = RecordIndex(directory).source
    for run in STUDIES["motifs"].filter_by_names(["motif-star"], ["mlp"]).list_runs():
        directory.write_record(
            Record.from_run(
                run, compute_run_key(run, source), scores={"val": 0.5, "test": run.seed / 10}
            )
        )
    (stubs := tmp_path / "stubs").mkdir()
    (stubs / "torch.py").write_text("raise SystemExit('a report needs no torch')")
    bench("report", "--out", directory.path, env={"PYTHONPATH": f"{ROOT}{os.pathsep}{stubs}"})
    full = {name: (directory.path / name).read_text() for name in ("motifs.csv", "runs.csv")}

    full_run = [argument for argument in ONE_RUN if argument != "--quick"]
    assert "0 to train" in bench(*full_run, "--out", directory.path).stderr
    bench(*ONE_RUN, "--out", directory.path)
    assert directory.read_record(ONE_RUN_ID).status == "ok"
    assert {name: (directory.path / name).read_text() for name in full} == full


def test_edit_during_run_outdates_record(tmp_path, baseline_results):
    for package in ("bench", "datamodules", "models"):
        shutil.copytree(ROOT / package, tmp_path / "suite" / package)
    source, directory = tmp_path / "suite/models/mlp.py", ResultsDirectory(tmp_path / "out")
    barrier_path = tmp_path / "barrier"
    source.write_text(
        f"{source.read_text()}\nimport pathlib, time\n"
        f"barrier_path = pathlib.Path({str(barrier_path)!r})\n"
        "if not barrier_path.exists():\n    barrier_path.write_text('closed')\n"
        "while barrier_path.read_text() == 'closed':\n    time.sleep(0.05)\n"
    )
    command = (*ONE_RUN[:-1], 2, "--out", directory.path, "--workers", 1, "--devices", "cpu")
    with start_command(tmp_path, *command, root=tmp_path / "suite") as process:
        wait_until(lambda: barrier_path.exists() and barrier_path.read_text())
        source.write_text(source.read_text() + "MLP.training_step = None\n")
        barrier_path.write_text("open")
        assert "edited while it ran" in wait_for_exit(process, 1)
    assert (
        directory.read_record(ONE_RUN_ID).scores
        == ResultsDirectory(baseline_results).read_record(ONE_RUN_ID).scores
    )

    with start_command(tmp_path, *command, root=tmp_path / "suite") as process:
        assert "2 to train" in wait_for_exit(process, 1)
    assert directory.read_record(ONE_RUN_ID).status == "failed"


def test_prepared_cache_needs_no_raw_data_rdkit_or_deepchem(tmp_path, real_data, bench):
    bench("prepare", "freesolv")
    for library in ("rdkit", "deepchem"):
        (tmp_path / "stubs").mkdir(exist_ok=True)
        (tmp_path / "stubs" / f"{library}.py").write_text(
            "raise ImportError('not installed on this node')"
        )
    node_variables = {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path / 'stubs'}", "BENCH_DATA": ""}
    command = ("train", "--dataset", "freesolv", "--split", "scaffold", "--model", "rf", "--quick")
    assert json.loads(bench(*command, "--json", env=node_variables).stdout)["status"] == "ok"
