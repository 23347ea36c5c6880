"""Uploading offline runs with `wandb sync`, and determining which of them arrived.

The client exits with status 0 and writes its `.synced` marker even if the server rejected a run's
data. Only its debug log shows that. A run's `.wandb` file is deleted once that log confirms the
upload, so a run is unsent for as long as it has that file.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from bench.execution.forkserver import kill_process_trees
from bench.store.directory import ResultsDirectory

SYNC_TIMEOUT_SECONDS = 60
"""`wandb sync` is killed if it completes no run for this long. It would retry for hours."""
CLIENT_ENVIRONMENT = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
MARKER_PATTERN = "*.wandb.synced"
FINISHED_MESSAGE = "sender: closed"
ATTEMPT_FAILED_MESSAGE = "api: HTTP error"
"""The client may retry such a request. If it gives up, it logs another error."""


def list_unsent_runs(directory: ResultsDirectory, project_name: str) -> list[Path]:
    run_paths = directory.list_offline_run_paths(project_name)
    return [path for path in run_paths if any(path.glob("*.wandb"))]


def sync_directory(
    directory: ResultsDirectory, project_name: str, is_aborted: Callable[[], bool]
) -> str:
    """Upload the unsent runs of `directory`. Return an error message, empty on success."""
    if is_aborted() or not (run_paths := list_unsent_runs(directory, project_name)):
        return ""
    log_path = directory.get_sync_log_path(project_name)
    with log_path.open("w") as log, tempfile.TemporaryDirectory() as client_directory:
        environment = {"WANDB_SILENT": "false", "WANDB_DIR": client_directory}
        command = [sys.executable, "-P", "-m", "wandb", "sync", "--include-synced"]
        process = subprocess.Popen(
            [*command, *(path.name for path in run_paths)],
            cwd=directory.get_wandb_project_path(project_name),
            env={**os.environ, **CLIENT_ENVIRONMENT, **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _wait_for_sync(process, run_paths, is_aborted)
        finished_names, failed_names = set(), set()
        for run_name, level, message in _read_debug_log(Path(client_directory)):
            if message == FINISHED_MESSAGE:
                finished_names.add(run_name)
            elif level.startswith("ERROR") and message != ATTEMPT_FAILED_MESSAGE:
                failed_names.add(run_name)
                print(f"{run_name}: {message}", file=log)
    for path in run_paths:
        has_arrived = path.name in finished_names and path.name not in failed_names
        for marker_path in path.glob(MARKER_PATTERN):
            (marker_path.with_suffix("") if has_arrived else marker_path).unlink(missing_ok=True)
    if set(run_paths).isdisjoint(list_unsent_runs(directory, project_name)):
        return ""
    return f"the server did not accept every run (see {log_path})"


def _wait_for_sync(
    process: subprocess.Popen[bytes], run_paths: list[Path], is_aborted: Callable[[], bool]
) -> None:
    """Wait until `process` exits. Each new marker in `run_paths` restarts the timeout."""
    deadline = time.monotonic() + SYNC_TIMEOUT_SECONDS
    while process.poll() is None:
        previous_count = len(run_paths)
        run_paths = [path for path in run_paths if not any(path.glob(MARKER_PATTERN))]
        if len(run_paths) < previous_count:
            deadline = time.monotonic() + SYNC_TIMEOUT_SECONDS
        if is_aborted() or time.monotonic() > deadline:
            kill_process_trees([psutil.Process(process.pid)])
        time.sleep(0.5)


def _read_debug_log(client_directory: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the run's directory name, the level and the message of each entry about a run."""
    for path in client_directory.glob("*/logs/debug-sync.*.log"):
        for line in path.read_bytes().splitlines():
            # A killed client can leave an incomplete last line.
            with suppress(KeyError, ValueError):
                entry = json.loads(line)
                yield Path(entry["sync_path"]).parent.name, entry["level"], entry["msg"]
