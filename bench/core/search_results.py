"""The committed results of `bench search`: one file per data set, which the studies read."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_validator

from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError

SEARCH_DIRECTORY = Path(__file__).with_name("searches")


class ScoredTrial(BaseModel):
    overrides: dict[str, Any]
    val: float | None
    """The mean validation score, or None if a run failed permanently, as by diverging."""
    val_by_seed: list[float | None]


class RowSearch(BaseModel):
    trials: list[ScoredTrial]
    """The first has the row's recipe."""
    best_trial: int
    """An index into `trials`."""
    settings: dict[str, Any]
    """All settings of the best trial, so that a later change of a default does not affect them."""


class DatasetSearch(BaseModel):
    """The searches of all rows of a study on one data set."""

    command: str
    split: str
    metric: str
    seeds: list[int]
    environments: list[dict[str, Any]]
    """The commit, library versions and device of the trials."""
    rows: dict[str, RowSearch]
    """By the keys of the data set's recipes."""

    @model_validator(mode="after")
    def _check_equal_trial_counts(self) -> Self:
        if len({len(row.trials) for row in self.rows.values()}) != 1:
            raise ValueError("all rows must have the same number of trials")
        return self

    @property
    def trial_count(self) -> int:
        return len(next(iter(self.rows.values())).trials)


def load_searches(directory: Path = SEARCH_DIRECTORY) -> dict[str, DatasetSearch]:
    """Return the searches in `directory`, by data set name."""
    searches = {}
    for path in sorted(directory.glob("*.json")):
        try:
            searches[path.stem] = DatasetSearch.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is damaged. Restore or delete it.\n{error}") from None
    return searches


def save_search(search: DatasetSearch, dataset_name: str, directory: Path) -> Path:
    write_file(path := directory / f"{dataset_name}.json", search.model_dump_json(indent=1) + "\n")
    return path
