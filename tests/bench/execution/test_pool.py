"""The worker pool."""

import os
import signal
import time

import psutil
import pytest

from bench.execution.pool import (
    WorkerDiedError,
    WorkerPool,
    WorkerTimeoutError,
    call_in_worker,
    send_heartbeat,
)
from tests.support.commands import have_exited, wait_until


class UnpicklableError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def raise_unpicklable_error():
    raise UnpicklableError("two", "arguments")


def send_heartbeats(count):
    for index in range(count):
        time.sleep(0.1)
        send_heartbeat((index + 1) / count)
    return count


def test_worker_is_reused_after_exception():
    with WorkerPool(1) as pool:
        pid = pool.submit("os:getpid").result()
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit("builtins:int", "x").result()
        with pytest.raises(RuntimeError, match="UnpicklableError: two arguments"):
            pool.submit(f"{__name__}:raise_unpicklable_error").result()
        assert pool.submit("os:getpid").result() == pid != os.getpid()


@pytest.mark.parametrize(
    ("target", "argument", "exit_code"),
    [
        ("os:_exit", 3, 3),
        ("os:_exit", 0, 0),
        ("sys:exit", 4, 4),
        ("signal:raise_signal", signal.SIGTERM, -signal.SIGTERM),
    ],
)
def test_dead_worker_is_reported_and_replaced(target, argument, exit_code):
    with WorkerPool(1) as pool:
        pid = pool.submit("os:getpid").result()
        with pytest.raises(WorkerDiedError) as error:
            pool.submit(target, argument).result()
        assert error.value.exit_code == exit_code
        assert pool.submit("os:getpid").result() != pid


def test_killed_idle_worker_fails_no_call():
    with WorkerPool(1) as pool:
        worker = psutil.Process(pool.submit("os:getpid").result())
        worker.kill()
        wait_until(lambda: not worker.is_running())
        assert pool.submit("builtins:abs", -1).result() == 1


def test_heartbeats_reset_timeout():
    fractions = []
    with WorkerPool(1) as pool:
        # The first call imports this module, which sends no heartbeat.
        pool.submit(f"{__name__}:send_heartbeats", 1).result()
        future = pool.submit(
            f"{__name__}:send_heartbeats", 30, timeout=2, on_progress=fractions.append
        )
        assert future.result() == 30
        with pytest.raises(WorkerTimeoutError):
            pool.submit("time:sleep", 60, timeout=0.2).result()
    assert len(fractions) > 1 and fractions == sorted(fractions)


def test_exit_stops_running_call():
    with WorkerPool(1) as pool:
        worker = psutil.Process(pool.submit("os:getpid").result())
        future = pool.submit("time:sleep", 600)
        wait_until(future.running)
    assert have_exited([worker])
    assert isinstance(future.exception(timeout=30), WorkerDiedError)


def test_large_result():
    assert call_in_worker("builtins:bytes", 10**7) == bytes(10**7)
