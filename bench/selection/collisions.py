"""Keeping apart the files that would share run ids in one results directory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.run import format_settings
from bench.core.study import Column, Study
from bench.store.directory import ResultsDirectory
from bench.store.studies import load_stored_studies
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_json
from models.model_file import CustomModelSpec, ModelFile

PATH_OPTIONS = ("path", "edges")


def check_model_names(studies: Iterable[Study], directory: ResultsDirectory) -> None:
    """Raise an `InputError` if two existing model files with different code have the same name."""
    files: dict[str, ModelFile] = {}
    for study in (*load_stored_studies(directory), *studies):
        for model in (row.model for row in study.rows):
            if isinstance(model, CustomModelSpec):
                file, other = model.file, files.get(model.name, model.file)
                if other.path != file.path and other.fingerprint != file.fingerprint:
                    _check_absent(other.path, file.path, directory)
                files[model.name] = file


def _check_absent(stored_path: Path, new_path: Path, directory: ResultsDirectory) -> None:
    if stored_path.exists():
        raise InputError(
            f"{new_path} and {stored_path} would share a name in {directory.path}, and "
            "overwrite each other's results. Rename one, or choose another --out."
        )


def list_stored_columns(directory: ResultsDirectory) -> list[Column]:
    return [column for study in load_stored_studies(directory) for column in study.columns]


def disambiguate_column(column: Column, others: Sequence[Column]) -> Column:
    """Give `column` a data set name and a label that no other data set in `others` has.

    Columns that are read from the same files with the same options are one data set. If their
    content differs, the files were edited, which outdates the runs.
    """
    suffixed_name = f"{column.dataset.name}-{hash_json(column.source, 6)}"
    same_name_columns = [other for other in others if other.data_id == column.data_id]
    has_suffixed_runs = any(other.data_id == (suffixed_name, column.split) for other in others)
    if has_suffixed_runs or not all(_is_same_dataset(column, other) for other in same_name_columns):
        column = replace(column, dataset=replace(column.dataset, name=suffixed_name))
    elif original := next((each for each in same_name_columns if _is_copy(column, each)), None):
        # The runs stay the original's, so that a later edit of the copy cannot replace them.
        column = replace(column, source=original.source)
    return replace(column, label=_find_unique_label(column, others))


def _is_same_dataset(column: Column, other: Column) -> bool:
    if column.dataset.options == other.dataset.options:
        return column.dataset.metric == other.dataset.metric
    if "edges" not in other.source:
        # Release 0.1.0 stored no options, so a different edge table cannot be ruled out.
        is_same_task = column.dataset.metric == other.dataset.metric
        is_same_file = column.source["path"] == other.source.get("path")
        return is_same_file and is_same_task and not column.source.get("edges")
    return column.source == other.source


def _is_copy(column: Column, other: Column) -> bool:
    """Return whether `other` is read from other files, which still exist."""
    paths, other_paths = (
        [each.source.get(name) for name in PATH_OPTIONS] for each in (column, other)
    )
    is_complete = "edges" in other.source
    return is_complete and paths != other_paths and all(Path(p).exists() for p in other_paths if p)


def _find_unique_label(column: Column, others: Sequence[Column]) -> str:
    """If another data set has the column's label, append the options in which they differ."""
    sources_by_label = {
        each.label: each.source for each in others if each.data_id != column.data_id
    }
    if (other_source := sources_by_label.get(column.label)) is None:
        return column.label
    differences = {
        name: column.source.get(name)
        for name in sorted(column.source.keys() | other_source.keys())
        if column.source.get(name) != other_source.get(name)
    }
    file_names = {
        name: Path(path).name
        for name in PATH_OPTIONS
        if (path := differences.get(name))
        and Path(path).name != Path(other_source.get(name) or "").name
    }
    label = f"{column.label}, {format_settings(differences | file_names)}"
    return f"{column.label}, {format_settings(differences)}" if label in sources_by_label else label
