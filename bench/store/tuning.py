"""Storage of hyperparameter searches, and the studies that show their results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from bench.core.run import get_config_id
from bench.core.study import Column, Row, Study
from bench.store.directory import ResultsDirectory
from bench.store.format import StoredDocument
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError

Overrides = Mapping[str, Any]


class Trial(BaseModel):
    overrides: dict[str, Any]
    val: float | None
    """The validation score, or None if training diverged."""


class SearchResult(StoredDocument):
    run: str
    """The id of the untuned run."""
    trials: list[Trial]
    overrides: dict[str, Any]
    """The overrides of the best trial."""


def save_search_result(result: SearchResult, study_name: str, directory: ResultsDirectory) -> None:
    """Store `result` per study, so that another study with the same run gets no tuned table."""
    path = directory.get_search_path(study_name, result.run, len(result.trials))
    write_file(path, result.to_json())


def get_tuned_study_name(study: Study, trial_count: int) -> str:
    return f"{study.name}-tuned-{trial_count}"


def load_tuned_studies(study: Study, directory: ResultsDirectory) -> list[Study]:
    """Return one study per number of trials, so that no table compares unequal budgets."""
    overrides_by_count: dict[int, dict[str, Overrides]] = defaultdict(dict)
    for path in directory.list_search_paths(study.name):
        if (result := SearchResult.read_file(path)) is None:
            raise InputError(f"{path} is damaged. Delete it, and `tune` will restore it.")
        overrides_by_count[len(result.trials)][result.run] = result.overrides
    studies = (_build_tuned_study(study, *item) for item in sorted(overrides_by_count.items()))
    return [tuned_study for tuned_study in studies if tuned_study.rows]


def _build_tuned_study(study: Study, trial_count: int, tuned: Mapping[str, Overrides]) -> Study:
    """Follow each row of `study` that was tuned with a row of its tuned runs."""
    config_ids = set(map(get_config_id, tuned))

    def is_tuned(row: Row, column: Column) -> bool:
        runs = (run for quick in (False, True) for run in column.list_runs(row, quick, [0]))
        return not column.measurement and any(run.config_id in config_ids for run in runs)

    all_columns = study.include_previous_columns().columns
    columns = [c for c in all_columns if any(is_tuned(row, c) for row in study.rows)]
    rows = []
    for row in study.rows:
        if any(is_tuned(row, column) for column in columns):
            rows += [row, replace(row, label=f"{row.label}, tuned", tuned=tuned)]
    note = (
        f"For each seed, a tuned row takes the best of {trial_count} trials on that split's "
        "validation part. The first trial is the row above it."
    )
    return Study(
        get_tuned_study_name(study, trial_count),
        f"{study.title}, tuned with {trial_count} trials",
        rows,
        columns,
        control=study.control,
        notes=[note, *study.notes],
        reader_messages=study.reader_messages,
        has_math=study.has_math,
    )
