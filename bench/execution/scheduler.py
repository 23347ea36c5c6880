"""Scheduling runs on the workers and devices of one machine."""

import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from bench.core.console import format_duration, stderr
from bench.core.keys import compute_run_key
from bench.core.run import Run
from bench.execution import estimates, failures
from bench.execution.config import ExecutionConfig
from bench.execution.devices import CPU, WORKERS_PER_GPU, assign_devices, resolve_gpu_ids
from bench.execution.locks import RunLock
from bench.execution.pool import WorkerDiedError, WorkerPool, WorkerTimeoutError
from bench.execution.signals import TerminationRequest
from bench.store.directory import ResultsDirectory
from bench.store.records import FailureKind, Record
from datamodules.common.source import LOADED_SOURCE

EXECUTE_RUN = "bench.execution.worker:execute_run"
LOCK_RETRY_SECONDS = 0.5


class CompletedRun(NamedTuple):
    run: Run
    record: Record
    was_trained: bool
    """False if an existing record was reused."""


@dataclass
class _QueuedRun:
    run: Run
    lock: RunLock
    next_attempt_time: float = 0.0
    attempt_count: int = 0


class LocalScheduler:
    """Trains runs, longest first. Each worker has a thread that takes runs from shared queues."""

    def __init__(
        self,
        directory: ResultsDirectory,
        config: ExecutionConfig,
        checkpoint_run_ids: set[str],
        on_progress: Callable[[Run, float], None],
    ) -> None:
        self.directory, self.config = directory, config
        self.checkpoint_run_ids, self.on_progress = checkpoint_run_ids, on_progress
        self._completed: SimpleQueue[CompletedRun | BaseException] = SimpleQueue()
        self._stopping, self._was_terminated = threading.Event(), False

    def execute_runs(self, runs: Sequence[Run]) -> Iterator[CompletedRun]:
        """Yield each of `runs` as it completes."""
        if not runs:
            return
        gpu_ids = resolve_gpu_ids(self.config.devices)
        if any(run.world_size > 1 for run in runs):
            devices = [",".join(gpu_ids)]
        else:
            worker_count = min(self.config.worker_count, len(runs))
            devices = assign_devices(gpu_ids, worker_count, self.config.workers or WORKERS_PER_GPU)
        if used_gpus := list(dict.fromkeys(filter(None, devices))):
            stderr.print(f"Training on GPU {','.join(used_gpus)}")

        out_of_memory_runs = []
        for completed in self._execute_on_devices(runs, devices):
            if len(devices) > 1 and failures.should_retry_in_isolation(completed.record):
                stderr.print(f"{completed.run.id} will be retried alone: {completed.record.error}")
                out_of_memory_runs.append(completed.run)
            else:
                yield completed
        if out_of_memory_runs:
            yield from self._execute_on_devices(out_of_memory_runs, used_gpus[:1] or [CPU])

    def _execute_on_devices(
        self, runs: Sequence[Run], devices: list[str]
    ) -> Iterator[CompletedRun]:
        """Execute `runs` with one worker for each item of `devices`."""
        gpu_queue, cpu_queue = deque[_QueuedRun](), deque[_QueuedRun]()
        for run in sorted(runs, key=estimates.estimate_seconds, reverse=True):
            queue = gpu_queue if any(devices) and run.model.is_iterative else cpu_queue
            queue.append(_QueuedRun(run, RunLock(self.directory.get_lock_path(run.id))))
        world_size = max(run.world_size for run in runs)
        self._stopping.clear()
        with ThreadPoolExecutor(len(devices)) as threads, ExitStack() as stack:
            try:
                for device in devices:
                    # A GPU's thread continues with a CPU worker once `gpu_queue` is empty.
                    device_queues = []
                    for worker_device in dict.fromkeys([device, CPU]):
                        pool = WorkerPool(world_size, {"CUDA_VISIBLE_DEVICES": worker_device})
                        queue = cpu_queue if worker_device == CPU else gpu_queue
                        device_queues.append((worker_device, stack.enter_context(pool), queue))
                    threads.submit(self._drain_queues, device_queues)
                for _ in runs:
                    if isinstance(completed := self._completed.get(), BaseException):
                        raise completed
                    yield completed
            except TerminationRequest:
                self._was_terminated = True
                raise
            finally:
                self._stopping.set()

    def _drain_queues(self, device_queues: list[tuple[str, WorkerPool, deque[_QueuedRun]]]) -> None:
        """For each device, pool and queue in turn, execute runs until the queue is empty."""
        is_first_run = True
        try:
            for device, pool, queue in device_queues:
                for run in self._iterate_locked_runs(queue):
                    if record := self._find_reusable_record(run):
                        self._completed.put(CompletedRun(run, record, was_trained=False))
                    elif record := self._execute_run(run, pool, device, is_first_run):
                        self._completed.put(CompletedRun(run, record, was_trained=True))
                        is_first_run = False
                pool.kill_workers()
        except BaseException as error:
            self._completed.put(error)

    def _iterate_locked_runs(self, queue: deque[_QueuedRun]) -> Iterator[Run]:
        """Yield each run while holding its lock. Requeue one that another process has locked."""
        while True:
            try:
                queued = queue.popleft()
            except IndexError:
                return
            if self._stopping.wait(queued.next_attempt_time - time.monotonic()):
                return
            if queued.lock.try_acquire():
                try:
                    yield queued.run
                finally:
                    queued.lock.release()
            else:
                queued.attempt_count += 1
                if queued.attempt_count == 3:
                    stderr.print(f"Waiting for {queued.run.id}, which another process has locked.")
                queued.next_attempt_time = time.monotonic() + LOCK_RETRY_SECONDS
                queue.append(queued)

    def _find_reusable_record(self, run: Run) -> Record | None:
        key, needs_weights = compute_run_key(run, LOADED_SOURCE), run.id in self.checkpoint_run_ids
        return failures.find_reusable_record(
            self.directory, run, key, needs_weights, self.config.retry_failed
        )

    def _execute_run(
        self, run: Run, pool: WorkerPool, device: str, is_first_run: bool
    ) -> Record | None:
        """Return the run's record, or None if the command was interrupted."""
        start_time, log_path = time.monotonic(), self.directory.get_log_path(run.id)
        log_path.unlink(missing_ok=True)
        record: Record | None
        try:
            record = self._submit_run(run, pool, "cpu" if device == CPU else "cuda")
        except WorkerTimeoutError:
            timeout = format_duration(60 * self.config.step_timeout_minutes)
            message = f"it made no training step for {timeout}. --hang-after sets this timeout."
            record = self._record_failure(run, "timeout", message)
        except WorkerDiedError as error:
            record = self._handle_worker_death(
                run, error, time.monotonic() - start_time, is_first_run
            )
        with suppress(FileNotFoundError):
            if not log_path.stat().st_size:
                log_path.unlink()
        # After a CUDA error a process is unusable, and DDP ranks may be blocked on each other.
        if run.world_size > 1 or (device != CPU and record and record.status == "failed"):
            pool.kill_workers()
        return record

    def _handle_worker_death(
        self, run: Run, error: WorkerDiedError, seconds: float, is_first_run: bool
    ) -> Record | None:
        # A job scheduler signals all processes of a job, and the parent may be the last.
        if not self._stopping.wait(0.5):
            kind = failures.classify_exit_code(error.exit_code)
            return self._record_failure(run, kind, str(error))
        if self._was_terminated and is_first_run and seconds > self.config.time_limit_seconds / 2:
            message = (
                f"its job was terminated after {format_duration(seconds)}, all spent on this run. "
                "It may need a longer time limit."
            )
            return self._record_failure(run, "timeout", message)
        return None

    def _submit_run(self, run: Run, pool: WorkerPool, device_type: str) -> Record:
        save_weights = run.id in self.checkpoint_run_ids
        submit = partial(
            pool.submit,
            *(EXECUTE_RUN, run, self.directory, device_type, self.config.data_dir, save_weights),
            timeout=60 * self.config.step_timeout_minutes if run.model.is_iterative else None,
            on_progress=partial(self.on_progress, run),
        )
        if run.world_size == 1:
            return submit().result()
        with tempfile.TemporaryDirectory() as rendezvous_directory:
            ranks = [submit(rank, Path(rendezvous_directory)) for rank in range(run.world_size)]
            return next(filter(None, (future.result() for future in as_completed(ranks))))

    def _record_failure(self, run: Run, kind: FailureKind, message: str) -> Record:
        with self.directory.open_log(run.id) as log:
            print(f"Failed: {message}", file=log)
        key = compute_run_key(run, LOADED_SOURCE)
        return failures.record_failure(self.directory, run, key, kind, message)
