"""The files that a report writes, and the check that none of them is the user's."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from bench.core.run import Run
from bench.core.study import Study
from bench.report.latex import LATEX_HEADER
from bench.report.report import OPTIONAL_TABLE_BUILDERS, Report
from bench.store.directory import ResultsDirectory
from bench.store.generated import check_generated, register_generated
from bench.store.index import RecordIndex
from bench.store.studies import load_studies

TEXT_SUFFIXES = ("md", "tex", "csv")


def list_study_paths(study: Study, directory: ResultsDirectory) -> list[Path]:
    """Return every report file that `study` can have."""
    tables = [*study.tables, *(f"{study.name}-{suffix}" for suffix in OPTIONAL_TABLE_BUILDERS)]
    names = [
        *(f"{study.name}.{suffix}" for suffix in TEXT_SUFFIXES),
        *(f"{table}.csv" for table in tables),
        *(f"{figure}.{suffix}" for figure in study.figures for suffix in ("png", "pdf")),
    ]
    paths = list(map(directory.get_report_path, names))
    paths += map(directory.get_latex_path, [study.name, *tables])
    if study.claims:
        paths += [directory.get_report_path(f"verdicts.{suffix}") for suffix in TEXT_SUFFIXES]
        paths.append(directory.get_latex_path("verdicts"))
    if any(measurement.name == "submission" for measurement in study.measurements):
        paths += map(directory.get_submission_path, (False, True))
    return [*paths, directory.page_path]


def create_manifest(index: RecordIndex) -> None:
    """Create the manifest of generated files, unless the directory has one."""
    if not index.directory.manifest_path.exists():
        register_generated(index.directory, _list_unregistered_paths(index))


def reserve_report_paths(index: RecordIndex, studies: Iterable[Study] = ()) -> None:
    """Raise an `InputError` if `runs.csv`, its provenance or a file of `studies` is the user's."""
    directory = index.directory
    create_manifest(index)
    study_paths = (list_study_paths(study, directory) for study in studies)
    check_generated(
        directory, chain(*study_paths, [directory.runs_path, directory.provenance_path])
    )


def list_reported_studies(
    index: RecordIndex, requested: Sequence[Study], runs: Iterable[Run]
) -> list[Study]:
    """Return the studies that a report will have after `runs`, the runs of `requested`."""
    stored, config_ids = load_studies(index.directory), {run.config_id for run in runs}
    overlapping = [
        study
        for study in stored
        for quick in (False, True)
        if any(run.config_id in config_ids for run in study.list_runs(quick, seed_count=1))
    ]
    reported = [results.study for results in Report(stored, index).study_results]
    return [*requested, *overlapping, *reported]


def _list_unregistered_paths(index: RecordIndex) -> list[Path]:
    """Return the report files of a directory from release 0.1.0, which wrote no manifest."""
    directory = index.directory
    if not directory.has_results():
        return []
    paths = [directory.runs_path, directory.provenance_path]

    def is_adoptable(path: Path) -> bool:
        """That release wrote no table to a subdirectory."""
        return path.parent == directory.path or _is_generated_table(path)

    for results in Report(load_studies(directory), index).study_results:
        study_paths = list_study_paths(results.study, directory)
        # `train` stores a study's runs without its tables, so their names may still be the user's.
        if any(map(_is_generated_table, study_paths)):
            paths += filter(is_adoptable, study_paths)
    return list(dict.fromkeys(paths))


def _is_generated_table(path: Path) -> bool:
    """Recognize a study's CSV file by its column `quick`, and its LaTeX file by its first line."""
    if path.suffix not in (".csv", ".tex") or not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        first_line = file.readline().rstrip()
    return first_line == LATEX_HEADER or "quick" in first_line.split(",")
