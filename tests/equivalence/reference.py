"""Outdated reference results, and the list of those that await a rerun."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from bench.core.keys import compute_measurement_key, compute_run_key
from bench.store.directory import ResultsDirectory
from bench.store.studies import load_studies
from bench.store.tuning import load_tuned_studies
from datamodules.common.atomic import write_file
from datamodules.common.source import ROOT, SourceSnapshot

REFERENCE = ResultsDirectory(ROOT / "results/reference")
RERUN_LIST_PATH = REFERENCE.path / "awaiting-rerun.txt"


def list_outdated_ids(directory: ResultsDirectory, source: SourceSnapshot) -> list[str]:
    """Return the ids of the stored results that no study has, or whose key is not `source`'s."""
    studies = load_studies(directory)
    studies += [tuned for study in studies for tuned in load_tuned_studies(study, directory)]
    runs = {run.id: run for each in studies for run in each.list_runs()}
    outdated_ids = {
        run_id
        for run_id, record in directory.read_records()[0].items()
        if run_id not in runs or record.key != compute_run_key(runs[run_id], source)
    }
    for measurement in (measurement for study in studies for measurement in study.measurements):
        record = directory.read_measurement(measurement_id := measurement.get_id(False))
        if record and record.key != compute_measurement_key(measurement, False, source):
            outdated_ids.add(measurement_id)
    return sorted(outdated_ids)


def read_patterns(path: Path) -> list[str]:
    """Return the ids and glob patterns in the rerun list at `path`, which may be missing."""
    return list(filter(None, map(_strip_comment, _read_lines(path))))


def list_unmatched_ids(ids: Iterable[str], patterns: Collection[str]) -> list[str]:
    return [each for each in ids if not any(fnmatchcase(each, pattern) for pattern in patterns)]


def list_unused_patterns(ids: Collection[str], patterns: Iterable[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(fnmatchcase(each, pattern) for each in ids)]


def update_rerun_list(path: Path, outdated_ids: Collection[str]) -> None:
    """Make the list match `outdated_ids`, keeping its comments. An empty list is deleted."""
    patterns = read_patterns(path)
    unused_patterns = set(list_unused_patterns(outdated_ids, patterns))
    lines = [line for line in _read_lines(path) if _strip_comment(line) not in unused_patterns]
    lines += list_unmatched_ids(outdated_ids, patterns)
    if outdated_ids:
        write_file(path, "".join(f"{line}\n" for line in lines))
    else:
        path.unlink(missing_ok=True)


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def _strip_comment(line: str) -> str:
    return line.partition("#")[0].strip()
