"""Storage of custom studies, and of custom rows in built-in studies.

The stored JSON is enough to write the tables again, even if the user's files no longer exist.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from bench.core.matrix import STUDIES
from bench.core.study import Claim, Column, Row, Study
from bench.store.directory import ResultsDirectory
from bench.store.format import StoredDocument
from datamodules.catalog import DATASETS, DatasetSpec
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError, look_up_name
from datamodules.common.source import LOADED_SOURCE
from datamodules.task import METRICS, Level
from models.catalog import MODELS
from models.model_file import CustomModelSpec, ModelFile


class _StoredModelFile(BaseModel):
    path: Path
    name: str
    fingerprint: str
    defaults: dict[str, Any]
    suite_modules: tuple[str, ...]
    base: str

    def to_spec(self, settings: dict[str, Any]) -> CustomModelSpec:
        """Parse the file again, so that an edit outdates its runs.

        If it is missing or no longer accepts `settings`, use the stored description instead.
        """
        with suppress(InputError, OSError):
            model = CustomModelSpec.from_file(ModelFile.parse(f"{self.path}:{self.name}"))
            model.resolve_settings((model.required_tag or "",), settings)
            return model
        fingerprint = "" if self.path.exists() else self.fingerprint
        modules = tuple(filter(LOADED_SOURCE.find_module_path, self.suite_modules))
        return CustomModelSpec.from_file(
            ModelFile(self.path, self.name, fingerprint, self.defaults, modules, self.base)
        )


class _StoredRow(BaseModel):
    label: str
    model: str | _StoredModelFile
    settings: dict[str, Any]

    @classmethod
    def from_row(cls, row: Row) -> Self:
        model: str | _StoredModelFile = row.model.name
        if isinstance(row.model, CustomModelSpec):
            model = _StoredModelFile.model_validate(row.model.file, from_attributes=True)
        return cls(label=row.label, model=model, settings=dict(row.variants[0]))

    def to_row(self) -> Row:
        if isinstance(self.model, str):
            return Row(self.label, look_up_name("model", self.model, MODELS), (self.settings,))
        return Row(self.label, self.model.to_spec(self.settings), (self.settings,))


class _StoredDataset(BaseModel):
    name: str
    label: str
    target: str
    tags: tuple[str, ...]
    level: Level
    repeats: int
    options: dict[str, Any]


class _StoredColumn(BaseModel):
    label: str
    dataset: str | _StoredDataset
    split: str
    metric: str
    seed_count: int | None = Field(alias="count")
    source_path: str | None = Field(alias="origin")
    source_options: dict[str, Any] = Field(default_factory=dict)
    """`Column.source` without the path. Release 0.1.0 did not store it."""

    model_config = StoredDocument.model_config

    @classmethod
    def from_column(cls, column: Column) -> Self:
        dataset: str | _StoredDataset = column.dataset.name
        options = dict(column.source)
        if source_path := options.pop("path", None):
            dataset = _StoredDataset.model_validate(column.dataset, from_attributes=True)
        return cls.model_validate(
            vars(column)
            | {"dataset": dataset, "metric": column.dataset.metric.name}
            | {"source_path": source_path, "source_options": options}
        )

    def to_column(self) -> Column:
        if isinstance(self.dataset, str):
            dataset = look_up_name("data set", self.dataset, DATASETS)
        else:
            metric = look_up_name("metric", self.metric, METRICS)
            dataset = DatasetSpec(**dict(self.dataset), splits={self.split: ()}, metric=metric)
        return Column(
            self.label,
            dataset,
            self.split,
            seed_count=self.seed_count,
            source={"path": self.source_path, **self.source_options} if self.source_path else {},
        )


class _StoredClaim(BaseModel):
    text: str
    source: str
    pairs: list[tuple[str, str]]
    columns: list[str]
    above: float
    below: float

    model_config = ConfigDict(from_attributes=True, ser_json_inf_nan="strings")


class _StoredStudy(StoredDocument):
    """For a built-in study, this holds only the rows that were added, and a changed control."""

    title: str = ""
    rows: list[_StoredRow] = Field(default_factory=list)
    columns: list[_StoredColumn] = Field(default_factory=list)
    reader_messages: list[str] = Field(default_factory=list, alias="notes")
    has_math: bool = False
    control: str = ""
    claims: list[_StoredClaim] = Field(default_factory=list)


def load_stored_studies(directory: ResultsDirectory) -> Iterator[Study]:
    """Yield the custom studies of `directory`, and the built-in ones that have custom rows."""
    for path in directory.list_study_paths():
        if (stored := _StoredStudy.read_file(path)) is None:
            raise InputError(
                f"{path} is damaged. Delete it and repeat the command that wrote it: "
                "no run is lost."
            )
        rows = [row.to_row() for row in stored.rows]
        if path.stem in STUDIES and not stored.columns:
            study = STUDIES[path.stem].add_rows(rows)
            yield replace(study, control=stored.control or study.control)
        else:
            columns = [column.to_column() for column in stored.columns]
            yield Study(
                # A later release may add a built-in study with the name of a stored one.
                f"own-{path.stem}" if path.stem in STUDIES else path.stem,
                stored.title,
                rows,
                columns,
                reader_messages=stored.reader_messages,
                has_math=stored.has_math,
                control=stored.control,
                claims=[Claim(**dict(claim)) for claim in stored.claims],
            )


def load_studies(directory: ResultsDirectory) -> list[Study]:
    """Return every study that `directory` can have results for, built-in ones first."""
    stored = {study.name: study for study in load_stored_studies(directory)}
    return list((STUDIES | stored).values())


def save_study(study: Study, directory: ResultsDirectory) -> None:
    path = directory.get_study_path(study.name)
    if study.name in STUDIES:
        custom_path = directory.get_study_path(f"own-{study.name}")
        if (stored := _StoredStudy.read_file(path)) and stored.columns and not custom_path.exists():
            path.rename(custom_path)
        custom_rows = (row for row in study.rows if isinstance(row.model, CustomModelSpec))
        stored = _StoredStudy(rows=list(map(_StoredRow.from_row, custom_rows)))
        if study.control != STUDIES[study.name].control:
            stored.control = study.control
    else:
        stored = _StoredStudy(
            title=study.title,
            rows=list(map(_StoredRow.from_row, study.rows)),
            columns=list(map(_StoredColumn.from_column, study.columns)),
            notes=list(study.reader_messages),
            has_math=study.has_math,
            control=study.control,
            claims=list(map(_StoredClaim.model_validate, study.claims)),
        )
    write_file(path, stored.to_json(indent=1))
