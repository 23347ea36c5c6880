"""Reading a custom study from a TOML file of data sets, models, settings and seeds."""

import math
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bench.core.matrix import STUDIES
from bench.core.run import FIRST_DEVELOPMENT_SEED
from bench.core.study import Claim, Column, Study
from bench.report.latex_text import check_math
from bench.selection.custom_data import prepare_column
from bench.selection.models import RowRequest, build_rows, find_row_label, resolve_model
from datamodules.catalog import DATASETS
from datamodules.common.errors import (
    InputError,
    check_names,
    convert_validation_error,
    look_up_name,
)
from datamodules.common.hashing import slugify
from datamodules.custom.options import FileOptions
from datamodules.task import Task

RESERVED_NAMES = {
    *STUDIES,
    *("compare", "runs", "train", "report", "verify", "verdicts", "submission"),
}
"""A study whose name starts with one of these gets a prefix, since its files would collide."""


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def parse_entry(cls, entry: Any) -> Self:
        """Validate a TOML table. Any other value is shorthand for `{ name = value }`."""
        values = entry if isinstance(entry, dict) else {"name": entry}
        check_names("key", values, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise convert_validation_error(error, "key") from None


class _DatasetSection(_Section):
    name: str = ""
    file: str = ""
    label: str = ""
    split: str | None = None
    target: Annotated[list[str], BeforeValidator(_wrap_in_list)] = []
    missing: Annotated[list[str | int | float], BeforeValidator(_wrap_in_list)] = []
    task: Task | None = None
    smiles: str | None = None
    edges: str | None = None
    directed: bool = False


class _ModelSection(_Section):
    name: str
    label: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)


class _ClaimSection(_Section):
    model: str
    beats: Annotated[list[str], BeforeValidator(_wrap_in_list)] = []
    datasets: Annotated[list[str], BeforeValidator(_wrap_in_list)] = []
    text: str = ""
    above: Annotated[float, Field(allow_inf_nan=False)] = 0.0
    below: float = math.inf


class _StudySection(_Section):
    title: str = ""
    math: bool = False
    seeds: Annotated[int, Field(ge=1, le=FIRST_DEVELOPMENT_SEED)] | None = None
    datasets: Annotated[list[Any], Field(min_length=1)]
    models: Annotated[list[Any], Field(min_length=1)]
    control: str = ""
    claims: list[dict[str, Any]] = []
    settings: dict[str, Any] = Field(default_factory=dict)


def read_study_file(path: Path, other_columns: Sequence[Column] = ()) -> Study:
    """Paths in the file are relative to it. `other_columns` is as for `prepare_column`."""
    try:
        return _build_study(tomllib.loads(path.read_text("utf-8-sig")), path, other_columns)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _build_study(document: dict[str, Any], path: Path, other_columns: Sequence[Column]) -> Study:
    section = _StudySection.parse_entry(document)
    requests = [
        RowRequest(resolve_model(each.name, path.parent), each.label, _parse_nones(each.settings))
        for each in map(_ModelSection.parse_entry, section.models)
    ]
    rows = build_rows(requests, _parse_nones(section.settings))
    columns, notes = list[Column](), list[str]()
    dataset_sections = list(map(_DatasetSection.parse_entry, section.datasets))
    for dataset_section in dataset_sections:
        column, column_notes = _build_column(
            dataset_section, section.seeds, path.parent, [*other_columns, *columns]
        )
        columns.append(column)
        notes += column_notes
    if len({column.data_id for column in columns}) < len(columns):
        raise InputError("It lists one data set twice with the same split.")
    if len({column.label for column in columns}) < len(columns):
        raise InputError("Two data sets have the same label. Give each its own `label`.")
    for row in rows:
        # Resolving the settings validates them.
        if not [run.settings for column in columns for run in column.list_runs(row, False, [0])]:
            raise InputError(f"{row.model.name} applies to none of its data sets.")
    name = slugify(path.stem)
    if any(f"{name}-".startswith(f"{reserved_name}-") for reserved_name in RESERVED_NAMES):
        name = f"own-{name}"
    title = section.title or path.stem
    if section.math:
        for text in (title, *(row.label for row in rows), *(each.label for each in columns)):
            check_math(text)
    control = section.control and find_row_label(section.control, rows)
    study = Study(
        name, title, rows, columns, control=control, reader_messages=notes, has_math=section.math
    )
    claims = [
        _build_claim(_ClaimSection.parse_entry(each), study, dataset_sections)
        for each in section.claims
    ]
    if section.math:
        for claim in claims:
            check_math(claim.text)
    return replace(study, claims=claims)


def _build_claim(
    section: _ClaimSection, study: Study, dataset_sections: Sequence[_DatasetSection]
) -> Claim:
    """By default a claim is against the control, on the data sets to which all its models apply."""
    if not (section.beats or study.control):
        raise InputError("A claim needs `beats`, or the study a `control`.")
    label, *others = (
        find_row_label(name, study.rows)
        for name in (section.model, *(section.beats or [study.control]))
    )
    if label in others:
        raise InputError(f"A claim compares {label!r} with itself.")
    if not section.above < section.below:
        raise InputError(
            f"A claim has above = {section.above}, which is not less than below = {section.below}."
        )
    if not section.text and section.model_fields_set & {"above", "below"}:
        raise InputError("A claim with `above` or `below` needs a `text` that states it.")
    rows = [row for row in study.rows if row.label in (label, *others)]
    columns = [c for c in study.columns if all(c.list_runs(row, False, [0]) for row in rows)]
    labels_by_name = defaultdict(list)
    for column, dataset_section in zip(study.columns, dataset_sections, strict=True):
        # A column's label has a suffix if the directory has another column with that label.
        aliases = {column.label.lower(), dataset_section.label.lower(), column.dataset.name} - {""}
        for name in aliases if column in columns else ():
            labels_by_name[name].append(column.label)
    names = section.datasets or [column.label for column in columns]
    labels = [each for name in names for each in look_up_name("data set", name, labels_by_name)]
    if not labels:
        raise InputError(
            f"The models of a claim, {', '.join([label, *others])}, apply to no common data set."
        )
    return Claim(
        section.text or f"{label} beats {' and '.join(others)}",
        study.title,
        [(label, other) for other in dict.fromkeys(others)],
        list(dict.fromkeys(labels)),
        section.above,
        section.below,
    )


def _parse_nones(settings: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null, so `"none"` stands for it, as in `--set`."""
    return {name: None if value == "none" else value for name, value in settings.items()}


def _build_column(
    section: _DatasetSection,
    seed_count: int | None,
    directory: Path,
    other_columns: Sequence[Column],
) -> tuple[Column, list[str]]:
    """Return the column and its entries of `Study.reader_messages`."""
    if section.file and not section.name:
        options = FileOptions(
            directory / section.file,
            tuple(section.target),
            edges=directory / section.edges if section.edges else None,
            missing=tuple(map(str, section.missing)),
            **section.model_dump(include={"task", "split", "smiles", "directed"}),
        )
        prepared = prepare_column(options, seed_count, section.label, other_columns)
        return prepared.column, [prepared.note]
    if not section.name or section.model_fields_set - {"name", "split", "label"}:
        raise InputError("A data set has either a `name`, with `split` and `label`, or a `file`.")
    if (directory / section.name).is_file():
        raise InputError(f'Write a data file as {{ file = "{section.name}" }}.')
    dataset = look_up_name("data set", section.name, DATASETS)
    split = dataset.resolve_split(section.split)
    label = section.label or f"{dataset.label} ({split})"
    return Column(label, dataset, split, seed_count=seed_count), []
