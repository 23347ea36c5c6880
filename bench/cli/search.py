"""The command `search`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
from bench.cli.output import print_errors
from bench.core.baselines import BASELINES, SEARCH_SEEDS, TRIAL_COUNT
from bench.core.console import stderr
from bench.core.search_results import SEARCH_DIRECTORY, save_search
from bench.execution.config import ExecutionConfig
from bench.execution.cost_cache import measure_costs
from bench.execution.estimates import estimate_total
from bench.execution.local import RecordCallback
from datamodules.common.errors import look_up_name


def search_settings(
    config: ExecutionConfig,
    on_records: RecordCallback,
    study: Annotated[str, Argument(metavar="STUDY", help=" or ".join(BASELINES))],
    dataset: options.Datasets = None,
    trials: Annotated[
        int, Option(min=2, max=1000, help="Trials for each layer and data set.")
    ] = TRIAL_COUNT,
    save_to: Annotated[
        Path,
        Option(
            file_okay=False,
            metavar="DIR",
            help="Where to write each data set's result.",
            show_default="bench/core/searches, which the studies read",
        ),
    ] = SEARCH_DIRECTORY,
    out: options.Out = None,
    dry_run: options.DryRun = False,
) -> int:
    """Choose the settings of a study of baselines, on validation scores under development seeds."""
    from bench.tuning.baselines import search_dataset

    baselines = look_up_name("study of baselines", study, BASELINES)
    valid_names = {name: name for name in baselines.recipes}
    category = f"{baselines.name} data set"
    names = [look_up_name(category, name, valid_names) for name in dataset or valid_names]
    directory, exit_code = options.resolve_output_directory(out), 0
    for name in dict.fromkeys(names):
        recipe_runs = list(baselines.list_recipe_runs(name).values())
        repeat_count = trials * len(SEARCH_SEEDS)
        summary = f"{name}: {repeat_count * len(recipe_runs)} runs"
        if dry_run:
            measure_costs(recipe_runs, config)
            print(f"{summary}, {estimate_total(recipe_runs * repeat_count, {})}")
            continue
        stderr.print(summary, style="bold")
        search, result = search_dataset(baselines, name, trials, directory, config)
        if search:
            print(save_search(search, name, save_to), flush=True)
        print_errors(result)
        exit_code |= result.exit_code
    return exit_code
