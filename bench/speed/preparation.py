"""Timing the preparation of molecules against DeepChem's loader. This runs in a new worker."""

import os
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from bench.speed.results import PreparationTiming
from datamodules.base import load_cached_arrays
from datamodules.catalog import DatasetSpec
from datamodules.download import fetch_files


def time_preparation(dataset: DatasetSpec, data_dir: Path | None) -> PreparationTiming:
    """Load `dataset` with an empty cache, with a filled cache, and with DeepChem.

    Imports are not timed, since both implementations need DeepChem.
    """
    data_module_class = dataset.load_class()
    # This module silences DeepChem's import, so it is imported first.
    import_module("datamodules.featurization")
    from deepchem.data import CSVLoader
    from deepchem.feat import MolGraphConvFeaturizer

    warnings.simplefilter("ignore")
    raw_files = dataset.splits[dataset.resolve_split()]
    ((file_name, content),) = fetch_files(dataset.name, raw_files, data_dir).items()
    featurizer = MolGraphConvFeaturizer(use_edges=True)
    loader = CSVLoader(list(dataset.options["targets"]), featurizer, "smiles")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["BENCH_CACHE"] = directory
        path = Path(directory, dataset.name, file_name)
        path.parent.mkdir()
        path.write_bytes(content)
        uncached_seconds = _time_call(lambda: data_module_class(dataset, data_dir=Path(directory)))
        load_cached_arrays.cache_clear()
        cached_seconds = _time_call(lambda: data_module_class(dataset))
        deepchem_seconds = _time_call(
            lambda: loader.create_dataset(str(path), f"{directory}/deepchem")
        )
    return PreparationTiming(uncached_seconds, cached_seconds, deepchem_seconds)


def _time_call(function: Callable[[], object]) -> float:
    """Return the CPU seconds that `function()` takes."""
    start = time.process_time()
    function()
    return time.process_time() - start
