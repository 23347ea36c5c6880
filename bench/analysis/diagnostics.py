"""Selecting the model whose diagnostics a comparison shows, and loading them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from pydantic import ValidationError

from bench.analysis.results import Cell, StudyResults
from bench.core.study import Measurement
from bench.measurements.diagnostics_format import Diagnostics, identify_records
from bench.store.directory import ResultsDirectory
from bench.store.records import Record
from models.catalog import BASELINE

MEASUREMENT_NAME = "diagnostics"


@dataclass(frozen=True)
class SelectedModel:
    """The row of one column that has the best mean validation score."""

    cell: Cell
    records: list[Record]
    quick: bool

    @classmethod
    def from_cells(cls, cells: Sequence[Cell], quick: bool) -> Self | None:
        """Select among the `cells` of a column that have finished all of its seeds.

        As in `predict`, outdated runs and the baseline are selected only if there are no others.
        """
        column = cells[0].column
        seeds, sign = column.list_seeds(quick), 1 if column.dataset.metric.higher_is_better else -1
        candidates = [
            cls(cell, [record for record in cell.finished_records if record.seed in seeds], quick)
            for cell in cells
        ]
        return max(
            (each for each in candidates if len(each.records) == len(seeds)),
            key=lambda each: (
                each.cell.row.model.name != BASELINE,
                not each.cell.is_outdated,
                sign * fmean(record.scores["val"] for record in each.records),
            ),
            default=None,
        )

    @property
    def measurement(self) -> Measurement:
        target = "bench.measurements.diagnostics:measure_diagnostics"
        return Measurement(MEASUREMENT_NAME, target, self.cell.column, self.cell.row)

    def load_diagnostics(self, directory: ResultsDirectory) -> Diagnostics | None:
        """Return None unless `directory` has the diagnostics of exactly `records`."""
        stored = directory.read_measurement(self.measurement.get_id(self.quick))
        try:
            diagnostics = Diagnostics.model_validate(stored and stored.value)
        except ValidationError:
            return None
        return diagnostics if diagnostics.runs == identify_records(self.records) else None


def select_models(results: StudyResults) -> list[SelectedModel]:
    """Return a model for each column of custom data in which one has finished."""
    custom_columns = (cells for cells in results.cells_by_column if cells[0].column.source)
    return list(filter(None, (SelectedModel.from_cells(x, results.quick) for x in custom_columns)))


def load_diagnostics(results: StudyResults) -> list[tuple[SelectedModel, Diagnostics]]:
    """Return the selected models that have diagnostics."""
    pairs = ((x, x.load_diagnostics(results.index.directory)) for x in select_models(results))
    return [(model, diagnostics) for model, diagnostics in pairs if diagnostics]
