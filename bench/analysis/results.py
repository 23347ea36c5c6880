"""The records of one study, arranged in the cells of its table."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from bench.analysis.protocols import select_stored_columns
from bench.core.run import FIRST_DEVELOPMENT_SEED, Run
from bench.core.study import Column, Measurement, Row, Study
from bench.store.index import RecordIndex
from bench.store.records import Record

MAX_CONVERGED_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Cell:
    """The runs and records of one row in one column."""

    row: Row
    column: Column
    seeds: list[int]
    """The expected seeds. Empty if the model does not apply to the data."""
    variant_count: int
    """The number of runs per seed."""
    runs: list[Run]
    stored_records: list[Record]
    records: list[Record]
    """The stored records that the cell shows: the current ones if there are any, and otherwise the
    outdated ones of one version of the data."""
    is_outdated: bool
    pooled_score: float | None = None
    """The score of all runs together, in a column that shows a measurement."""

    @cached_property
    def scores_by_seed(self) -> dict[int, float]:
        """The mean score over variants, for each seed on which all variants have finished."""
        variant_scores = defaultdict(list)
        for record in self.finished_records:
            variant_scores[record.seed].append(record.scores[self.column.subset])
        return {
            seed: fmean(scores)
            for seed, scores in sorted(variant_scores.items())
            if len(scores) == self.variant_count
        }

    @property
    def scores(self) -> list[float]:
        """The sample behind `mean` and `std`: one score per seed, or only `pooled_score`."""
        if self.column.measurement:
            return [] if self.pooled_score is None else [self.pooled_score]
        return list(self.scores_by_seed.values())

    @property
    def finished_records(self) -> list[Record]:
        return [record for record in self.records if record.status == "ok"]

    @property
    def failure_count(self) -> int:
        return len(self.records) - len(self.finished_records)

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @cached_property
    def std(self) -> float | None:
        return stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def devices(self) -> set[str]:
        return {name for each in self.finished_records if (name := each.provenance.get("device"))}

    @cached_property
    def is_converged(self) -> bool:
        """Whether most runs stopped before their last epoch, or the last quarter gained little."""
        gains = [gain for each in self.finished_records if (gain := each.late_gain) is not None]
        is_capped = bool(gains) and 2 * len(gains) >= len(self.finished_records)
        return not is_capped or fmean(gains) < MAX_CONVERGED_GAIN

    def has_same_data(self, other: "Cell") -> bool:
        """Return whether the two cells' runs used the same data, and the same split per seed."""
        if not (self.is_outdated or other.is_outdated):
            return True
        if self.column.measurement and self.is_outdated != other.is_outdated:
            return False
        splits = {record.seed: record.provenance.get("split") for record in other.finished_records}
        data_checksums = set(
            map(_get_data_checksum, self.finished_records + other.finished_records)
        )
        return len(data_checksums) <= 1 and all(
            record.provenance.get("split") == splits[record.seed]
            for record in self.finished_records
            if record.seed in splits
        )

    @property
    def is_outside_paper_domain(self) -> bool:
        """Whether the model's paper used no data with any of this data set's tags."""
        paper_tags = self.row.model.paper_tags
        return paper_tags is not None and set(paper_tags).isdisjoint(self.column.dataset.tags)


class StudyResults:
    """Either the full or the quick results of `study`. The two are never mixed."""

    def __init__(self, study: Study, index: RecordIndex, quick: bool) -> None:
        self.study, self.index, self.quick = study, index, quick

    @cached_property
    def cells_by_row(self) -> list[list[Cell]]:
        stored_seeds = defaultdict(set)
        for record in self.index.records.values():
            if record.seed < FIRST_DEVELOPMENT_SEED:
                stored_seeds[record.config_id].add(record.seed)
        return [
            [self._build_cell(row, column, stored_seeds) for column in self.study.columns]
            for row in self.study.rows
        ]

    @property
    def cells_by_column(self) -> list[tuple[Cell, ...]]:
        return list(zip(*self.cells_by_row, strict=True))

    @property
    def cells(self) -> list[Cell]:
        """All cells in row-major order."""
        return [cell for row_cells in self.cells_by_row for cell in row_cells]

    @cached_property
    def cells_by_label(self) -> dict[tuple[str, str], Cell]:
        """By row label and column label."""
        return {(cell.row.label, cell.column.label): cell for cell in self.cells}

    @cached_property
    def runs(self) -> dict[str, Run]:
        return {run.id: run for cell in self.cells for run in cell.runs}

    @cached_property
    def records(self) -> dict[str, Record]:
        return {record.run: record for cell in self.cells for record in cell.stored_records}

    @property
    def is_empty(self) -> bool:
        return not self.records and not self.stored_measurements

    @property
    def is_outdated(self) -> bool:
        return self.has_outdated_measurements or any(cell.is_outdated for cell in self.cells)

    @property
    def stored_measurements(self) -> list[Measurement]:
        return [measurement for measurement, value in self.list_measurements() if value is not None]

    @cached_property
    def has_outdated_measurements(self) -> bool:
        return not all(
            self.index.is_measurement_current(measurement, self.quick)
            for measurement in self.stored_measurements
        )

    def list_measurements(self, name: str | None = None) -> list[tuple[Measurement, Any]]:
        """Return the measurements called `name`, by default all, each with its value or None."""
        pairs = zip(self.study.measurements, self._measurement_values, strict=True)
        return [(each, value) for each, value in pairs if name in (None, each.name)]

    @cached_property
    def _measurement_values(self) -> list[Any]:
        ids = (measurement.get_id(self.quick) for measurement in self.study.measurements)
        records = map(self.index.directory.read_measurement, ids)
        return [record.value if record else None for record in records]

    def _build_cell(self, row: Row, column: Column, stored_seeds: Mapping[str, set[int]]) -> Cell:
        """`stored_seeds`, by config id, adds the seeds that `--seeds` ran beyond the default."""
        variant_seeds = range(len(row.variants))
        variant_runs = column.list_runs(replace(row, tuned=None), self.quick, variant_seeds)
        seeds = set(column.list_seeds(self.quick) if variant_runs else ())
        valid_seeds = column.list_seeds(count=FIRST_DEVELOPMENT_SEED)
        for run in map(self.index.find_stored_run, variant_runs):
            seeds |= stored_seeds[run.config_id].intersection(valid_seeds)
        runs = [*map(self.index.find_stored_run, column.list_runs(row, self.quick, sorted(seeds)))]
        states = {run.id: self.index.get_state(run) for run in runs}
        stored = [self.index.records[run_id] for run_id in states if states[run_id] != "missing"]
        current = [record for record in stored if states[record.run] != "outdated"]
        is_outdated, pooled_score = bool(stored) and not current, None
        for measurement, value in self.list_measurements(column.measurement):
            if measurement.row == row and value:
                pooled_score = value[column.subset]
                is_outdated = not self.index.is_measurement_current(measurement, self.quick)
        return Cell(
            row,
            column,
            seeds=sorted(seeds),
            variant_count=len(column.select_variants(row, 0, self.quick)),
            runs=runs,
            stored_records=stored,
            records=current or _select_one_data_version(stored),
            is_outdated=is_outdated,
            pooled_score=pooled_score,
        )


def _get_data_checksum(record: Record) -> str | None:
    return record.provenance.get("data")


def _select_one_data_version(records: list[Record]) -> list[Record]:
    """Drop the finished records whose data differs from that of most."""
    counts = Counter(_get_data_checksum(record) for record in records if record.status == "ok")
    checksum = max(counts, key=counts.__getitem__, default=None)
    return [each for each in records if each.status != "ok" or _get_data_checksum(each) == checksum]


def load_study_results(study: Study, index: RecordIndex) -> StudyResults:
    """Return the full results of `study`, or the quick ones if `index` has only those."""
    full, quick = (
        StudyResults(select_stored_columns(study, index, quick), index, quick)
        for quick in (False, True)
    )
    return quick if full.is_empty and not quick.is_empty else full
