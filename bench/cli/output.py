"""The output of commands: the results directory, tables, status and failures."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import get_args

from bench.analysis.claims import UNDECIDED
from bench.core.console import format_duration, stderr, stdout
from bench.core.matrix import STUDIES
from bench.core.run import Run
from bench.core.study import Study
from bench.execution.executor import ExecutionResult
from bench.execution.plan import estimate_plan, plan_studies
from bench.execution.preparation import MissingData
from bench.report.formats import Table
from bench.report.paths import list_reported_studies, reserve_report_paths
from bench.report.report import Report
from bench.report.tables.claims import format_verdict
from bench.report.terminal import to_terminal
from bench.report.writer import write_report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex, RunState
from bench.store.studies import load_studies, save_study

MAX_PRINTED_FAILURES = 20


def load_index(directory: ResultsDirectory) -> RecordIndex:
    """Read the records of `directory`, and warn about each damaged one."""
    index = RecordIndex(directory)
    for path in index.damaged_paths:
        stderr.print(f"{path} is damaged, so its run counts as missing.", style="yellow")
    return index


def prepare_directory(
    index: RecordIndex,
    studies: Sequence[Study],
    runs: Iterable[Run],
    studies_to_save: Iterable[Study],
) -> None:
    """Before training `runs`, check that the report will overwrite nothing, and store studies."""
    reserve_report_paths(index, list_reported_studies(index, studies, runs))
    for study in studies_to_save:
        save_study(study, index.directory)


def print_table(table: Table) -> None:
    for renderable in to_terminal(table, stdout.width):
        stdout.print(renderable)


def write_and_print_report(index: RecordIndex, study_names: Collection[str] | None = None) -> None:
    """Write the whole report, and print a summary of `study_names`, by default of all studies."""
    studies = load_studies(index.directory)
    report = write_report(studies, index)
    for name in [study.name for study in studies] if study_names is None else study_names:
        if name in report.tables:
            _print_study(report, name)
    if report.tables:
        stderr.print(f"\nAll tables and figures are in {index.directory.page_path}")


def _print_study(report: Report, study_name: str) -> None:
    """Print the study's first table, the differences from a user's control, and verdicts."""
    for index, table in enumerate(report.tables[study_name]):
        if not index or (table.name == f"{study_name}-control" and study_name not in STUDIES):
            print_table(table)
    for result in report.claim_results:
        if result.study_name == study_name and result.verdict != UNDECIDED:
            stdout.print(f"{result.claim.text}: {format_verdict(result)}")


def print_status(
    studies: Iterable[Study], index: RecordIndex, quick: bool, seed_count: int | None = None
) -> None:
    states, rows = get_args(RunState), []
    for study in studies:
        plan = plan_studies(index, [study], quick, seed_count)
        run_states = {run_id: index.get_state(run) for run_id, run in plan.runs.items()}
        counts = Counter(run_states.values())
        done_records = (index.records[k] for k, state in run_states.items() if state == "done")
        measured_count = sum(index.is_measurement_current(m, quick) for m in study.measurements)
        rows.append(
            [
                study.name,
                *(str(counts[state]) for state in states),
                f"{measured_count}/{len(study.measurements)}" if study.measurements else "",
                format_duration(sum(record.seconds for record in done_records)),
                format_duration(estimate_plan(plan).expected),
            ]
        )
    title = f"{'Quick runs' if quick else 'Runs'} in {index.directory.path}"
    notes = ["Times are for one core, and the time left is an estimate. Studies share runs."]
    header = ["study", *states, "measured", "spent", "left"]
    print_table(Table("status", title, header, rows, [], notes))


def print_failures(failures: Mapping[str, str]) -> None:
    if failures:
        stderr.print(f"\n{len(failures)} failed:", style="bold red")
    for name, message in islice(failures.items(), MAX_PRINTED_FAILURES):
        stderr.print(f"  {name}: {message}")


def print_missing_data(missing_data: MissingData) -> None:
    if missing_data:
        stderr.print("\nSome data is missing, so its runs were skipped.", style="bold red")
    for message in dict.fromkeys(missing_data.values()):
        stderr.print(message)


def print_errors(result: ExecutionResult) -> None:
    print_failures(result.failures)
    print_missing_data(result.missing_data)
