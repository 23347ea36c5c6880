"""The commands `compare` and `predict`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bench.cli import options
from bench.cli.output import load_index, prepare_directory, print_errors, write_and_print_report
from bench.core.console import stderr
from bench.execution.config import ExecutionConfig
from bench.execution.diagnostics import update_diagnostics
from bench.execution.executor import execute_plan
from bench.execution.local import RecordCallback
from bench.execution.plan import describe_plan, plan_runs, profile_plan
from bench.predict.export import check_destination, write_table
from bench.selection.collisions import list_stored_columns
from bench.selection.comparison import build_comparison, merge_with_stored
from bench.selection.custom_data import limit_workers_by_memory, prepare_column
from bench.selection.models import is_model_file, resolve_model
from datamodules.common.hashing import slugify
from datamodules.custom.options import FileOptions
from datamodules.split_names import MOLECULE_SPLITS
from models.model_file import ModelFile

RESERVED_DIRECTORIES = ("full", "quick", "reference")

File = Annotated[
    Path,
    Argument(metavar="FILE", help="A table of SMILES or of nodes, TU graphs, or RNAs as JSON."),
]


def compare_models(
    config: ExecutionConfig,
    on_records: RecordCallback,
    file: File,
    target: options.Targets = None,
    model: Annotated[
        list[str] | None,
        Option(help="A name, or FILE.py:Class. Repeatable.", show_default="by type of data"),
    ] = None,
    control: options.Control = None,
    seeds: options.Seeds = None,
    split: Annotated[
        str | None,
        Option(
            help=f"A column with the values train, val and test, or {', '.join(MOLECULE_SPLITS)}.",
            show_default="a column named split, kfold for up to 5,000 molecules, or else random",
        ),
    ] = None,
    task: options.TaskType = None,
    missing: options.Missing = None,
    smiles: options.Smiles = None,
    edges: options.Edges = None,
    directed: Annotated[bool, Option("--directed", help="Add edge direction as an input.")] = False,
    epochs: options.Epochs = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="For each model with this setting. Repeatable."),
    ] = None,
    quick: options.Quick = False,
    out: Annotated[
        Path | None,
        Option(file_okay=False, metavar="DIR", show_default="results/ and the file's name"),
    ] = None,
    dry_run: options.DryRun = False,
) -> int:
    """Compare models on your own data, and save their weights for `predict`."""
    file_options = FileOptions(
        file, tuple(target or ()), task, split, smiles, edges, directed, tuple(missing or ())
    )
    overrides = options.parse_overrides(assignments, epochs)
    models = [resolve_model(name) for name in model or ()]
    name = slugify(file_options.stem)
    out = out or Path("results", f"own-{name}" if name in RESERVED_DIRECTORIES else name)
    directory = options.resolve_output_directory(out)

    prepared = prepare_column(file_options, seeds, other_columns=list_stored_columns(directory))
    study = build_comparison(prepared, models, overrides)
    merged_study = merge_with_stored(study, directory, control)
    runs = list(study.list_runs(quick))
    index = load_index(directory)
    plan = plan_runs(index, runs, weights=[run.id for run in runs])
    if dry_run:
        profile_plan(plan, config)
        print(describe_plan(plan))
        return 0
    prepare_directory(index, [study], runs, [merged_study])
    config = limit_workers_by_memory(config, prepared.column)
    result = execute_plan(plan, directory, config, on_records)
    update_diagnostics(study, result.index, quick)
    write_and_print_report(result.index, [study.name])
    if not result.failures:
        stderr.print(f"To use the best model: bench predict {shlex.quote(str(out))} FILE")
    print_errors(result)
    return result.exit_code


def predict_targets(
    run: Annotated[
        str, Argument(metavar="RUN", help="A results directory, a weights file, or a run's id.")
    ],
    file: File,
    output: options.Output = None,
    smiles: options.Smiles = None,
    edges: options.Edges = None,
    model: Annotated[
        str | None, Option(help="This model instead of the best, or the new path of FILE.py:Class.")
    ] = None,
    dataset: Annotated[str | None, Option(help="If the directory has several.")] = None,
    split: Annotated[str | None, Option(help="If the directory has several.")] = None,
    coverage: Annotated[float, Option(help="The nominal coverage of the intervals.")] = 0.9,
    out_of_fold: Annotated[
        bool,
        Option("--out-of-fold", help="Predict the training file's rows by their test seeds."),
    ] = False,
    out: options.Out = None,
    workers: options.Workers = None,
) -> None:
    """Predict with a saved run, or with all seeds of a directory's best model on validation."""
    from bench.predict.checkpoints import CheckpointFilter, select_checkpoints
    from bench.predict.ensemble import predict_file

    (file_options := FileOptions(file, smiles=smiles, edges=edges)).validate()
    check_destination(output, file, edges)
    model_file = ModelFile.parse(model) if model and is_model_file(model) else None
    checkpoints, messages = select_checkpoints(
        run,
        options.resolve_output_directory(out),
        CheckpointFilter(dataset, split, model_file or model),
    )
    for message in messages:
        stderr.print(message)
    worker_count = ExecutionConfig(workers=workers).worker_count
    table = predict_file(checkpoints, file_options, model_file, worker_count, coverage, out_of_fold)
    write_table(table, output)
    warnings, reasons = table.iloc[:, -2], table.iloc[:, -1]
    predicted_count = (reasons == "").sum()
    stderr.print(f"Predicted {predicted_count:,} of {len(table):,} rows.")
    for reason, count in reasons[reasons != ""].value_counts().items():
        stderr.print(f"  {count:,} {reason}")
    if warning_count := (warnings != "").sum():
        stderr.print(f"{warning_count:,} row(s) have a warning in the column {warnings.name!r}.")
    if not predicted_count:
        raise Exit(1)
