"""The retry policy: how failures are classified, stored and retried.

| Kind                        | Same command              | Next command                     |
|-----------------------------|---------------------------|----------------------------------|
| `exception`, `died`         | not retried               | retried                          |
| `out-of-memory`             | retried once, alone       | retried                          |
| `timeout`                   | not retried               | retried, `MAX_TIMEOUTS` in total |
| `diverged`, `invalid-input` | not retried               | only with `--retry-failed`       |
"""

import errno
import re
import signal

from bench.core.run import Run
from bench.store.directory import ResultsDirectory
from bench.store.integrity import find_file_defects
from bench.store.records import FailureKind, Record
from datamodules.common.errors import InputError, MissingDataError
from models.errors import DivergenceError

MAX_TIMEOUTS = 3
_PERMANENT_KINDS: set[FailureKind] = {"diverged", "invalid-input"}
# torch's CPU allocator, cuBLAS and cuDNN raise a plain RuntimeError.
_ALLOCATION_FAILURE = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")


def classify_exception(error: Exception) -> FailureKind:
    if isinstance(error, DivergenceError):
        return "diverged"
    if isinstance(error, InputError) and not isinstance(error, MissingDataError):
        return "invalid-input"
    if isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(str(error)):
        return "out-of-memory"
    return "exception"


def classify_exit_code(exit_code: int | None) -> FailureKind:
    """SIGKILL counts as out of memory, since that is the signal of the kernel's OOM killer."""
    return "out-of-memory" if exit_code == -signal.SIGKILL else "died"


def is_disk_full(error: BaseException) -> bool:
    """A full disk stops the command and fails no run, since no record could be written."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def should_retry_in_isolation(record: Record) -> bool:
    """Return whether the run could succeed without other workers on its device."""
    return record.failure_kind == "out-of-memory"


def record_failure(
    directory: ResultsDirectory, run: Run, key: str, kind: FailureKind, error: str, **fields: object
) -> Record:
    """Store a failure of `run` without losing a finished result, and return the failure."""
    failure = Record.from_run(run, key, status="failed", failure_kind=kind, error=error, **fields)
    stored = directory.read_record(run.id)
    finished = stored and (stored if stored.status == "ok" else stored.previous_record)
    if kind == "timeout":
        failure.timeout_count = 1 + (stored.timeout_count if stored and stored.key == key else 0)
    failure.is_permanent = kind in _PERMANENT_KINDS or failure.timeout_count >= MAX_TIMEOUTS
    if finished and finished.key == key:
        directory.write_record(finished)
    else:
        failure.previous_record = finished
        directory.write_record(failure)
    return failure


def find_reusable_record(
    directory: ResultsDirectory, run: Run, key: str, needs_weights: bool, retry_failed: bool
) -> Record | None:
    """Return a record that makes training `run` unnecessary.

    That is one that another process has written since planning, or a `previous_record` whose key
    is current again, which is then restored.
    """
    if (stored := directory.read_record(run.id)) is None:
        return None
    if stored.key == key and stored.is_permanent and not retry_failed:
        return stored
    record = stored.previous_record or stored
    has_files = directory.get_predictions_path(run.id).exists() and (
        not needs_weights or directory.get_weights_path(run.id).exists()
    )
    is_current = (record.key, record.status) == (key, "ok")
    if not is_current or not has_files or find_file_defects(directory, record):
        return None
    if stored.previous_record:
        directory.write_record(record)
        directory.get_log_path(run.id).unlink(missing_ok=True)
    return record
