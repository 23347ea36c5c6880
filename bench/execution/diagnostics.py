"""Measuring diagnostics after training, when the validation scores have selected a model."""

from dataclasses import replace

from bench.analysis.diagnostics import SelectedModel, select_models
from bench.analysis.results import StudyResults
from bench.core.console import stderr
from bench.core.study import Study
from bench.execution.pool import call_in_worker
from bench.store.index import RecordIndex
from bench.store.studies import load_studies


def update_diagnostics(study: Study, index: RecordIndex, quick: bool) -> None:
    """Measure the diagnostics that the columns of `study` lack. A failure is only a warning.

    The stored study supplies the rows, since it also has those of earlier comparisons.
    """
    stored = next(each for each in load_studies(index.directory) if each.name == study.name)
    study = replace(stored, columns=study.columns)
    for model in select_models(StudyResults(study, index, quick)):
        if model.cell.is_outdated or _has_current_diagnostics(model, index):
            continue
        arguments = model.measurement, quick, index.directory, None
        try:
            call_in_worker("bench.execution.worker:execute_measurement", *arguments)
        except Exception as error:
            stderr.print(f"No diagnostics for {model.cell.column.label}: {error}", style="yellow")


def _has_current_diagnostics(model: SelectedModel, index: RecordIndex) -> bool:
    is_current = index.is_measurement_current(model.measurement, model.quick)
    return is_current and model.load_diagnostics(index.directory) is not None
