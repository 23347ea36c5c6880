"""Ownership of the report files, which share a directory with whatever the user keeps there.

The suite replaces or deletes such a file only if it wrote that very content. A manifest lists the
hash of each version that it has written. It is appended to before each write, so commands that
share the directory need no lock.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from bench.store.directory import ResultsDirectory
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError

FINGERPRINTED = False


def check_generated(directory: ResultsDirectory, paths: Iterable[Path]) -> None:
    """Raise an `InputError` if any of `paths` exists and was not written by the suite."""
    paths = list(paths)
    subdirectories = {path.parent for path in paths} - {directory.path}
    paths += sorted(path for path in subdirectories if not path.is_dir())
    if user_paths := _filter_user_files(directory, paths):
        names = ", ".join(map(directory.format_path, user_paths))
        raise InputError(
            f"The report would overwrite {names} in {directory.path}, which gnn-bench did not "
            "write or which changed since. Move or delete that, or choose another --out."
        )


def register_generated(directory: ResultsDirectory, paths: Iterable[Path]) -> None:
    """Record the existing files among `paths` as written by the suite, creating the manifest."""
    entries = [_format_entry(directory, p, p.read_bytes()) for p in paths if p.is_file()]
    _append_entries(directory, entries)


def write_generated(directory: ResultsDirectory, path: Path, content: str | bytes) -> None:
    """Write a report file, unless it already has `content`."""
    content = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == content:
        return
    check_generated(directory, [path])
    _append_entries(directory, [_format_entry(directory, path, content)])
    write_file(path, content)


def delete_generated(directory: ResultsDirectory, path: Path) -> None:
    """Delete `path` if the suite wrote it."""
    if not _filter_user_files(directory, [path]):
        path.unlink(missing_ok=True)


def _filter_user_files(directory: ResultsDirectory, paths: Iterable[Path]) -> list[Path]:
    # The files are read first, so that the manifest has any version that they hold.
    entries = {
        path: _format_entry(directory, path, path.read_bytes()) if path.is_file() else None
        for path in paths
        if path.exists(follow_symlinks=False)
    }
    manifest = _read_manifest(directory) if entries else set()
    return [path for path, entry in entries.items() if entry not in manifest]


def _format_entry(directory: ResultsDirectory, path: Path, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]} {directory.format_path(path)}"


def _read_manifest(directory: ResultsDirectory) -> set[str]:
    path = directory.manifest_path
    return set(path.read_text("utf-8", "replace").splitlines()) if path.exists() else set()


def _append_entries(directory: ResultsDirectory, entries: list[str]) -> None:
    directory.path.mkdir(parents=True, exist_ok=True)
    known_entries = _read_manifest(directory)
    with directory.manifest_path.open("a", encoding="utf-8") as file:
        # A leading newline isolates any line that a full disk has truncated.
        file.write("".join(f"\n{entry}" for entry in entries if entry not in known_entries))
