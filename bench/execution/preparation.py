"""Filling the data cache before training."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bench.core.console import stderr
from bench.core.run import Run
from bench.execution.pool import WorkerDiedError, WorkerPool, call_in_worker
from datamodules import cache
from datamodules.catalog import DatasetSpec
from datamodules.common.atomic import remove_stale_temporary_files
from datamodules.common.errors import InputError
from datamodules.download import get_cache_directory

DatasetSplit = tuple[DatasetSpec, str]
MissingData = dict[tuple[str, str], str]
"""The error message of each unavailable split, by the names of data set and split."""


def prepare_datasets(
    required: Iterable[DatasetSplit],
    data_dir: Path | None,
    worker_count: int,
    check_only: Iterable[DatasetSplit] = (),
) -> MissingData:
    """Cache the `required` splits, and check any local raw files of those and of `check_only`.

    Preparation has its own workers, so that training workers never import DeepChem.
    """
    splits = {(dataset.name, split): (dataset, split) for dataset, split in required}
    required_names = list(splits)
    splits |= {(dataset.name, split): (dataset, split) for dataset, split in check_only}
    paths = {names: cache.get_cache_path(*split) for names, split in splits.items()}
    # Splits with the same raw files share a cache path.
    splits_by_path = {path: splits[names] for names, path in paths.items()}
    errors: dict[Path, str] = {}
    for path, split in splits_by_path.items():
        try:
            cache.check_local_copies(*split, data_dir)
        except InputError as error:
            errors[path] = str(error)

    uncached = {
        path: splits_by_path[path]
        for path in dict.fromkeys(map(paths.__getitem__, required_names))
        if path not in errors and not cache.check_cache_file(path)
    }
    if uncached:
        errors |= _fill_cache(uncached, data_dir, worker_count)
    return {names: errors[path] for names, path in paths.items() if path in errors}


def prepare_descriptors(splits: Iterable[DatasetSplit], worker_count: int) -> None:
    """Cache the molecular descriptors of `splits`, whose arrays must be cached."""
    if not (paths := {cache.get_cache_path(*split) for split in splits}):
        return
    with WorkerPool(worker_count) as pool:
        # Several splits of a data set have the same chunks.
        chunks = dict.fromkeys(
            chunk
            for path in sorted(paths)
            for chunk in pool.submit("datamodules.descriptors:list_uncached_chunks", path).result()
        )
        if chunks:
            stderr.print(f"Computing the descriptors of {sum(map(len, chunks)):,} molecules")
        target = "datamodules.descriptors:prepare_descriptors"
        for future in [pool.submit(target, chunk) for chunk in chunks]:
            future.result()


def prepare_pair_probabilities(runs: Iterable[Run], data_dir: Path | None) -> None:
    """Cache the base-pair probabilities that `runs` read. A failure recurs in those runs alone."""
    splits = {
        (run.dataset.name, run.split): (run.dataset, run.split)
        for run in runs
        if "rna" in run.tags and "base_pair_probability" in run.model.required_extras
    }
    for split in splits.values():
        stderr.print(f"Preparing the base-pair probabilities of {split[0].name}")
        with suppress(InputError, WorkerDiedError):
            call_in_worker("datamodules.openvaccine:cache_pair_probabilities", *split, data_dir)


def _fill_cache(
    splits: dict[Path, DatasetSplit], data_dir: Path | None, worker_count: int
) -> dict[Path, str]:
    """Return an error message for each cache path that could not be written."""
    dataset_names = dict.fromkeys(dataset.name for dataset, _ in splits.values())
    stderr.print(f"Preparing {', '.join(dataset_names)}")
    remove_stale_temporary_files(get_cache_directory())
    errors = {}
    with WorkerPool(min(worker_count, len(splits))) as pool:
        futures = {
            path: pool.submit("datamodules.cache:prepare_dataset", *split, data_dir)
            for path, split in splits.items()
        }
        for path, future in futures.items():
            try:
                future.result()
            except InputError as error:
                errors[path] = str(error)
            except WorkerDiedError as error:
                errors[path] = f"{splits[path][0].name} was not prepared: {error}."
    return errors
