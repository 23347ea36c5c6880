"""The commands `status`, `report` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bench.cli import options
from bench.cli.output import load_index, print_failures, print_status, write_and_print_report
from bench.core.console import stderr, stdout
from bench.execution.config import ExecutionConfig
from bench.execution.plan import describe_plan, plan_studies
from bench.report.paths import reserve_report_paths
from bench.store.index import RecordIndex
from bench.store.merge import merge_directories
from bench.store.studies import load_studies
from datamodules.common.errors import InputError


def show_status(out: options.Out = None, quick: options.Quick = False) -> None:
    """Count each study's finished, failed, outdated and missing runs."""
    directory = options.resolve_output_directory(out, quick)
    index, studies = RecordIndex(directory), load_studies(directory)
    records = index.records.values()
    quick = quick or (bool(records) and all(record.quick for record in records))
    print_status(studies, index, quick)
    stdout.print(describe_plan(plan_studies(index, studies, quick)))
    failures = {record.run: record.error for record in records if record.status == "failed"}
    print_failures(failures | {str(path): "damaged" for path in index.damaged_paths})


def regenerate_report(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[DIR]...", help="Results directories to merge into --out first."),
    ] = None,
    out: options.Out = None,
    quick: options.Quick = False,
) -> None:
    """Write the tables and figures again from a directory's records."""
    sources = [options.require_results(options.resolve_output_directory(p)) for p in paths or ()]
    if len(sources) > 1 and not out:
        raise InputError("Name the directory to merge these into with --out.")
    target = sources[0] if sources and not out else options.resolve_output_directory(out, quick)
    if sources := [source for source in sources if source.path.resolve() != target.path.resolve()]:
        for source in sources:
            load_index(source)
        reserve_report_paths(RecordIndex(target))
        stderr.print(f"Copied {merge_directories(sources, target)} runs into {target.path}")
    write_and_print_report(load_index(options.require_results(target)))


def verify_results(
    path: Annotated[
        Path, Argument(metavar="DIR", exists=True, file_okay=False, help="A results directory.")
    ],
    other_path: Annotated[
        Path | None,
        Argument(metavar="[OTHER]", exists=True, file_okay=False, help="One to compare it with."),
    ] = None,
    rerun: Annotated[
        int, Option(min=0, metavar="N", help="Train this many sampled runs again.")
    ] = 0,
    seed: Annotated[int, Option(min=0, help="The seed that samples the runs of --rerun.")] = 0,
    data: options.Data = None,
    workers: options.Workers = None,
    devices: options.Devices = "auto",
) -> None:
    """Recompute a directory's scores and tables, and list every mismatch. Nothing is written."""
    from bench.verify.checks import verify_directories

    directories = [options.resolve_output_directory(each) for each in (path, other_path) if each]
    audits = verify_directories(directories, rerun, seed, ExecutionConfig(data, workers, devices))
    for directory, audit in zip(directories, audits, strict=True):
        stdout.print(str(directory.path), style="bold", soft_wrap=True)
        for message in audit.messages:
            stdout.print(f"  {message}", soft_wrap=True)
        for mismatch in audit.mismatches:
            stdout.print(f"  MISMATCH {mismatch}", style="red", soft_wrap=True)
    if mismatch_count := sum(len(audit.mismatches) for audit in audits):
        stdout.print(f"Mismatches: {mismatch_count:,}", style="bold")
        stderr.print("Tables also differ if runs or releases came after the last `report`.")
        raise Exit(1)
    stdout.print("No mismatch.", style="bold")
