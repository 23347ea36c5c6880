"""A study declares a set of runs, and the tables, figures and claims that are built from them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from bench.core.run import QUICK_SEED_COUNT, Run
from datamodules.catalog import DatasetSpec
from models.catalog import ModelSpec

FINGERPRINTED = False


@dataclass(frozen=True)
class Row:
    """A model with its settings: one row of a study's table."""

    label: str
    model: ModelSpec
    variants: tuple[Mapping[str, Any], ...] = ({},)
    """Overrides of the model's settings. See `Column.select_variants`."""
    x: float | None = None
    """The row's coordinate in a line chart."""
    series: str = ""
    """The line of that chart to which the row belongs."""
    tuned: Mapping[str, Mapping[str, Any]] | None = None
    """In a row of tuned runs: the selected overrides, by the id of the untuned run."""
    dataset_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Further overrides, by data set name. A variant's take precedence."""
    quick_settings: Mapping[str, Any] = field(default_factory=dict)
    """Overrides for quick runs, which take precedence over all others."""


@dataclass(frozen=True)
class Column:
    """A split of a data set: one column of a study's table."""

    label: str
    dataset: DatasetSpec
    split: str
    subset: str = "test"
    """The subset whose score the column shows."""
    measurement: str = ""
    """If set, the column shows this measurement, which pools all runs of a row."""
    seed_count: int | None = None
    """Replaces the data set's default number of seeds."""
    source: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """For a custom data set, its `FileOptions` as JSON values, with absolute paths."""
    previous: "Column | None" = None
    """This column under the protocol of release 0.1.0, whose stored results it still shows."""

    @property
    def data_id(self) -> tuple[str, str]:
        """The names of data set and split, with which the ids of the column's runs start."""
        return self.dataset.name, self.split

    def separate_previous_split(self) -> list["Column"]:
        """Return this column, followed by its previous one if that has another split."""
        if not self.previous or (split := self.previous.split) == self.split:
            return [self]
        label = f"{self.previous.label.removesuffix(f' ({split})')} ({split})"
        return [replace(self, previous=None), replace(self.previous, label=label)]

    def list_seeds(self, quick: bool = False, count: int | None = None) -> range:
        """Return the seeds to run. `count` overrides the column's own number."""
        default_count = self.dataset.get_seed_count(self.split)
        if not count:
            count = self.seed_count or default_count
            count = min(count, QUICK_SEED_COUNT) if quick else count
        has_fixed_folds = self.split == "kfold" and not self.dataset.has_group_folds(self.split)
        return range(min(count, default_count) if has_fixed_folds else count)

    def select_variants(self, row: Row, seed: int, quick: bool) -> Sequence[Mapping[str, Any]]:
        """Return the variants whose scores are averaged for `seed`. Folds take them in turn."""
        settings = row.dataset_settings.get(self.dataset.name, {})
        variants = [{**settings, **variant} for variant in row.variants]
        if quick:
            return [{**variants[0], **row.quick_settings}]
        if self.dataset.has_group_folds(self.split):
            return [variants[seed % len(variants)]]
        return variants

    def list_runs(self, row: Row, quick: bool, seeds: Sequence[int] | None = None) -> list[Run]:
        """Return the runs of one cell. There are none if the model does not apply to the data."""
        if not row.model.applies_to(self.dataset.get_tags(self.split)):
            return []
        runs = [
            Run(self.dataset, self.split, row.model, seed, variant, quick)
            for seed in (self.list_seeds(quick) if seeds is None else seeds)
            for variant in self.select_variants(row, seed, quick)
        ]
        if row.tuned is None:
            return runs
        return [replace(run, overrides=row.tuned[run.id]) for run in runs if run.id in row.tuned]


@dataclass(frozen=True)
class Measurement:
    """A result other than one run's score. It is stored, so reports need no data or predictions."""

    name: str
    target: str
    """A `module:function` from a `MeasurementContext` to a JSON-serializable value."""
    column: Column | None = None
    """The data that it reads."""
    row: Row | None = None
    """With `column`, the runs that it reads."""
    needs_weights: bool = False

    def get_id(self, quick: bool) -> str:
        if runs := self.list_runs(quick):
            return f"{self.name}_{runs[0].config_id}"
        data_names = [self.column.dataset.name, self.column.split] if self.column else []
        return "_".join([self.name, *data_names]) + ("_quick" if quick else "")

    def list_runs(self, quick: bool) -> list[Run]:
        return self.column.list_runs(self.row, quick) if self.column and self.row else []


@dataclass(frozen=True)
class Claim:
    """The hypothesis that `above < gain < below`, for every pair of rows, pooled over the columns.

    The gain is in the metric's unit, and is positive if the first row of the pair is better.
    """

    text: str
    source: str
    pairs: Sequence[tuple[str, str]]
    """Row labels."""
    columns: Sequence[str] = ()
    """Column labels. Empty means every column."""
    above: float = 0.0
    below: float = math.inf
    measurement: str = ""
    """If set, `pairs` holds `key/key` paths to this measurement's per-seed distances."""


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    rows: Sequence[Row] = ()
    columns: Sequence[Column] = ()
    measurements: Sequence[Measurement] = ()
    tables: Mapping[str, str] = field(default_factory=dict)
    """Additional tables by name, each a `module:function` that takes the study's `StudyResults`."""
    figures: Mapping[str, str] = field(default_factory=dict)
    """Figures by name, in the same form as `tables`."""
    notes: Sequence[str] = ()
    claims: Sequence[Claim] = ()
    control: str = ""
    """The label of the row with which each other row is compared, if there is one."""
    reader_messages: Sequence[str] = ()
    """For each custom data set: its column's label, then what its reader selected and dropped."""
    has_math: bool = False
    """Whether `$...$` in the title and labels is LaTeX math. Otherwise it is text."""

    def list_runs(self, quick: bool = False, seed_count: int | None = None) -> Iterator[Run]:
        for column in self.columns:
            for row in self.rows:
                yield from column.list_runs(row, quick, column.list_seeds(quick, seed_count))

    def include_previous_columns(self) -> Self:
        """Give each previous split a column of its own, to cover all runs that may be stored."""
        columns = [each for column in self.columns for each in column.separate_previous_split()]
        return replace(self, columns=columns)

    def filter_by_names(self, dataset_names: Sequence[str], model_names: Sequence[str]) -> Self:
        """Keep only these data sets and models. An empty sequence keeps all."""

        def has_dataset(column: Column | None) -> bool:
            return not dataset_names or bool(column and column.dataset.name in dataset_names)

        def has_model(row: Row | None) -> bool:
            return not model_names or bool(row and row.model.name in model_names)

        return replace(
            self,
            rows=list(filter(has_model, self.rows)),
            columns=list(filter(has_dataset, self.columns)),
            measurements=[
                each
                for each in self.measurements
                if has_dataset(each.column) and has_model(each.row)
            ],
        )

    def merge(self, other: "Study") -> Self:
        """Return the union of two custom studies, in which `other` takes precedence."""
        rows = {row.label: row for row in (*self.rows, *other.rows)}
        columns = {column.data_id: column for column in (*self.columns, *other.columns)}
        replaced_ids = {column.data_id for column in other.columns}
        prefixes = tuple(f"{c.label}. " for c in self.columns if c.data_id in replaced_ids)
        kept_messages = (text for text in self.reader_messages if not text.startswith(prefixes))
        return replace(
            self,
            rows=[*rows.values()],
            columns=[*columns.values()],
            claims=[*self.claims, *(each for each in other.claims if each not in self.claims)],
            control=other.control or self.control,
            reader_messages=[*kept_messages, *other.reader_messages],
        )

    def add_rows(self, rows: Iterable[Row]) -> Self:
        """Return the study with `rows`, each of which replaces any row of the same model.

        A study whose rows all lie on a line chart takes no additional row.
        """
        accepts_rows = any(row.x is None for row in self.rows)
        added = {row.model.name: row for row in rows} if accepts_rows else {}
        shown_names = {column.measurement for column in self.columns}
        templates = {m.name: m for m in self.measurements if m.name in shown_names}.values()
        return replace(
            self,
            rows=[*(row for row in self.rows if row.model.name not in added), *added.values()],
            measurements=[
                *(m for m in self.measurements if not (m.row and m.row.model.name in added)),
                *(replace(m, row=row) for m in templates for row in added.values()),
            ],
        )
