"""Locks on runs, so that commands that share a results directory train no run twice."""

import time
from contextlib import suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

LEASE_SECONDS = 30
"""How long a lock outlives a holder that died on another machine."""


class RunLock:
    """A renewed lease, which needs no lock support from the file system."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, thread_local=False)
        self._last_mtime: int | None = None
        self._last_change_time = 0.0

    def try_acquire(self) -> bool:
        try:
            self._lease.acquire(blocking=False)
        except Timeout:
            self._remove_if_stale()
            return False
        return True

    def release(self) -> None:
        self._lease.release()

    def _remove_if_stale(self) -> None:
        """Remove a lock file that is not being renewed.

        filelock never takes over an empty or truncated file, which a kill or power failure can
        leave. The wait uses the local clock, since a file server's may differ. It exceeds the
        lease, so that filelock's atomic takeover comes first wherever it applies.
        """
        with suppress(FileNotFoundError):
            if (mtime := self._path.stat().st_mtime_ns) != self._last_mtime:
                self._last_mtime, self._last_change_time = mtime, time.monotonic()
            elif time.monotonic() - self._last_change_time > 2 * LEASE_SECONDS:
                self._path.unlink()
