"""Preparing a user's data file as a study column, in a worker and once per file content."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bench.core.console import stderr
from bench.core.study import Column
from bench.execution.config import ExecutionConfig
from bench.execution.limits import get_memory_limit
from bench.execution.pool import WorkerDiedError, call_in_worker
from bench.selection.collisions import disambiguate_column
from datamodules.cache import check_cache_file, get_cache_path
from datamodules.catalog import DatasetSpec
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_file, hash_json
from datamodules.common.source import LOADED_SOURCE, ROOT
from datamodules.custom.options import FileOptions
from datamodules.download import get_cache_directory

IDLE_WORKER_BYTES = 500_000_000
_Prepared = tuple[DatasetSpec, list[str]]
"""A data set whose arrays are cached, and the reader's messages."""


@dataclass(frozen=True)
class PreparedFile:
    column: Column
    note: str
    """The column's entry in `Study.reader_messages`."""


def prepare_column(
    options: FileOptions,
    seed_count: int | None = None,
    label: str = "",
    other_columns: Sequence[Column] = (),
    use_cache: bool = True,
) -> PreparedFile:
    """Cache the arrays of the file in `options`, and print the reader's messages.

    The column's data set gets a name that differs from that of any other in `other_columns`. A
    file that they split at random by default keeps that split, so that new rows join its table.
    """
    options.validate()
    is_cacheable = use_cache and all(path.is_file() for path in options.paths)
    prepare = _prepare_cached if is_cacheable else _prepare_in_worker
    source = _describe_source(options)
    dataset, messages = prepare(options)
    is_kfold_by_default = not options.split and "kfold" in dataset.splits
    if is_kfold_by_default and _has_random_default(source, other_columns):
        dataset, messages = prepare(replace(options, split="random"))
    for message in messages:
        stderr.print(message)
    split = dataset.resolve_split()
    label = label or f"{dataset.label} ({split})"
    column = Column(label, dataset, split, seed_count=seed_count, source=source)
    column = disambiguate_column(column, other_columns)
    return PreparedFile(column, " ".join([f"{column.label}.", *messages]))


def limit_workers_by_memory(config: ExecutionConfig, column: Column) -> ExecutionConfig:
    """Lower the default worker count if needed, since each worker loads the whole data set."""
    data_bytes = get_cache_path(column.dataset, column.split).stat().st_size
    max_workers = get_memory_limit() // (IDLE_WORKER_BYTES + 2 * data_bytes)
    if config.workers or config.slurm or max_workers >= config.worker_count:
        return config
    return replace(config, workers=max(max_workers, 1))


def _describe_source(options: FileOptions) -> dict[str, Any]:
    """Options with an empty value are omitted, so that a new option changes no description."""
    edges = options.edges and options.edges.resolve()
    absolute = replace(options, path=options.path.resolve(), edges=edges)
    values = TypeAdapter(FileOptions).dump_python(absolute, mode="json")
    return {"edges": None} | {name: value for name, value in values.items() if value}


def _has_random_default(source: dict[str, Any], columns: Sequence[Column]) -> bool:
    same_file = (each for each in columns if each.source.get("path") == source["path"])
    return {each.split for each in same_file if "split" not in each.source} == {"random"}


def _prepare_in_worker(options: FileOptions) -> _Prepared:
    try:
        return call_in_worker("datamodules.custom.loading:prepare_file", options)
    except (WorkerDiedError, MemoryError) as error:
        raise InputError(f"Cannot read {options.path}: {error}. Split the file.") from None


def _prepare_cached(options: FileOptions) -> _Prepared:
    adapter, metadata_path = TypeAdapter(_Prepared), _get_metadata_path(options)
    with suppress(OSError, ValueError):
        dataset, messages = adapter.validate_json(metadata_path.read_bytes())
        if check_cache_file(get_cache_path(dataset, dataset.resolve_split())):
            return dataset, messages
    prepared = _prepare_in_worker(options)
    # The file may have changed while it was read.
    if metadata_path == _get_metadata_path(options):
        write_file(metadata_path, adapter.dump_json(prepared))
    return prepared


def _get_metadata_path(options: FileOptions) -> Path:
    """Return a cache path that depends on the options, the files' content and the readers' code."""
    reader_paths = ROOT.glob("datamodules/custom/[a-z]*.py")
    code = LOADED_SOURCE.compute_fingerprint(
        *(f"datamodules.custom.{p.stem}" for p in reader_paths)
    )
    key = hash_json([repr(options), options.stem, list(map(hash_file, options.paths)), code])
    return get_cache_directory() / "prepared" / f"file-{key}.json"
