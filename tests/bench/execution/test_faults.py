"""Failed runs, damaged records and shared results directories."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import SoftFileLease
from safetensors.numpy import load_file

from bench.execution import locks
from bench.execution.failures import MAX_TIMEOUTS
from bench.execution.plan import plan_runs
from bench.execution.pool import WorkerPool
from bench.store.index import RecordIndex
from datamodules.common import atomic
from tests.support.commands import execute_runs
from tests.support.faults import make_fault_injection_run, read_start_events

EXPECTED_FAILURES = {
    "raise": ("exception", "RuntimeError: injected fault", "in training_step"),
    "diverge": ("diverged", "DivergenceError", "Traceback"),
    "segfault": ("died", "signal 11", "in training_step"),
    "sigkill": ("out-of-memory", "signal 9", "signal 9"),
    "sigterm": ("died", "signal 15", "signal 15"),
    "exit": ("died", "exit status 0", "exit status 0"),
}
"""The failure kind, and text expected in the record and in the log, by fault."""


def list_started_seeds():
    return sorted(event["seed"] for event in read_start_events())


def test_failures_are_recorded_and_retried(directory, faults):
    runs = [make_fault_injection_run(seed) for seed in range(len(EXPECTED_FAILURES) + 1)]
    faults(dict(enumerate(EXPECTED_FAILURES)))
    result = execute_runs(directory, runs, workers=2)

    assert set(result.failures) == {run.id for run in runs[:-1]}
    assert RecordIndex(directory).get_state(runs[-1]) == "done"
    for run, (kind, error_text, log_text) in zip(runs, EXPECTED_FAILURES.values(), strict=False):
        record = directory.read_record(run.id)
        assert (record.status, record.scores) == ("failed", {})
        assert record.failure_kind == kind
        assert error_text in record.error
        assert log_text in directory.get_log_path(run.id).read_text()
        assert str(directory.get_log_path(run.id)) in result.failures[run.id]

    faults({})
    ((run_id, message),) = execute_runs(directory, runs).failures.items()
    assert run_id == runs[1].id
    assert "--retry-failed" in message
    # Seed 3 was killed as if out of memory, so the first command retried it alone.
    assert list_started_seeds() == [0, 0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6]

    assert not execute_runs(directory, runs, retry_failed=True).failures
    assert not list(directory.path.glob("logs/*")) + list(directory.path.glob("locks/*"))


def test_hung_run_times_out_until_permanent(directory, faults):
    hung, slow = make_fault_injection_run(0), make_fault_injection_run(1, epochs=14)
    faults({0: "hang", 1: "slow"})
    result = execute_runs(directory, [hung, slow], workers=2, step_timeout_minutes=0.1)

    assert list(result.failures) == [hung.id]
    assert "no training step" in result.failures[hung.id]
    assert "in training_step" in directory.get_log_path(hung.id).read_text()
    assert directory.read_record(slow.id).seconds > 6

    for _ in range(MAX_TIMEOUTS - 1):
        assert plan_runs(RecordIndex(directory), [hung]).pending
        execute_runs(directory, [hung], step_timeout_minutes=0.01)
    assert not plan_runs(RecordIndex(directory), [hung]).pending


def test_failed_rerun_keeps_finished_record(directory, faults):
    run, edited = make_fault_injection_run(0), make_fault_injection_run(0, code_version=1)
    execute_runs(directory, [run])
    finished = directory.read_record(run.id)

    faults({0: "raise"})
    assert "injected fault" in execute_runs(directory, [run], weights=[run.id]).failures[run.id]
    assert directory.read_record(run.id) == finished

    for _ in range(2):
        assert execute_runs(directory, [edited]).failures
    assert RecordIndex(directory).get_state(edited) == "failed"
    assert not execute_runs(directory, [run]).failures
    assert directory.read_record(run.id) == finished
    assert len(read_start_events()) == 4


def test_rerun_replaces_saved_weights(directory):
    run = make_fault_injection_run(0)
    execute_runs(directory, [run], weights=[run.id])
    before = load_file(directory.get_weights_path(run.id))
    directory.get_weights_path(run.id).write_bytes(b"stale")
    execute_runs(directory, [make_fault_injection_run(0, code_version=1)])

    after = load_file(directory.get_weights_path(run.id))
    assert all((after[name] == before[name]).all() for name in before)
    with np.load(directory.get_predictions_path(run.id), allow_pickle=False) as saved:
        assert dict(saved)["test"].shape == (len(saved["test_y"]), 2)


def test_damaged_record_is_retrained(directory):
    contents = [b"", b'{"format": 1, "run": "mo', b"\0" * 64, b"\xff\xfe", b"[]"]
    runs = [make_fault_injection_run(seed) for seed in range(len(contents) + 1)]
    execute_runs(directory, runs)
    scores = [directory.read_record(run.id).scores for run in runs]
    for run, content in zip(runs, contents, strict=False):
        directory.get_record_path(run.id).write_bytes(content)

    assert RecordIndex(directory).damaged_paths == [
        directory.get_record_path(run.id) for run in runs[:-1]
    ]
    assert not execute_runs(directory, runs).failures
    assert [directory.read_record(run.id).scores for run in runs] == scores
    assert len(read_start_events()) == 2 * len(runs) - 1


def test_concurrent_commands_train_each_run_once(directory):
    runs = [make_fault_injection_run(seed) for seed in range(8)]
    with WorkerPool(1), ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda order: execute_runs(directory, order), [runs, runs[:]]))
    assert [result.failures for result in results] == [{}, {}]
    assert list_started_seeds() == list(range(8))
    assert len({event["pid"] for event in read_start_events()}) == 2


def test_lock_from_other_host_expires(directory, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    lock = directory.get_lock_path((run := make_fault_injection_run(0)).id)
    with SoftFileLease(lock, lease_duration=1):
        lease_text = lock.read_text()
    assert socket.gethostname() in lease_text
    lock.write_text(lease_text.replace(f"={socket.gethostname()}", "=elsewhere"))
    assert "elsewhere" in lock.read_text()

    assert not execute_runs(directory, [run]).failures
    assert not lock.exists()


@pytest.mark.parametrize("byte_count", [0, 5, 25])
def test_truncated_lock_expires(directory, monkeypatch, byte_count):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    lock = directory.get_lock_path((run := make_fault_injection_run(0)).id)
    with SoftFileLease(lock, lease_duration=0.5):
        lease_text = lock.read_bytes()
    lock.write_bytes(lease_text[:byte_count])

    assert not execute_runs(directory, [run]).failures
    assert not lock.exists()


def test_renewed_lock_is_not_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    holder, contender = locks.RunLock(tmp_path / "run"), locks.RunLock(tmp_path / "run")
    assert holder.try_acquire()
    for _ in range(30):
        assert not contender.try_acquire()
        time.sleep(0.1)
    holder.release()
    assert contender.try_acquire()
    contender.release()


def test_only_stale_temporary_files_are_removed(tmp_path):
    old, fresh = tmp_path / "records" / f".{'a' * 32}.partial", tmp_path / f".{'b' * 32}.partial"
    for path in (old, fresh):
        atomic.write_file(path, "partial")
    os.utime(old, (0, time.time() - 2 * atomic.STALE_SECONDS))
    atomic.remove_stale_temporary_files(tmp_path)
    assert (old.exists(), fresh.exists()) == (False, True)


def test_failed_repair_of_damaged_file_is_reported(directory, faults):
    run = make_fault_injection_run(0)
    execute_runs(directory, [run])
    directory.get_predictions_path(run.id).write_bytes(b"PK")
    faults({0: "raise"})
    assert "injected fault" in execute_runs(directory, [run]).failures[run.id]
