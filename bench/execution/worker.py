"""The functions that worker processes execute: one run, or one measurement."""

import gc
import io
import logging
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.optim.optimizer import register_optimizer_step_post_hook
from tqdm import tqdm

from bench.core.keys import compute_measurement_key, compute_run_key, get_run_unit
from bench.core.revisions import get_revision
from bench.core.run import Run
from bench.core.study import Measurement
from bench.core.training import TrainingResult, enable_determinism, train_run
from bench.execution.ddp import build_ddp_trainer
from bench.execution.environment import describe_software, get_device_name
from bench.execution.failures import classify_exception, is_disk_full, record_failure
from bench.execution.pool import send_heartbeat
from bench.measurements.context import MeasurementContext
from bench.store.calibration import build_encoding
from bench.store.checkpoints import serialize_checkpoint
from bench.store.directory import ResultsDirectory
from bench.store.records import MeasurementRecord, Record
from datamodules.common.atomic import write_files
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_json
from datamodules.common.source import LOADED_SOURCE
from models.batch_dependence import detect_batch_dependence
from models.model_file import CustomModelSpec
from models.training.early_stopping import EpochMetrics
from models.training.optimizers import OptimizerDescription
from models.training.trainer import build_trainer


def initialize_worker() -> None:
    """Enable deterministic training, and silence Lightning."""
    enable_determinism()
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=library)
    # tqdm's default lock is a named semaphore, which a killed worker would leak.
    tqdm.set_lock(threading.RLock())
    if not gc.get_freeze_count():
        # Excludes the libraries' objects from the collection after each run.
        gc.freeze()


def execute_run(
    run: Run,
    directory: ResultsDirectory,
    device_type: str,
    data_dir: Path | None = None,
    save_weights: bool = False,
    rank: int = 0,
    rendezvous_directory: Path | None = None,
) -> Record | None:
    """Train `run`, and write and return its record. A successful rank above 0 returns None."""
    initialize_worker()
    key, start_time = compute_run_key(run, LOADED_SOURCE), time.perf_counter()
    device = torch.device("cuda", rank) if device_type == "cuda" else torch.device(device_type)
    is_custom, description = isinstance(run.model, CustomModelSpec), OptimizerDescription()
    # A callback makes the model log its metrics, which a user's code may read.
    callbacks: list[Callback] = [description] if is_custom else []
    with _redirect_output(directory, run.id):
        try:
            result = _train_with_heartbeat(
                run, device, data_dir, rank, rendezvous_directory, callbacks
            )
            if unscored := [name for name, score in result.scores.items() if not score.task_count]:
                raise InputError(f"the {unscored[0]} subset has no labels that can be scored")
        except Exception as error:
            if is_disk_full(error):
                raise
            traceback.print_exc()
            kind, message = classify_exception(error), f"{type(error).__name__}: {error}"
            # After a CUDA error, even the query for the device's name can fail.
            provenance = describe_software() | {"device": None}
            return record_failure(directory, run, key, kind, message, provenance=provenance)
        except SIGTERMException:
            # Lightning's exception would end the process with status 0.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        seconds = time.perf_counter() - start_time
        is_batch_dependent = is_custom and not rank and _probe_batch_dependence(result)
    if rank:
        return None
    record = _build_record(run, key, result, device, seconds)
    record.optimizers, record.is_batch_dependent = description.optimizers, is_batch_dependent
    weights = None
    if save_weights:
        weights = serialize_checkpoint(result.model, run.model, record, build_encoding(result))
    write_files(
        {
            directory.get_weights_path(run.id): weights,
            directory.get_predictions_path(run.id): _serialize_predictions(key, result),
            directory.get_record_path(run.id): record.to_json(),
        }
    )
    del result
    # The model and its Trainer form a reference cycle, which would hold memory for several runs.
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
    return record


def execute_measurement(
    measurement: Measurement, quick: bool, directory: ResultsDirectory, data_dir: Path | None
) -> None:
    initialize_worker()
    key = compute_measurement_key(measurement, quick, LOADED_SOURCE)
    context = MeasurementContext(measurement, quick, directory, data_dir)
    record = MeasurementRecord(key=key, value=pkgutil.resolve_name(measurement.target)(context))
    directory.write_measurement(measurement.get_id(quick), record)


def _train_with_heartbeat(
    run: Run,
    device: torch.device,
    data_dir: Path | None,
    rank: int,
    rendezvous_directory: Path | None,
    callbacks: list[Callback],
) -> TrainingResult:
    if rendezvous_directory:
        trainer = build_ddp_trainer(device, rank, run.world_size, rendezvous_directory)
    else:
        trainer = build_trainer(device)
    trainer.callbacks += callbacks  # type: ignore[attr-defined]

    def report_progress(*_: object) -> None:
        batch_index = max(trainer.fit_loop.epoch_loop.batch_idx, 0)
        epochs = trainer.current_epoch + batch_index / max(trainer.num_training_batches, 1)
        send_heartbeat(min(epochs / run.settings.epochs, 1.0))

    with register_optimizer_step_post_hook(report_progress):
        return train_run(run, device, data_dir, trainer)


def _probe_batch_dependence(result: TrainingResult) -> bool:
    """A model that fails on the probe's batch sizes keeps its result, and the log has the error."""
    try:
        return detect_batch_dependence(result.model, result.data.build_loader("train"))
    except Exception:
        traceback.print_exc()
        return False


@contextmanager
def _redirect_output(directory: ResultsDirectory, run_id: str) -> Iterator[None]:
    """Redirect file descriptors 1 and 2 to the run's log, which also captures native code."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with directory.open_log(run_id) as log:
        for descriptor in originals:
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _build_record(
    run: Run, key: str, result: TrainingResult, device: torch.device, seconds: float
) -> Record:
    model, data = result.model, result.data
    provenance = describe_software() | {
        "device": get_device_name(device),
        "data": data.checksum,
        "split": hash_json({name: indices.tolist() for name, indices in data.subsets.items()}),
    }
    if numerics := get_revision(get_run_unit(run), LOADED_SOURCE).numerics:
        provenance["numerics"] = numerics
    curve = zip(EpochMetrics._fields, zip(*model.curve, strict=True), strict=True)
    return Record.from_run(
        run,
        key,
        scores={name: score.value for name, score in result.scores.items()},
        tasks_scored={name: score.task_count for name, score in result.scores.items()},
        epochs=len(model.curve),
        best_epoch=model.best_epoch,
        seconds=round(seconds, 3),
        parameters=sum(p.numel() for p in model.parameters() if p.requires_grad),
        curve={name: [float(f"{value:.4g}") for value in values] for name, values in curve},
        provenance=provenance,
    )


def _serialize_predictions(key: str, result: TrainingResult) -> bytes:
    arrays: dict[str, Any] = {"key": key, "scored": np.array(result.data.info.scored or (), int)}
    for subset, (predictions, y) in result.predictions.items():
        # Most bases in OpenVaccine have no label.
        labeled = ~y.isnan().all(1) if y.dim() == 2 else slice(None)
        arrays |= {subset: predictions[labeled].numpy(), f"{subset}_y": y[labeled].numpy()}
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()
