"""Resolving study names and filters to studies. Nothing here writes to the results directory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.core.matrix import STUDIES
from bench.core.study import Row, Study
from bench.selection.collisions import check_model_names, list_stored_columns
from bench.selection.models import RowRequest, build_rows, find_row_label, resolve_model
from bench.selection.study_file import read_study_file
from bench.store.directory import ResultsDirectory
from bench.store.studies import load_studies
from datamodules.catalog import DATASETS
from datamodules.common.errors import InputError, look_up_name
from models.model_file import CustomModelSpec


class Selection(NamedTuple):
    studies: list[Study]
    """The studies to execute, filtered by data set and model."""
    studies_to_save: list[Study]
    """The unfiltered form of those that come from a TOML file, or have a new row or control."""


def select_studies(
    study_names: Sequence[str],
    dataset_names: Sequence[str],
    model_names: Sequence[str],
    directory: ResultsDirectory,
    control: str | None = None,
) -> Selection:
    """Select studies by name or TOML path. A custom model in `model_names` gains a row in each.

    `control` replaces the control row of each study that has rows.
    """
    known_studies = {study.name: study for study in load_studies(directory)}
    studies = {}
    columns = list_stored_columns(directory)
    for name in dict.fromkeys(study_names):
        if _is_study_file(name):
            studies[name] = read_study_file(Path(name), columns)
            columns += studies[name].columns
        else:
            studies[name] = look_up_name("study", name, known_studies)
    datasets = DATASETS | {
        column.dataset.name: column.dataset
        for study in studies.values()
        for column in study.columns
    }
    dataset_names = [look_up_name("data set", name, datasets).name for name in dataset_names]
    models = list(map(resolve_model, model_names))
    custom_rows = build_rows(RowRequest(m) for m in models if isinstance(m, CustomModelSpec))

    selection = Selection([], [])
    for name, study in studies.items():
        study = _add_custom_rows(study, custom_rows)
        if control and study.rows:
            study = replace(study, control=find_row_label(control, study.rows))
        # A built-in study trains its stored custom rows only if they are named again.
        requested = study if custom_rows else STUDIES.get(study.name, study)
        filtered = requested.filter_by_names(dataset_names, [model.name for model in models])
        if filtered.measurements or any(filtered.list_runs()):
            selection.studies.append(filtered)
            if custom_rows or control or _is_study_file(name):
                selection.studies_to_save.append(study)
    if not selection.studies:
        raise InputError(
            f"{', '.join(study_names)}: no run matches --dataset and --model. See `bench list`."
        )
    if selection.studies_to_save:
        check_model_names(selection.studies_to_save, directory)
    return selection


def _is_study_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def _add_custom_rows(study: Study, rows: list[Row]) -> Study:
    """A custom study keeps the rows that it already has for a model, with their settings."""
    existing = set() if study.name in STUDIES else {row.model.name for row in study.rows}
    return study.add_rows(row for row in rows if row.model.name not in existing)
