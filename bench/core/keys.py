"""Record keys: hashes of everything that a stored result depends on.

A result is reused while its stored key equals the current one. Keys are part of the results format,
so a change to a formula here outdates every results directory.
"""

from bench.core.revisions import CodeUnit, get_revision
from bench.core.run import Run
from bench.core.study import Measurement
from datamodules.common.hashing import hash_json
from datamodules.common.source import SourceSnapshot
from datamodules.split_names import FOLD_SPLITS
from datamodules.task import SEPARATELY_KEYED_EXTRAS

DDP_UNIT = CodeUnit("ddp", ("bench.execution.ddp",))


def get_run_unit(run: Run) -> CodeUnit:
    targets = ("bench.core.training", run.dataset.class_path, *run.model.import_paths)
    return CodeUnit(f"{run.dataset.target} {run.model.target}", targets)


def get_measurement_unit(measurement: Measurement) -> CodeUnit:
    if measurement.column is None:
        return CodeUnit(measurement.name, (measurement.target,))
    dataset = measurement.column.dataset
    targets = (measurement.target, dataset.class_path)
    return CodeUnit(f"{dataset.target} {measurement.name}", targets)


def compute_run_key(run: Run, source: SourceSnapshot) -> str:
    """Hash the settings, data and code revision of `run`."""
    dataset, model = run.dataset, run.model
    identity = dataset.get_identity(run.split)
    for name in set(SEPARATELY_KEYED_EXTRAS) - set(model.required_extras):
        identity["options"].pop(name, None)
    key = hash_json(
        [
            run.settings.model_dump(mode="json"),
            identity,
            [run.split, run.seed, run.max_rows, dataset.metric.name],
            [dataset.level, dataset.target, model.target],
            dataset.get_seed_count(run.split) if run.split in FOLD_SPLITS else None,
            get_revision(get_run_unit(run), source).revision + model.external_fingerprint,
        ]
    )
    if run.world_size == 1:
        return key
    return hash_json([key, run.world_size, get_revision(DDP_UNIT, source).revision])


def compute_measurement_key(measurement: Measurement, quick: bool, source: SourceSnapshot) -> str:
    """Hash the code revision of `measurement`, its data and the keys of the runs that it reads."""
    revision = get_revision(get_measurement_unit(measurement), source).revision
    if (column := measurement.column) is None:
        return hash_json(revision)
    run_keys = [compute_run_key(run, source) for run in measurement.list_runs(quick)]
    return hash_json([revision, column.dataset.get_identity(column.split), run_keys])
