"""The lines that changed between two source trees, and those that probes executed."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from types import CodeType

Line = tuple[str, int]
"""A path relative to the source root, and a line number."""


def find_changed_lines(base_root: Path, working_root: Path, paths: Iterable[str]) -> set[Line]:
    """Return the executable lines of `paths` that were added or edited, following renames."""
    options = ["--no-index", "--no-ext-diff", "--no-color", "--no-prefix", "-U0", "-M30%"]
    process = subprocess.run(
        ["git", "diff", *options, base_root, working_root], capture_output=True, text=True
    )
    # Exit code 1 means that the trees differ.
    if process.returncode > 1:
        raise RuntimeError(f"git diff failed: {process.stderr}")
    changed: set[Line] = set()
    path, prefix = "", f"{working_root}/".lstrip("/")
    for text in process.stdout.splitlines():
        if text.startswith("+++ "):
            path = text.removeprefix("+++ ").strip().removeprefix(prefix)
        elif hunk := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))? @@", text):
            start, count = int(hunk[1]), int(hunk[2] or 1)
            changed |= {(path, number) for number in range(start, start + count)}
    return changed & {
        (path, number)
        for path in paths
        for number in _list_line_numbers(compile((working_root / path).read_bytes(), path, "exec"))
    }


def read_executed_lines(trace_path: Path) -> set[Line]:
    """Parse the file that `startup/sitecustomize.py` appends to."""
    entries = set(trace_path.read_text().splitlines()) if trace_path.exists() else set()
    return {(path, int(number)) for path, _, number in (e.rpartition(":") for e in entries)}


def format_lines(lines: Iterable[Line]) -> Iterator[str]:
    """Yield `path: 3, 7-9` for each file."""
    for path, file_lines in groupby(sorted(lines), lambda line: line[0]):
        ranges: list[list[int]] = []
        for _, number in file_lines:
            if ranges and number == ranges[-1][-1] + 1:
                ranges[-1][1:] = [number]
            else:
                ranges.append([number])
        yield f"{path}: {', '.join('-'.join(map(str, bounds)) for bounds in ranges)}"


def _list_line_numbers(code: CodeType) -> Iterator[int]:
    yield from (number for _, _, number in code.co_lines() if number)
    for constant in code.co_consts:
        # Annotations are evaluated lazily, and usually never.
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from _list_line_numbers(constant)
