"""The `speed` command."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bench.cli import options
from bench.cli.output import print_missing_data, print_table
from bench.core.matrix import STUDIES
from bench.execution.devices import count_gpus
from bench.execution.preparation import DatasetSplit, prepare_datasets
from bench.report.formats import to_csv, to_markdown
from bench.report.paths import create_manifest
from bench.speed import runner, tables
from bench.speed.cases import CASES, GROWTH_CASES, GROWTH_FACTOR, Case
from bench.store.generated import check_generated, write_generated
from bench.store.index import RecordIndex
from datamodules import DATASETS
from datamodules.common.errors import InputError, look_up_name


class Benchmark(StrEnum):
    """The values of `--part`."""

    MODELS = "models"
    GROWTH = "growth"
    PREPARATION = "preparation"
    MATRIX = "matrix"


def measure_speed(
    part: Annotated[list[Benchmark] | None, Option(help="Only this benchmark. Repeatable.")] = None,
    dataset: options.Datasets = None,
    model: options.Models = None,
    rounds: Annotated[int, Option(min=1, help="Timing rounds for each implementation.")] = 5,
    compile: Annotated[
        bool, Option(help="Also time the tuned baseline under torch.compile.")
    ] = True,
    gpu: Annotated[bool, Option("--gpu", help="Time the models on the first GPU.")] = False,
    out: Annotated[Path, Option(file_okay=False, metavar="DIR")] = Path("results/speed"),
    data: options.Data = None,
) -> None:
    """Time each model against the same network in PyTorch Geometric, on one thread."""
    benchmarks = part or ([Benchmark.MODELS] if dataset or model or gpu else list(Benchmark))
    _check_requirements(benchmarks, gpu)
    cases = _select_cases(model, dataset)
    if Benchmark.MODELS not in benchmarks:
        cases = []
    elif not cases:
        raise InputError("That model is not timed on that data set. Name only one of the two.")
    if missing_data := prepare_datasets(_list_required_splits(benchmarks, cases), data, 1):
        print_missing_data(missing_data)
        raise typer.Exit(1)

    create_manifest(RecordIndex(directory := options.resolve_output_directory(out)))
    paths = {
        benchmark: [
            directory.get_report_path(f"{_get_table_name(benchmark, gpu)}.{suffix}")
            for suffix in ("md", "csv")
        ]
        for benchmark in benchmarks
    }
    check_generated(directory, chain(*paths.values()))
    for benchmark in benchmarks:
        match benchmark:
            case Benchmark.MODELS:
                device = "cuda" if gpu else "cpu"
                results = [runner.benchmark_case(c, rounds, compile, device, data) for c in cases]
                table = tables.build_models_table(results, device)
            case Benchmark.GROWTH:
                growth_results = [
                    runner.benchmark_growth(model_name, DATASETS[dataset_name], GROWTH_FACTOR, data)
                    for model_name, dataset_name in GROWTH_CASES
                ]
                table = tables.build_growth_table(growth_results, GROWTH_FACTOR)
            case Benchmark.PREPARATION:
                timing = runner.benchmark_preparation(DATASETS["tox21"], data)
                table = tables.build_preparation_table(timing, DATASETS["tox21"].label)
            case Benchmark.MATRIX:
                estimates = runner.estimate_studies(STUDIES.values())
                table = tables.build_matrix_table(estimates, STUDIES.values())
        print_table(table)
        markdown_path, csv_path = paths[benchmark]
        write_generated(directory, markdown_path, to_markdown(table))
        write_generated(directory, csv_path, to_csv(table.data))


def _get_table_name(benchmark: Benchmark, gpu: bool) -> str:
    if benchmark == Benchmark.MODELS:
        return "speed-gpu" if gpu else "speed"
    return f"speed-{benchmark}"


def _check_requirements(benchmarks: Collection[Benchmark], use_gpu: bool) -> None:
    if use_gpu and set(benchmarks) != {Benchmark.MODELS}:
        raise InputError("Only --part models can be timed on a GPU. Time the others without --gpu.")
    if use_gpu and not count_gpus():
        raise InputError("--gpu needs a GPU, and torch sees none.")
    if Benchmark.MODELS in benchmarks and not find_spec("torch_geometric"):
        raise InputError('`speed` needs PyTorch Geometric. In a clone: pip install ".[speed]"')


def _select_cases(
    model_names: Sequence[str] | None, dataset_names: Sequence[str] | None
) -> list[Case]:
    """Return the cases with one of `model_names` and one of `dataset_names`. None selects all."""
    models = _resolve_names("timed model", model_names, [case.model for case in CASES])
    datasets = _resolve_names("timed dataset", dataset_names, [case.dataset for case in CASES])
    return [case for case in CASES if case.model in models and case.dataset in datasets]


def _resolve_names(category: str, names: Sequence[str] | None, valid_names: list[str]) -> list[str]:
    registry = {name: name for name in valid_names}
    return [look_up_name(category, name, registry) for name in names or registry]


def _list_required_splits(
    benchmarks: Collection[Benchmark], cases: Sequence[Case]
) -> list[DatasetSplit]:
    if Benchmark.MATRIX in benchmarks:
        return [(dataset, split) for dataset in DATASETS.values() for split in dataset.splits]
    datasets = [DATASETS[case.dataset] for case in cases]
    if Benchmark.GROWTH in benchmarks or Benchmark.PREPARATION in benchmarks:
        datasets.append(DATASETS["tox21"])
    return [(dataset, dataset.resolve_split()) for dataset in datasets]
