"""A pool of worker processes, any of which can die without affecting the others.

Pebble transports calls and reports exit codes. Each worker is a Pebble pool of size one, because
the death of an idle worker breaks a shared pool. The timeout is implemented here, because Pebble's
covers a whole call and includes time spent suspended.
"""

import ctypes
import errno
import faulthandler
import multiprocessing
import os
import pickle
import pkgutil
import signal
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any, Self

import psutil
from pebble import ProcessExpired, ProcessPool

from bench.execution.forkserver import (
    build_worker_environment,
    kill_process_trees,
    replace_environment,
    start_fork_server,
)
from datamodules.common.source import LOADED_SOURCE

POLL_SECONDS = 0.2
EXIT_POLL_COUNT = 10
"""Pebble does not report an exit with status 0, so one is assumed after this many polls."""

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction of a call."""


class WorkerDiedError(ChildProcessError):
    """A worker exited before its call returned. A negative `exit_code` is a signal."""

    def __init__(self, exit_code: int | None = None) -> None:
        super().__init__(exit_code)
        self.exit_code = exit_code

    def __str__(self) -> str:
        if self.exit_code is None:
            return "its worker was stopped"
        if self.exit_code >= 0:
            return f"its worker ended with exit status {self.exit_code}"
        number = -self.exit_code
        hint = ", possibly for lack of memory" if number == signal.SIGKILL else ""
        return f"its worker was killed by signal {number} ({signal.strsignal(number)}){hint}"


class WorkerTimeoutError(WorkerDiedError):
    """A worker sent no heartbeat within the timeout, and was killed."""

    def __str__(self) -> str:
        return "its worker timed out"


class _Heartbeat(ctypes.Structure):
    """Shared memory that a worker writes and the parent polls."""

    _fields_ = (("count", ctypes.c_uint64), ("progress", ctypes.c_double))


_heartbeat = _Heartbeat()


def send_heartbeat(progress: float = 0.0) -> None:
    """In a worker, reset the timeout of the current call and report its completed fraction."""
    _heartbeat.progress = progress
    _heartbeat.count += 1


class WorkerPool:
    """Up to `size` long-lived workers, each started on demand and replaced if it dies."""

    def __init__(self, size: int, environment: Mapping[str, str] | None = None) -> None:
        start_fork_server()
        self._workers = [_Worker(environment or {}) for _ in range(size)]
        self._idle_workers = list(self._workers)
        self._threads = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.is_closed = True
        self.kill_workers()

    def submit(
        self,
        target: str,
        *args: Any,
        timeout: float | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> "Future[Any]":
        """Call `target`, a `module:function`, allowing `timeout` seconds between heartbeats."""
        return self._threads.submit(self._call, pickle.dumps((target, args)), timeout, on_progress)

    def kill_workers(self) -> None:
        """Free the workers' memory and devices. Later calls start new workers."""
        for worker in self._workers:
            worker.kill()

    def _call(self, *args: Any) -> Any:
        worker = self._idle_workers.pop()
        try:
            return worker.call(*args)
        finally:
            self._idle_workers.append(worker)


def call_in_worker(target: str, *args: Any) -> Any:
    """Call `target`, a `module:function`, in a new worker and return its result."""
    with WorkerPool(1) as pool:
        return pool.submit(target, *args).result()


class _Worker:
    """One process. Only one thread calls it at a time, but any thread can kill it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.is_closed = False
        self._environment, self._lock = environment, threading.Lock()
        self._pool: ProcessPool | None = None
        self._process: psutil.Process | None = None
        self._heartbeat: Any = None

    def call(
        self, pickled_call: bytes, timeout: float | None, on_progress: ProgressCallback | None
    ) -> Any:
        try:
            if not (pool := self._pool) or self._has_exited(pool):
                pool = self._start(timeout)
            return self._execute(pool, partial(_execute_call, pickled_call), timeout, on_progress)
        except WorkerDiedError:
            self.kill()
            raise

    def kill(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.stop()
                kill_process_trees(processes := [self._process] if self._process else [])
                psutil.wait_procs(processes, timeout=5)
                # Joining waits for Pebble's next poll, which would add up over many workers.
                threading.Thread(target=self._pool.join, daemon=False).start()
            self._pool = self._process = None

    def _start(self, timeout: float | None) -> ProcessPool:
        self.kill()
        context: Any = start_fork_server()
        self._heartbeat = context.RawValue(_Heartbeat)
        arguments = ({**build_worker_environment(), **self._environment}, self._heartbeat)
        with self._lock:
            if self.is_closed:
                raise WorkerDiedError
            self._pool = pool = ProcessPool(1, 0, _initialize_process, arguments, context)
        pid = self._execute(pool, os.getpid, timeout)
        try:
            self._process = psutil.Process(pid)
        except psutil.NoSuchProcess:
            raise WorkerDiedError from None
        return pool

    def _has_exited(self, pool: ProcessPool) -> bool:
        return not pool.active or bool((process := self._process) and not process.is_running())

    def _execute(
        self,
        pool: ProcessPool,
        function: Callable[[], Any],
        timeout: float | None,
        on_progress: ProgressCallback | None = None,
    ) -> Any:
        try:
            with self._lock:
                future = pool.schedule(function)
        except RuntimeError as error:
            # Pebble wraps an `OSError` from starting the process, such as too many open files.
            if isinstance(cause := error.__cause__, OSError) and cause.errno != errno.EPIPE:
                raise cause from None
            raise WorkerDiedError from None
        self._wait_for(future, pool, timeout, on_progress)
        if isinstance(failure := future.exception(), ProcessExpired | BrokenExecutor | SystemExit):
            raise WorkerDiedError(_get_exit_code(failure))
        return future.result()

    def _wait_for(
        self,
        future: "Future[Any]",
        pool: ProcessPool,
        timeout: float | None,
        on_progress: ProgressCallback | None,
    ) -> None:
        """Counting polls, unlike reading a clock, excludes the time that a job is suspended."""
        last_count, polls_since_heartbeat, polls_since_exit = self._heartbeat.count, 0, 0
        while not wait([future], POLL_SECONDS).done:
            polls_since_heartbeat += 1
            if (count := self._heartbeat.count) != last_count:
                last_count, polls_since_heartbeat = count, 0
                if on_progress:
                    on_progress(self._heartbeat.progress)
            if not pool.active:
                raise WorkerDiedError
            if self._has_exited(pool):
                if (polls_since_exit := polls_since_exit + 1) == EXIT_POLL_COUNT:
                    raise WorkerDiedError(0)
            elif timeout and polls_since_heartbeat * POLL_SECONDS >= timeout:
                if process := self._process:
                    with suppress(psutil.Error):
                        process.send_signal(signal.SIGUSR1)  # It writes its stack to stderr.
                    time.sleep(POLL_SECONDS)
                raise WorkerTimeoutError


def _get_exit_code(error: BaseException) -> int | None:
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) else int(error.code is not None)
    return error.exitcode if isinstance(error, ProcessExpired) else None


def _initialize_process(environment: dict[str, str], heartbeat: _Heartbeat) -> None:
    global _heartbeat
    _heartbeat = heartbeat
    replace_environment(environment)
    # Pebble's handler would turn the signal into an ordinary exit status.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Only the parent writes to standard output, which `train --json` relies on.
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    LOADED_SOURCE.install_import_hook()


def _execute_call(pickled_call: bytes) -> Any:
    """The call is pickled separately, so that its classes are imported after the import hook."""
    # Lightning resets all signal handlers after a fit, so each call registers them again.
    faulthandler.disable()
    faulthandler.enable(2)
    faulthandler.unregister(signal.SIGUSR1)
    faulthandler.register(signal.SIGUSR1, 2)
    try:
        target, args = pickle.loads(pickled_call)
        return pkgutil.resolve_name(target)(*args)
    except Exception as error:
        # An exception that the parent cannot unpickle would break Pebble's message thread.
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            raise RuntimeError(f"{type(error).__name__}: {error}") from error
        raise


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        kill_process_trees(psutil.Process().children())
        os._exit(1)
