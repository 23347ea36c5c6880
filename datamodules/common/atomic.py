"""Atomic file replacement: a reader sees the old content or the new, never a partial write.

Libraries for this replace one file at a time, and lack the ordering that `write_files` guarantees.
"""

import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

FINGERPRINTED = False
DESCRIPTOR_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
STALE_SECONDS = 3600
"""The age at which a temporary file is assumed to belong to a dead process."""


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    with _reserve_temporary_path(path) as temporary_path:
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(path)


def write_file(path: Path, content: str | bytes) -> None:
    write_files({path: content})


def write_through(path: Path, content: bytes) -> None:
    """Write to a path that the user named: follow a symbolic link, and keep a file's mode.

    A pipe, device or open descriptor is appended to. A regular file is replaced atomically.
    """
    is_descriptor = path.absolute().parent in DESCRIPTOR_DIRECTORIES
    if path.exists() and (is_descriptor or not path.is_file()):
        with path.open("ab") as file:
            file.write(content)
        return
    with replace_atomically(path := path.resolve()) as temporary_path:
        temporary_path.touch()
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.write_bytes(content)


def write_files(contents: Mapping[Path, str | bytes | None]) -> None:
    """Replace each path in `contents`; a value of None deletes it.

    All temporary files are written first, so a full disk changes nothing. The last path is the
    commit marker: it is removed first and renamed last.
    """
    with ExitStack() as stack:
        temporary_paths = {}
        for path, content in contents.items():
            if content is not None:
                temporary_path = stack.enter_context(_reserve_temporary_path(path))
                temporary_path.write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
                _sync_file(temporary_path)
                temporary_paths[path] = temporary_path
        *other_paths, commit_marker = contents
        if other_paths:
            commit_marker.unlink(missing_ok=True)
        for path in contents:
            if path in temporary_paths:
                temporary_paths[path].replace(path)
            else:
                path.unlink(missing_ok=True)


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files of killed writers from `directory` and its subdirectories."""
    pattern = f".{'[0-9a-f]' * 32}.partial"
    for path in (*directory.glob(pattern), *directory.glob(f"*/{pattern}")):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - STALE_SECONDS:
                path.unlink()


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield a sibling of `path` and delete it on exit. An `OSError` is made to name `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
