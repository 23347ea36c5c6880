"""Writing a `Report` to its results directory."""

from collections.abc import Iterable

from bench.analysis.diagnostics import load_diagnostics
from bench.core.study import Study
from bench.report.figures.writer import write_figure
from bench.report.formats import to_csv
from bench.report.html.page import render_page
from bench.report.paths import reserve_report_paths
from bench.report.report import OPTIONAL_TABLE_BUILDERS, Report
from bench.store.generated import delete_generated, write_generated
from bench.store.index import RecordIndex
from bench.store.provenance import build_provenance


def write_report(studies: Iterable[Study], index: RecordIndex) -> Report:
    """Write all report files of the `studies` that have results."""
    report, directory = Report(list(studies), index), index.directory
    reserve_report_paths(index, (results.study for results in report.study_results))
    _write_runs_and_provenance(report)
    texts = report.render_verdict_files()
    for results in report.study_results:
        study = results.study
        for figure_name in study.figures:
            write_figure(results, figure_name)
        texts |= report.render_study_files(study)
        # An earlier report may have written a table for which the records no longer suffice.
        for suffix in OPTIONAL_TABLE_BUILDERS:
            if (path := directory.get_report_path(f"{study.name}-{suffix}.csv")) not in texts:
                delete_generated(directory, path)
    if report.study_results:
        texts[directory.page_path] = render_page(report)
    for path in directory.list_latex_paths():
        if path not in texts:
            delete_generated(directory, path)
    for path, text in texts.items():
        write_generated(directory, path, text)
    return report


def write_runs(studies: Iterable[Study], index: RecordIndex) -> None:
    """Write only `runs.csv` and `provenance.json`."""
    reserve_report_paths(index)
    _write_runs_and_provenance(Report(list(studies), index))


def _write_runs_and_provenance(report: Report) -> None:
    index = report.index
    if rows := report.build_run_rows():
        write_generated(index.directory, index.directory.runs_path, to_csv(rows))
    if rows or report.study_results:
        measurements = {
            each.get_id(results.quick): index.is_measurement_current(each, results.quick)
            for results in report.study_results
            for each in (
                *results.stored_measurements,
                *(model.measurement for model, _ in load_diagnostics(results)),
            )
        }
        provenance = build_provenance(index, measurements)
        write_generated(
            index.directory, index.directory.provenance_path, provenance.to_json(indent=1)
        )
