"""Merging results directories."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.matrix import STUDIES
from bench.core.run import Run
from bench.core.study import Measurement, Study
from bench.store.directory import ResultsDirectory
from bench.store.generated import write_generated
from bench.store.index import RecordIndex
from bench.store.records import Record
from bench.store.studies import load_stored_studies, load_studies, save_study
from bench.store.tuning import load_tuned_studies
from datamodules.common.atomic import write_file, write_files
from datamodules.common.errors import InputError


def merge_directories(sources: Sequence[ResultsDirectory], target: ResultsDirectory) -> int:
    """Copy each result that `target` lacks or ranks lower. Return the number of runs copied."""
    _check_same_data([target, *sources])
    copied_count = 0
    for source in sources:
        for path in source.list_auxiliary_paths():
            if not (target_path := target.path / path.relative_to(source.path)).exists():
                write_file(target_path, path.read_bytes())
        _merge_studies(source, target)
        source_index, target_index = RecordIndex(source), RecordIndex(target)
        for run_id in _select_runs(source_index, target_index):
            _copy_run(run_id, source_index, target_index)
            copied_count += 1
        for measurement, quick in _select_measurements(source_index, target_index):
            _copy_measurement(measurement, quick, source, target)
    return copied_count


def _copy_run(run_id: str, source: RecordIndex, target: RecordIndex) -> None:
    record, existing = source.records[run_id], target.records.get(run_id)
    finished = existing and (existing if existing.status == "ok" else existing.previous_record)
    contents = map(_read_if_exists, source.directory.list_run_paths(run_id))
    files = dict(zip(target.directory.list_run_paths(run_id), contents, strict=True))
    if record.status == "failed" and finished:
        # As in training, a failure keeps the outdated result that it replaces, and its files.
        failure = record.model_copy(update={"previous_record": finished})
        log_path = target.directory.get_log_path(run_id)
        record_path = target.directory.get_record_path(run_id)
        files = {log_path: files[log_path], record_path: failure.to_json().encode()}
    write_files(files)


def _copy_measurement(
    measurement: Measurement, quick: bool, source: ResultsDirectory, target: ResultsDirectory
) -> None:
    if record := source.read_measurement(measurement.get_id(quick)):
        if (
            measurement.name == "submission"
            and (path := source.get_submission_path(quick)).exists()
        ):
            write_generated(target, target.get_submission_path(quick), path.read_bytes())
        target.write_measurement(measurement.get_id(quick), record)


def _check_same_data(directories: Sequence[ResultsDirectory]) -> None:
    """Raise an `InputError` if one name stands for different data in two of `directories`."""
    seen: dict[tuple[str, str], tuple[ResultsDirectory, list[object]]] = {}
    for directory in directories:
        identities = defaultdict(list)
        for study in load_stored_studies(directory):
            for column in study.columns:
                identities[column.data_id].append([column.dataset.options, column.dataset.metric])
        for data_id, values in identities.items():
            other, other_values = seen.setdefault(data_id, (directory, [*values]))
            if not any(value in other_values for value in values):
                raise InputError(
                    f"{other.path} and {directory.path} have different data under the name "
                    f"{data_id[0]!r}, so their runs cannot share a table. To get one column for "
                    "each, run the commands that made them with the same --out."
                )


def _merge_studies(source: ResultsDirectory, target: ResultsDirectory) -> None:
    """Give each stored study of `target` the rows, columns and claims that only `source` has."""
    target_studies = {study.name: study for study in load_stored_studies(target)}
    for source_study in load_stored_studies(source):
        study = target_studies[source_study.name]
        merged = study.merge(_relabel_columns(source_study, study)).merge(study)
        if merged != study:
            save_study(merged, target)


def _relabel_columns(study: Study, other: Study) -> Study:
    """Give each column its label in `other`, or else one that no column of `other` has."""
    if study.name in STUDIES:
        return study
    other_labels = {column.data_id: column.label for column in other.columns}
    labels = {}
    for column in study.columns:
        is_taken = column.label in other_labels.values()
        label = f"{column.label} ({', '.join(column.data_id)})" if is_taken else column.label
        labels[column.label] = other_labels.get(column.data_id, label)
    return replace(
        study,
        columns=[replace(column, label=labels[column.label]) for column in study.columns],
        claims=[replace(c, columns=[labels[each] for each in c.columns]) for c in study.claims],
    )


def _select_runs(source: RecordIndex, target: RecordIndex) -> Iterator[str]:
    """Yield the ids of the runs whose record is better in `source` than in `target`."""
    runs = {
        run.config_id: run
        for study in load_studies(target.directory)
        for each in (study.include_previous_columns(), *load_tuned_studies(study, target.directory))
        for quick in (False, True)
        for run in each.list_runs(quick)
    }
    for run_id, record in source.records.items():
        run, existing = runs.get(record.config_id), target.records.get(run_id)
        if not existing or _rank_record(record, source, run) > _rank_record(existing, target, run):
            yield run_id


def _rank_record(record: Record, index: RecordIndex, run: Run | None) -> tuple[bool, ...]:
    """Prefer current to outdated, then finished to failed, then more files to fewer."""
    return (
        run is not None and index.get_state(replace(run, seed=record.seed)) != "outdated",
        record.status == "ok",
        index.directory.get_weights_path(record.run).exists(),
        index.directory.get_predictions_path(record.run).exists(),
    )


def _select_measurements(
    source: RecordIndex, target: RecordIndex
) -> Iterator[tuple[Measurement, bool]]:
    """Yield, with `quick`, each measurement that `target` lacks or only `source` has current."""
    for study in load_studies(target.directory):
        for measurement in study.measurements:
            for quick in (False, True):
                if not target.directory.read_measurement(measurement.get_id(quick)) or (
                    source.is_measurement_current(measurement, quick)
                    and not target.is_measurement_current(measurement, quick)
                ):
                    yield measurement, quick


def _read_if_exists(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
