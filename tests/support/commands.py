"""Starting commands and plans, and inspecting their processes."""

import csv
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.execution.config import ExecutionConfig
from bench.execution.executor import execute_plan
from bench.execution.forkserver import kill_process_trees
from bench.execution.plan import plan_runs
from bench.store.index import RecordIndex

ROOT = Path(__file__).resolve().parents[2]
SEED_COUNT = 6
SMALL_STUDY = ("run", "motifs", "--quick", "--dataset", "motif-star", "--seeds", SEED_COUNT)
SMALL_STUDY += ("--model", "mlp", "--model", "rwnn")
"""Twelve short runs, and a measurement that reads the weights of two."""
ENDLESS_RUN = ("train", "--dataset", "motif-star", "--model", "mlp", "--epochs", 10**6)


def execute_runs(directory, runs, weights=(), **options):
    plan = plan_runs(RecordIndex(directory), runs, weights)
    config = ExecutionConfig(**{"workers": 1, "devices": "cpu"} | options)
    return execute_plan(plan, directory, config)


def read_scores(path):
    """Return the results in the `runs.csv` of the directory at `path`, by study and run."""
    with (path / "runs.csv").open() as file:
        columns = ("status", "val", "test", "epochs")
        return {(r["study"], r["run"]): [r[name] for name in columns] for r in csv.DictReader(file)}


def wait_until(condition, timeout=240):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def build_environment(root):
    """GPUs are hidden, since tests compare a command's scores exactly with those of the CPU."""
    return os.environ | {"PYTHONPATH": str(root), "COLUMNS": "200", "CUDA_VISIBLE_DEVICES": ""}


@contextmanager
def start_command(cwd, *args, env=None, root=ROOT, prefix=()):
    """Start `python -m bench` in its own process group, as a shell does."""
    process = subprocess.Popen(
        [*map(str, (*prefix, sys.executable, "-m", "bench", *args))],
        cwd=cwd,
        env=build_environment(root) | (env or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    handle = psutil.Process(process.pid)
    with process:
        try:
            yield process
        finally:
            kill_process_trees([handle])


def wait_for_exit(process, status=0):
    """Check the exit status of `process`, and return its standard error."""
    stderr = process.communicate(timeout=600)[1]
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr, stderr
    return stderr


def list_descendants(process):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def list_workers(process):
    """Workers are children of the fork server, and so grandchildren of `process`."""
    workers = []
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children():
            workers += child.children()
    return workers


def have_exited(processes):
    def has_exited(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_exited, processes))
