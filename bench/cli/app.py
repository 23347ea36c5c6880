"""The Typer application, and the conversion of errors to exit codes."""

import signal
import sys
from collections.abc import Callable

import typer

from bench.cli import custom, data, results, run, search, speed, tracking
from bench.cli.options import add_execution_options
from bench.core.console import stderr
from bench.execution.failures import is_disk_full
from bench.execution.signals import TerminationRequest, install_sigterm_handler
from datamodules.common.errors import InputError

COMMANDS: dict[str, Callable[..., None]] = {
    "all": add_execution_options(run.run_all_studies),
    "run": add_execution_options(run.run_studies),
    "train": add_execution_options(run.train_model),
    "tune": add_execution_options(run.tune_studies),
    "search": add_execution_options(search.search_settings),
    "compare": add_execution_options(custom.compare_models),
    "predict": custom.predict_targets,
    "status": results.show_status,
    "report": results.regenerate_report,
    "verify": results.verify_results,
    "list": data.list_names,
    "prepare": data.prepare_data,
    "splits": data.export_splits,
    "upload": tracking.upload_results,
    "dashboard": tracking.create_dashboard,
    "speed": speed.measure_speed,
}
RESUME_HINT = "Finished runs are kept. Repeat the command to resume."

app = typer.Typer(
    help="A benchmark suite for graph neural networks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def run_app() -> None:
    install_sigterm_handler()
    # Not every terminal encoding has ± and the arrows.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="bench")
    except TerminationRequest:
        stderr.print(f"Stopped by SIGTERM. {RESUME_HINT}", style="red")
        sys.exit(128 + signal.SIGTERM)
    except (InputError, OSError) as error:
        stderr.print(f"Error: {error}", style="red")
        if is_disk_full(error):
            stderr.print(f"The disk is full: free some space. {RESUME_HINT}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
