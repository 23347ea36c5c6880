"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bench.core.run import FIRST_DEVELOPMENT_SEED
from bench.execution.config import ExecutionConfig, SlurmConfig
from bench.execution.devices import parse_devices, resolve_gpu_ids
from bench.execution.local import RecordCallback, ignore_records
from bench.store.directory import ResultsDirectory
from bench.tracking.tracker import Tracker
from datamodules.common.errors import InputError
from datamodules.task import Task

Out = Annotated[
    Path | None,
    Option(
        "--out",
        file_okay=False,
        metavar="DIR",
        help="The results directory.",
        show_default="results/full, or results/quick with --quick",
    ),
]
Data = Annotated[
    Path | None,
    Option("--data", envvar="BENCH_DATA", file_okay=False, metavar="DIR", help="Raw data files."),
]
Workers = Annotated[
    int | None,
    Option("--workers", min=1, help="Concurrent runs.", show_default="by CPU and memory limits"),
]
Devices = Annotated[str, Option("--devices", help="auto, cpu, or GPU indices such as 0,1.")]
Quick = Annotated[
    bool, Option("--quick", help="Reduce seeds, folds, epochs and rows: every table, in minutes.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print what would be trained, and exit.")]
Studies = Annotated[list[str], Argument(metavar="STUDY...", help="See `bench list`.")]
Datasets = Annotated[list[str] | None, Option("--dataset", help="Only this data set. Repeatable.")]
Models = Annotated[list[str] | None, Option("--model", help="Only this model. Repeatable.")]
Seeds = Annotated[
    int | None,
    Option("--seeds", min=1, max=FIRST_DEVELOPMENT_SEED, help="Seeds or folds 0 to N - 1."),
]
Control = Annotated[
    str | None,
    Option("--control", metavar="MODEL", help="The model or row label to compare all rows with."),
]
Shard = Annotated[
    str | None,
    Option("--shard", metavar="I/N", help="Only shard I of N balanced shards, counting from 1."),
]
Epochs = Annotated[int | None, Option(min=1, help="Exactly this many, without early stopping.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a model setting. Repeatable."),
]
Targets = Annotated[
    list[str] | None,
    Option(
        "--target", metavar="COLUMN", help="Repeatable.", show_default="inferred if unambiguous"
    ),
]
TaskType = Annotated[Task | None, Option("--task", show_default="inferred from the values")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A code for a missing label, such as -1 or ND. Repeatable."),
]
Smiles = Annotated[str | None, Option(metavar="COLUMN", help="The column of SMILES.")]
Edges = Annotated[Path | None, Option(metavar="FILE", help="The edges between FILE's nodes.")]
Output = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        dir_okay=False,
        help="A .csv, .tsv, .xlsx or .jsonl file.",
        show_default="CSV on standard output",
    ),
]


def resolve_output_directory(out: Path | None, quick: bool = False) -> ResultsDirectory:
    return ResultsDirectory((out or Path("results", "quick" if quick else "full")).absolute())


def require_results(directory: ResultsDirectory) -> ResultsDirectory:
    """Return `directory`, or raise an `InputError` if it has no records or measurements."""
    if not directory.has_results():
        raise InputError(f"{directory.path} has no results. Name another with --out, or run `all`.")
    return directory


def parse_overrides(assignments: list[str] | None, epochs: int | None) -> dict[str, Any]:
    """Convert `--set` and `--epochs` to settings."""
    overrides = dict(map(_parse_assignment, assignments or ()))
    return overrides | {"epochs": epochs, "patience": None} if epochs else overrides


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, separator, value = map(str.strip, text.partition("="))
    if not separator:
        raise InputError(f"--set takes KEY=VALUE, such as lr=0.01, not {text!r}.")
    return name.replace("-", "_"), None if value.lower() == "none" else value


def _make_slurm_option(name: str, help: str, default: object = None, **option_kwargs: Any) -> Any:
    show_default = str(default) if default else False
    return Option(
        name, help=help, show_default=show_default, rich_help_panel="SLURM", **option_kwargs
    )


@contextmanager
def _parse_execution_options(
    data: Data = None,
    workers: Workers = None,
    devices: Devices = "auto",
    wandb: Annotated[bool, Option("--wandb", help="Mirror the results to W&B.")] = False,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Also retry permanent failures, such as divergence.")
    ] = False,
    hang_after: Annotated[
        float, Option(min=0.01, max=1e4, metavar="MINUTES", help="The timeout of a training step.")
    ] = ExecutionConfig.step_timeout_minutes,
    slurm: Annotated[
        bool, _make_slurm_option("--slurm", "Train in a job array, and wait for it.")
    ] = False,
    jobs: Annotated[
        int | None, _make_slurm_option("--jobs", "Jobs in the array.", SlurmConfig.jobs, min=1)
    ] = None,
    cpus: Annotated[
        int | None, _make_slurm_option("--cpus", "Cores per job.", SlurmConfig.cpus, min=1)
    ] = None,
    gpus: Annotated[
        str | None, _make_slurm_option("--gpus", "GPUs per job: 1, or a100:1.", "0")
    ] = None,
    time: Annotated[
        str | None, _make_slurm_option("--time", "Minutes, or HH:MM:SS.", SlurmConfig.time)
    ] = None,
    partition: Annotated[str | None, _make_slurm_option("--partition", "As for sbatch.")] = None,
    account: Annotated[str | None, _make_slurm_option("--account", "As for sbatch.")] = None,
    sbatch: Annotated[
        list[str] | None, _make_slurm_option("--sbatch", "More options, as in --sbatch=--qos=long.")
    ] = None,
) -> Iterator[tuple[ExecutionConfig, RecordCallback]]:
    if parse_devices(devices)[0].isdecimal() and not slurm:
        # Reports a missing GPU before any data is prepared.
        resolve_gpu_ids(devices)
    values: dict[str, Any] = dict(
        jobs=jobs,
        cpus=cpus,
        gpus=gpus,
        time=time,
        sbatch=sbatch,
        partition=partition,
        account=account,
    )
    if (values := {name: value for name, value in values.items() if value}) and not slurm:
        raise InputError(f"--{next(iter(values))} describes SLURM jobs, so it needs --slurm.")
    slurm_config = SlurmConfig(**values) if slurm else None
    config = ExecutionConfig(data, workers, devices, hang_after, retry_failed, slurm_config)
    if wandb:
        with Tracker() as tracker:
            yield config, tracker.mirror_runs
    else:
        yield config, ignore_records


def add_execution_options(command: Callable[..., int]) -> Callable[..., None]:
    """Replace the `config` and `on_records` parameters of `command` with the execution options.

    `command` returns the exit code.
    """
    execution_parameters = inspect.signature(_parse_execution_options).parameters
    _, _, *command_parameters = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        execution_values = {name: values.pop(name) for name in execution_parameters}
        with _parse_execution_options(**execution_values) as (config, on_records):
            exit_code = command(config, on_records, **values)
        raise Exit(exit_code)

    parameters = [*command_parameters, *execution_parameters.values()]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return wrapper
