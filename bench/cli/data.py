"""The commands `list`, `prepare` and `splits`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bench.cli import options
from bench.cli.output import print_missing_data
from bench.core.console import stdout
from bench.core.matrix import STUDIES
from bench.core.study import Column
from bench.execution.config import ExecutionConfig
from bench.execution.preparation import prepare_datasets, prepare_descriptors
from bench.predict.export import check_destination, write_table
from bench.selection.custom_data import prepare_column
from datamodules.catalog import DATASETS
from datamodules.common.errors import InputError, look_up_name
from datamodules.custom.options import FileOptions
from datamodules.download import get_cache_directory
from models.catalog import MODELS


def list_names() -> None:
    """List the studies, data sets and models."""
    sections = {
        "Studies": {name: study.title for name, study in STUDIES.items()},
        "Data sets": {
            name: f"{spec.level}-level {spec.metric.label}; splits: {', '.join(spec.splits)}"
            for name, spec in DATASETS.items()
        },
        "Models": {
            name: f"{spec.label} ({spec.required_tag} only)" if spec.required_tag else spec.label
            for name, spec in MODELS.items()
        },
    }
    for title, entries in sections.items():
        stdout.print(title, style="bold")
        for name, description in entries.items():
            stdout.print(f"  {name:<19}{description}", soft_wrap=True)
    stdout.print("Custom: FILE.toml as a study, FILE.py:Class as a model, and `compare FILE`.")


def prepare_data(
    names: Annotated[list[str] | None, Argument(metavar="[DATASET]...", show_default="all")] = None,
    dataset: options.Datasets = None,
    descriptors: Annotated[
        bool, Option("--descriptors", help="Also the molecular descriptors that `ensemble` reads.")
    ] = False,
    data: options.Data = None,
    workers: options.Workers = None,
) -> None:
    """Fetch, check and cache data sets, so that training needs no network or chemistry library."""
    names = [*(names or ()), *(dataset or ())] or list(DATASETS)
    specs = [look_up_name("data set", name, DATASETS) for name in names]
    splits = [(spec, split) for spec in specs for split in spec.splits]
    worker_count = ExecutionConfig(workers=workers).worker_count
    missing_data = prepare_datasets(splits, data, worker_count)
    missing_names = {name for name, _ in missing_data}
    if descriptors:
        names = [s.name for s in specs if "molecules" in s.tags and s.name not in missing_names]
        prepare_descriptors([split for split in splits if split[0].name in names], worker_count)
    ready = ", ".join(spec.name for spec in specs if spec.name not in missing_names)
    stdout.print(f"Ready in {get_cache_directory()}: {ready or 'none'}", soft_wrap=True)
    print_missing_data(missing_data)
    raise Exit(1 if missing_data else 0)


def export_splits(
    source: Annotated[str, Argument(metavar="DATASET|FILE", help="As for `train` or `compare`.")],
    output: options.Output = None,
    seeds: options.Seeds = None,
    split: Annotated[str | None, Option(help="As for `train` or `compare`.")] = None,
    target: options.Targets = None,
    task: options.TaskType = None,
    missing: options.Missing = None,
    smiles: options.Smiles = None,
    edges: options.Edges = None,
    data: options.Data = None,
) -> None:
    """Export each row's subset under each seed, to score another tool on the same splits."""
    from bench.predict.splits import build_splits_table

    check_destination(output, Path(source), edges)
    if source.lower() in DATASETS or not (Path(source).exists() or re.search(r"[./]", source)):
        dataset = look_up_name("data set", source, DATASETS)
        column = Column("", dataset, dataset.resolve_split(split))
        if missing_data := prepare_datasets([(dataset, column.split)], data, 1):
            raise InputError(*missing_data.values())
    else:
        file_options = FileOptions(
            Path(source),
            tuple(target or ()),
            task,
            split,
            smiles,
            edges,
            missing=tuple(missing or ()),
        )
        # Files that differ only in dropped rows share a cache entry, but not their row numbers.
        column = prepare_column(file_options, use_cache=False).column
    table = build_splits_table(column.dataset, column.split, column.list_seeds(count=seeds), data)
    write_table(table, output)
