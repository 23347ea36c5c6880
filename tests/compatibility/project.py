"""Access to `format_1/project.tar.xz`, which `format_1/generate.py` describes."""

import csv
import json
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from tests.support.commands import ROOT, build_environment

ARCHIVE_PATH = Path(__file__).parent / "format_1" / "project.tar.xz"
ORIGINAL_DIRECTORY = "/srv/project"
RESULTS = Path("results/full")
FLOAT32_TOLERANCE = {"rel": 1e-4, "abs": 1e-5}
"""For `pytest.approx`. Processors and torch versions differ in the order of summation."""


def read_manifest():
    with tarfile.open(ARCHIVE_PATH) as archive:
        return json.load(archive.extractfile("manifest.json"))


MANIFEST = read_manifest()
CERTIFIED_UNITS = tomllib.loads((ROOT / "bench/core/revisions.toml").read_text())


def extract_project(directory, relocate=True):
    """Extract the archive to `directory`, and return `directory`.

    With `relocate`, the stored studies refer to the extracted files, as after an upgrade in place.
    Otherwise they refer to files that no longer exist, which the saved models always do.
    """
    with tarfile.open(ARCHIVE_PATH) as archive:
        archive.extractall(directory, filter="data")
    if relocate:
        prefix = json.dumps(str(directory.resolve())).removesuffix('"')
        for path in directory.glob("results/*/studies/*.json"):
            path.write_bytes(
                path.read_bytes().replace(f'"{ORIGINAL_DIRECTORY}'.encode(), prefix.encode())
            )
    return directory


def has_new_revision(frozen_revisions):
    """Return whether a unit's certified revision differs from its value in `frozen_revisions`.

    That is always so for a custom model that imports a built-in model: its fingerprint covers more
    modules than the certified unit does.
    """
    return any(
        CERTIFIED_UNITS[unit]["revision"] != revision for unit, revision in frozen_revisions.items()
    )


def list_outdated_paths():
    """Return the paths in `RESULTS` of the records and measurements that must be outdated."""
    return {path for path, units in MANIFEST["revisions"].items() if has_new_revision(units)}


def is_run_outdated(run_id):
    return has_new_revision(MANIFEST["revisions"][f"records/{run_id}.json"])


def run_python(directory, *arguments, stdin_text=None):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin_text,
        cwd=directory,
        env=build_environment(ROOT),
        capture_output=True,
        text=True,
        timeout=600,
    )


def run_bench(directory, *arguments, exit_codes=(0,)):
    """Run `python -m bench` in `directory`, and return its standard output."""
    process = run_python(directory, "-m", "bench", *arguments)
    assert process.returncode in exit_codes, process.stdout + process.stderr
    assert "Traceback" not in process.stderr, process.stderr
    return process.stdout


def run_in_one_process(directory, commands):
    """Pass `commands` to `run_commands.py` in `directory`, and return the completed process."""
    script_path = Path(__file__).with_name("run_commands.py")
    return run_python(directory, script_path, stdin_text=json.dumps(commands))


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
