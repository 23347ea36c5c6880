"""The commands `all`, `run`, `train` and `tune`."""

import json
from typing import Annotated

from typer import Option

from bench.cli import options
from bench.cli.output import (
    load_index,
    prepare_directory,
    print_errors,
    print_status,
    write_and_print_report,
)
from bench.core.console import stderr
from bench.core.matrix import STUDIES
from bench.core.run import Run
from bench.core.study import Study
from bench.execution.config import ExecutionConfig
from bench.execution.devices import distribute_run
from bench.execution.executor import execute_plan
from bench.execution.local import RecordCallback
from bench.execution.plan import describe_plan, plan_runs, plan_studies, profile_plan
from bench.execution.shards import select_shard
from bench.report.paths import reserve_report_paths
from bench.report.writer import write_runs
from bench.selection.models import resolve_model
from bench.selection.studies import select_studies
from bench.store.studies import load_studies
from bench.store.tuning import get_tuned_study_name
from datamodules.catalog import DATASETS
from datamodules.common.errors import InputError, look_up_name

TRIAL_COUNT, QUICK_TRIAL_COUNT = 20, 3


def run_all_studies(
    config: ExecutionConfig,
    on_records: RecordCallback,
    quick: options.Quick = False,
    dataset: options.Datasets = None,
    model: options.Models = None,
    seeds: options.Seeds = None,
    out: options.Out = None,
    shard: options.Shard = None,
    dry_run: options.DryRun = False,
) -> int:
    """Run every study, then write the report. Finished runs are skipped."""
    names = list(STUDIES)
    return run_studies(config, on_records, names, quick, dataset, model, seeds, out, shard, dry_run)


def run_studies(
    config: ExecutionConfig,
    on_records: RecordCallback,
    names: options.Studies,
    quick: options.Quick = False,
    dataset: options.Datasets = None,
    model: options.Models = None,
    seeds: options.Seeds = None,
    out: options.Out = None,
    shard: options.Shard = None,
    dry_run: options.DryRun = False,
    control: options.Control = None,
) -> int:
    """Run some studies, then write the report. Finished runs are skipped."""
    directory = options.resolve_output_directory(out, quick)
    studies, studies_to_save = select_studies(names, dataset or [], model or [], directory, control)
    index = load_index(directory)
    plan = plan_studies(index, studies, quick, seeds)
    if shard:
        plan = select_shard(plan, shard)
    if dry_run:
        profile_plan(plan, config)
        print_status(studies, index, quick, seeds)
        print(describe_plan(plan))
        return 0
    prepare_directory(index, studies, plan.runs.values(), studies_to_save)
    result = execute_plan(plan, directory, config, on_records)
    write_and_print_report(result.index, [study.name for study in studies])
    print_errors(result)
    return result.exit_code


def train_model(
    config: ExecutionConfig,
    on_records: RecordCallback,
    dataset: Annotated[str, Option(help="See `bench list`.")],
    model: Annotated[str, Option(help="See `bench list`.")],
    split: Annotated[str | None, Option(show_default="the data set's first")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Also selects the split or fold.")] = 0,
    epochs: options.Epochs = None,
    assignments: options.Assignments = None,
    as_json: Annotated[bool, Option("--json", help="Print only the run's row, as JSON.")] = False,
    quick: options.Quick = False,
    out: options.Out = None,
    dry_run: options.DryRun = False,
) -> int:
    """Train one model on one data set, and save its weights. Several --devices use DDP."""
    overrides = options.parse_overrides(assignments, epochs)
    spec = look_up_name("data set", dataset, DATASETS)
    run = Run(spec, spec.resolve_split(split), resolve_model(model), seed, overrides, quick)
    run = distribute_run(run, config.devices)
    settings = run.settings.model_dump(mode="json")
    directory = options.resolve_output_directory(out, quick)
    index = load_index(directory)
    plan = plan_runs(index, [run], weights=[run.id])
    if dry_run:
        profile_plan(plan, config)
        stderr.print(describe_plan(plan))
        print(json.dumps({"run": run.id, "settings": settings}, indent=2))
        return 0

    reserve_report_paths(index)
    result = execute_plan(plan, directory, config, on_records)
    write_runs(load_studies(directory), result.index)
    if not result.missing_data and result.index.get_state(run) in ("done", "failed"):
        record = result.index.records[run.id]
        if as_json:
            print(json.dumps(record.to_row("train")))
        elif not result.failures:
            scores = ", ".join(f"{subset} {score:.4f}" for subset, score in record.scores.items())
            weights_path = directory.get_weights_path(run.id)
            print(f"{run.id}: {spec.metric.label} {scores}")
            print(f"Epoch {record.best_epoch} of {record.epochs}: {weights_path}")
    print_errors(result)
    return result.exit_code


def tune_studies(
    config: ExecutionConfig,
    on_records: RecordCallback,
    names: options.Studies,
    trials: Annotated[
        int | None,
        Option(
            min=2,
            max=1000,
            help="Trials for each model, data set and seed.",
            show_default=f"{TRIAL_COUNT}, or {QUICK_TRIAL_COUNT} with --quick",
        ),
    ] = None,
    quick: options.Quick = False,
    dataset: options.Datasets = None,
    model: options.Models = None,
    seeds: options.Seeds = None,
    out: options.Out = None,
    dry_run: options.DryRun = False,
) -> int:
    """Tune every model of some studies with the same budget, on validation scores only."""
    from bench.tuning.estimates import estimate_searches
    from bench.tuning.search import list_distinct_runs, tune_runs
    from bench.tuning.space import is_tunable

    directory = options.resolve_output_directory(out, quick)
    trial_count = trials or (QUICK_TRIAL_COUNT if quick else TRIAL_COUNT)
    studies, studies_to_save = select_studies(names, dataset or [], model or [], directory)
    runs_by_study = {
        study.name: list(filter(is_tunable, study.list_runs(quick, seeds))) for study in studies
    }
    if not (runs := list_distinct_runs(runs_by_study)):
        raise InputError(f"{', '.join(names)}: none of the models has settings to tune.")
    if dry_run:
        estimate = estimate_searches(runs, trial_count, config)
        print(f"{len(runs) * trial_count} trials, {trial_count} for each run: {estimate}")
        return 0
    tuned_studies = [Study(get_tuned_study_name(study, trial_count), "") for study in studies]
    prepare_directory(load_index(directory), [*studies, *tuned_studies], runs, studies_to_save)
    result = tune_runs(runs_by_study, trial_count, directory, config, on_records)
    write_and_print_report(result.index, [study.name for study in tuned_studies])
    print_errors(result)
    return result.exit_code
