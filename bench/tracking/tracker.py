"""Mirroring results directories to Weights & Biases.

A worker writes each record as an offline run, which needs no network, and a background thread
uploads those with `wandb sync`. Training therefore never waits for W&B, and a later command can
upload the runs that remain. Logging online would block on the server, and lose that queue.
"""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from bench.core.console import pluralize, stderr
from bench.core.run import get_config_id
from bench.execution.pool import WorkerPool
from bench.store.directory import ResultsDirectory
from bench.tracking.project import get_project_name, load_study_names_by_config
from bench.tracking.sync import CLIENT_ENVIRONMENT, list_unsent_runs, sync_directory

SYNC_INTERVAL_SECONDS = 30
CALL_TIMEOUT_SECONDS = 120
"""The timeout of one call to the W&B client in a worker."""


class Tracker:
    """A context manager that mirrors runs, and on exit their directories' tables and figures."""

    def __init__(self) -> None:
        self.project_name = get_project_name()
        self.error_message = ""
        """Why the mirror is incomplete. Empty if nothing failed."""
        self._study_names: dict[ResultsDirectory, dict[str, list[str]]] = {}
        """For each mirrored directory, the names of a run's studies by its config id."""
        self._record_mtimes: dict[Path, int] = {}
        self._write_futures: list[Future[Any]] = []
        self._exit_stack = ExitStack()
        self._stop_event, self._is_aborted = threading.Event(), False
        self._pool: WorkerPool | None = None
        self._sync_thread = threading.Thread()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with self._exit_stack:
            self._exit_stack.callback(self._abort_sync)
            if self._pool and error is None:
                self._flush_and_print_status()

    def mirror_runs(self, directory: ResultsDirectory, run_ids: Iterable[str]) -> None:
        """Queue each of `run_ids` whose record is new or modified. This is a `RecordCallback`."""
        if directory not in self._study_names:
            self._study_names[directory] = load_study_names_by_config(directory)
        if self._pool is None:
            self._start_worker_and_sync()
        for run_id in sorted(run_ids):
            if not (path := directory.get_record_path(run_id)).exists():
                continue
            if self._record_mtimes.get(path) != (mtime := path.stat().st_mtime_ns):
                self._record_mtimes[path] = mtime
                study_names = self._study_names[directory].get(get_config_id(run_id), ["train"])
                future = self._submit_call("write_run", directory, run_id, study_names)
                self._write_futures.append(future)

    def _start_worker_and_sync(self) -> None:
        self._pool = self._exit_stack.enter_context(WorkerPool(1, CLIENT_ENVIRONMENT))
        futures = [self._submit_call(name) for name in ("is_offline", "has_api_key")]
        self._sync_thread = threading.Thread(target=self._run_sync_loop, args=futures, daemon=True)
        self._sync_thread.start()

    def _submit_call(self, function_name: str, *args: Any) -> Future[Any]:
        """Call a function of `bench.tracking.payloads` in the worker."""
        assert self._pool
        target = f"bench.tracking.payloads:{function_name}"
        return self._pool.submit(target, *args, timeout=CALL_TIMEOUT_SECONDS)

    def _flush_and_print_status(self) -> None:
        """Write each directory's summary, and wait for all writes and for the final sync."""
        directories = list(self._study_names)
        self._write_futures += [self._submit_call("write_summary", each) for each in directories]
        errors = [error for future in self._write_futures if (error := future.exception())]
        self._stop_event.set()
        self._sync_thread.join()
        if errors:
            self.error_message = f"{pluralize(len(errors), 'run')} not written ({errors[0]})"
        if self.error_message:
            stderr.print(f"W&B: {self.error_message}. No result is lost.", style="yellow")
        for directory in directories:
            if unsent_paths := list_unsent_runs(directory, self.project_name):
                stderr.print(
                    f"W&B: {pluralize(len(unsent_paths), 'run')} not uploaded yet. "
                    f"Run `bench upload {directory.path}`."
                )
            elif not errors:
                stderr.print(f"W&B: project {self.project_name} has all of {directory.path}")

    def _abort_sync(self) -> None:
        self._is_aborted = True
        self._stop_event.set()
        if self._sync_thread.is_alive():
            self._sync_thread.join(2)

    def _run_sync_loop(self, is_offline: Future[bool], has_api_key: Future[bool]) -> None:
        """Sync every `SYNC_INTERVAL_SECONDS`, and once more after `_stop_event` is set."""
        try:
            if is_offline.result():
                return
            if not has_api_key.result():
                self.error_message = "there is no API key: run `wandb login`, or set WANDB_API_KEY"
                return
            is_final = False
            while not is_final and not self._is_aborted:
                is_final = self._stop_event.wait(SYNC_INTERVAL_SECONDS)
                # `mirror_runs` adds directories from another thread, hence the copy.
                messages = (
                    sync_directory(directory, self.project_name, lambda: self._is_aborted)
                    for directory in list(self._study_names)
                )
                self.error_message = next(filter(None, messages), "")
        except Exception as error:
            self.error_message = f"the upload failed ({error})"
