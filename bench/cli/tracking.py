"""The commands `upload` and `dashboard`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from bench.cli import options
from bench.cli.output import load_index
from bench.execution.pool import WorkerPool, WorkerTimeoutError
from bench.tracking.sync import CLIENT_ENVIRONMENT
from bench.tracking.tracker import CALL_TIMEOUT_SECONDS, Tracker
from datamodules.common.errors import InputError

ResultsPath = Annotated[
    Path | None, Argument(metavar="[DIR]", help="The results directory, as for --out.")
]


def upload_results(
    path: ResultsPath = None, out: options.Out = None, quick: options.Quick = False
) -> None:
    """Mirror a results directory to W&B, without training. Uploaded runs are skipped."""
    directory = options.require_results(options.resolve_output_directory(path or out, quick))
    index = load_index(directory)
    with Tracker() as tracker:
        tracker.mirror_runs(directory, index.records)
    raise Exit(1 if tracker.error_message else 0)


def create_dashboard(
    path: ResultsPath = None, out: options.Out = None, quick: options.Quick = False
) -> None:
    """Build a W&B workspace with a section for each study, and print its URL."""
    directory = options.require_results(options.resolve_output_directory(path or out, quick))
    with WorkerPool(1, CLIENT_ENVIRONMENT) as pool:
        target = "bench.tracking.dashboard:save_dashboard"
        future = pool.submit(target, directory, timeout=CALL_TIMEOUT_SECONDS)
        if (error := future.exception()) and not isinstance(error, InputError):
            cause = "the request timed out" if isinstance(error, WorkerTimeoutError) else error
            raise ConnectionError(f"W&B did not save the dashboard: {cause}")
        print(future.result())
