"""Prediction for a user's file with an ensemble of checkpoints."""

import atexit
import gc
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import torch

from bench.core.console import stderr
from bench.execution.pool import WorkerPool
from bench.predict.columns import build_prediction_columns, join_columns
from bench.predict.domain import Domain
from bench.predict.estimates import Estimates, average_outputs, calibrate_outputs, convert_outputs
from bench.predict.out_of_fold import build_test_mask, list_test_seeds
from bench.store.calibration import CalibrationData
from bench.store.checkpoints import Checkpoint
from datamodules.base import to_graph_batch
from datamodules.common.errors import InputError
from datamodules.custom.loading import FORMATS
from datamodules.custom.messages import track_progress
from datamodules.custom.options import FileOptions
from datamodules.custom.reader import ChunkLoader
from datamodules.graph.batch import GraphBatch
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.molecules import Molecules
from models.base import GraphModel
from models.model_file import ModelFile

NODES_PER_BATCH = 1_024
"""Small enough for a batch to stay in the CPU cache."""
MIN_CHUNKS_PER_WORKER = 8
"""With fewer, a worker's startup time exceeds the time that it saves."""
RETRAIN_HINT = "Delete its files in `weights`, and repeat the command that trained it."


class _ChunkResult(NamedTuple):
    outputs: Array
    """[models, sum(output_counts), outputs]"""
    rows: Sequence[int]
    """The row indices in the file."""
    output_counts: Array
    """The number of output rows for each of `rows`: 1, or the length of an RNA."""
    similarities: Array
    """See `DomainResult.similarities`. NaN if the models have no domain."""
    support: Array
    """See `DomainResult.support`."""
    reasons: dict[int, str]
    """See `FeaturizedChunk.reasons`."""
    warnings: dict[int, str]
    """See `FeaturizedChunk.warnings`."""


@dataclass
class _Ensemble:
    checkpoints: Sequence[Checkpoint]
    model_file: ModelFile | None
    is_out_of_fold: bool
    """Whether the rows are those of the training file, to which no domain applies."""

    @cached_property
    def models(self) -> list[GraphModel]:
        models = [checkpoint.load_model(self.model_file) for checkpoint in self.checkpoints]
        # RDKit's many small objects trigger collections, each of which would traverse all of torch.
        gc.freeze()
        # Triton, which a user's model may import, reports frozen objects as leaks at exit.
        atexit.register(gc.unfreeze)
        return models

    @cached_property
    def calibrations(self) -> list[CalibrationData]:
        """Each checkpoint's calibration data. The list is empty if a checkpoint has none."""
        calibrations = []
        for checkpoint in self.checkpoints:
            try:
                calibration = CalibrationData.from_encoding(checkpoint.header.encoding)
            except (BadZipFile, ValueError, zlib.error):
                raise InputError(f"{checkpoint.path} is damaged. {RETRAIN_HINT}") from None
            if calibration is None:
                return []
            calibrations.append(calibration)
        return calibrations

    @cached_property
    def domain(self) -> Domain | None:
        has_fingerprints = self.calibrations and self.calibrations[0].fingerprints is not None
        return Domain(self.calibrations) if has_fingerprints and not self.is_out_of_fold else None

    def predict_chunk(self, load_chunk: ChunkLoader) -> _ChunkResult:
        chunk = load_chunk()
        packed, rows, reasons = chunk.packed, chunk.rows, chunk.reasons
        headers = [checkpoint.header for checkpoint in self.checkpoints]
        similarities, support = np.full(len(rows), np.nan), np.ones(len(rows))
        if packed is None:
            outputs = np.zeros((len(headers), 0, headers[0].info.outputs))
            return _ChunkResult(outputs, rows, np.zeros(0, int), similarities, support, reasons, {})
        file_format = FORMATS[headers[0].encoding["format"]]
        reader = file_format.create_reader()
        outputs = np.stack(
            [
                _compute_outputs(
                    model, reader.apply_encoding(packed, header.encoding), header.code is not None
                )
                for model, header in zip(self.models, headers, strict=True)
            ]
        )
        counts = np.diff(packed.ptr) if file_format.has_list_outputs else np.ones(len(rows), int)

        # The seeds' training subsets differ, so only some of them may lack an input.
        unseen = [reader.find_unseen_inputs(packed, header.encoding) for header in headers]
        texts = defaultdict(list, {row: [text] for row, text in chunk.warnings.items()})
        for (index, text), count in Counter(i for each in unseen for i in each.items()).items():
            scope = f" ({count} of {len(headers)} seeds)" if count < len(headers) else ""
            texts[rows[index]].append(text + scope)
        if self.domain:
            similarities, support, domain_warnings = self.domain.evaluate_molecules(packed)
            for index, count in Counter(index for each in unseen for index in each).items():
                support[index] *= 1 - count / len(headers)
            for index, text in domain_warnings.items():
                texts[rows[index]].append(text)
        warnings = {row: "; ".join(row_texts) for row, row_texts in texts.items()}
        return _ChunkResult(outputs, rows, counts, similarities, support, reasons, warnings)

    def predict_chunks(
        self, chunk_loaders: Sequence[ChunkLoader], max_workers: int
    ) -> Iterator[_ChunkResult]:
        """Yield the results in order. Workers are started only if there are enough chunks."""
        worker_count = min(max_workers, len(chunk_loaders) // MIN_CHUNKS_PER_WORKER)
        if worker_count < 2:
            yield from map(self.predict_chunk, chunk_loaders)
            return
        # The headers hold the training fingerprints, which are too large to send with each chunk.
        paths = [checkpoint.path.absolute() for checkpoint in self.checkpoints]
        with WorkerPool(worker_count) as pool:
            target = f"{__name__}:{_predict_in_worker.__name__}"
            futures = [
                pool.submit(target, paths, self.model_file, self.is_out_of_fold, load_chunk)
                for load_chunk in chunk_loaders
            ]
            yield from (future.result() for future in futures)

    def estimate_targets(self, outputs: Array, support: Array, coverage: float) -> Estimates:
        """Reduce [models, rows, outputs] `outputs`, with calibration if it is available."""
        if not self.calibrations:
            stderr.print(
                "This model has no calibration data, so it gives no intervals, calibrated "
                f"probabilities or similarities. {RETRAIN_HINT}"
            )
        if not self.calibrations or self.calibrations[0].outputs is None:
            return average_outputs(outputs)
        info = self.checkpoints[0].header.info
        estimates = calibrate_outputs(outputs, support, info, self.calibrations, coverage)
        if estimates.lower is not None and len(support) and np.isnan(estimates.lower).all(0).any():
            stderr.print(
                f"Warning: a target has too few test labels for intervals with coverage "
                f"{coverage:g}. Train more --seeds, or lower --coverage."
            )
        return estimates


_worker_ensemble: _Ensemble | None = None


def _predict_in_worker(
    paths: list[Path], model_file: ModelFile | None, is_out_of_fold: bool, load_chunk: ChunkLoader
) -> _ChunkResult:
    """A worker serves only one call of `predict_file`, so it loads the models once."""
    global _worker_ensemble
    if _worker_ensemble is None:
        _worker_ensemble = _Ensemble(list(map(Checkpoint.open, paths)), model_file, is_out_of_fold)
    return _worker_ensemble.predict_chunk(load_chunk)


def predict_file(
    checkpoints: Sequence[Checkpoint],
    options: FileOptions,
    model_file: ModelFile | None = None,
    max_workers: int = 1,
    coverage: float = 0.9,
    is_out_of_fold: bool = False,
) -> pd.DataFrame:
    """Predict for each row of the file in `options`.

    Args:
        checkpoints: seeds of one model. With several, the result has their mean and their
            standard deviation.
        model_file: the current location of a user's model class, if it has moved.
        coverage: the nominal probability that an interval contains the label.
        is_out_of_fold: the file is the training file. Each row gets the uncalibrated mean of the
            seeds that have it in their test subset.

    Returns:
        The file's columns, the predictions, a `warning` if a row's prediction is unreliable, and
        the `reason` why a row has none.
    """
    header = checkpoints[0].header
    if (file_format := FORMATS.get(header.encoding.get("format", ""))) is None:
        raise InputError(
            "This model's data set has no file format for prediction. `predict` supports models of "
            "molecules, TU graphs, RNAs, and node and edge tables."
        )
    if not 0 < coverage < 1:
        raise InputError(f"--coverage must be between 0 and 1, such as 0.9, but is {coverage:g}.")
    ensemble = _Ensemble(checkpoints, model_file, is_out_of_fold)
    extras = (*checkpoints[0].resolve_spec(model_file).required_extras, "fingerprints")
    inputs = file_format.create_reader().read_prediction_input(options, header.encoding, extras)
    for message in inputs.messages:
        stderr.print(message)
    if is_out_of_fold:
        if not ensemble.calibrations:
            raise InputError(f"This model does not list its test rows. {RETRAIN_HINT}")
        is_test_row = build_test_mask(ensemble.calibrations, inputs.columns, options.path)
    pending = ensemble.predict_chunks(inputs.chunk_loaders, max_workers)
    results = list(track_progress(pending, "Predicting", len(inputs.chunk_loaders)))

    row_count = len(inputs.columns[0][1])
    reasons, warnings = np.full((2, row_count), "", object)
    for result in results:
        reasons[list(result.reasons)] = list(result.reasons.values())
        warnings[list(result.warnings)] = list(result.warnings.values())
    rows = np.array([row for result in results for row in result.rows], int)
    output_counts = np.concatenate([result.output_counts for result in results])
    outputs = np.concatenate([result.outputs for result in results], 1)
    output_rows = np.repeat(rows, output_counts)
    reasons[output_rows[~np.isfinite(outputs).all((0, 2))]] = "the model's output is not finite"
    outputs = np.nan_to_num(outputs, posinf=0, neginf=0)

    if is_out_of_fold:
        reasons[~is_test_row.any(0) & (reasons == "")] = "in no seed's test subset"
        weights = is_test_row[:, output_rows, None]
        estimates = Estimates((weights * outputs).sum(0) / weights.sum(0).clip(1))
    else:
        support = np.concatenate([result.support for result in results])
        estimates = ensemble.estimate_targets(outputs, support, coverage)
    columns = dict(build_prediction_columns(estimates, header.info, header.encoding))
    if ensemble.domain:
        similarities = np.concatenate([result.similarities for result in results])
        columns["nearest_similarity"] = similarities.astype(float).round(4)

    new_columns: dict[str, Array] = {}
    boundaries = np.cumsum(output_counts)[:-1]
    for name, values in columns.items():
        new_columns[name] = np.full(row_count, None, object)
        cells = np.split(values, boundaries) if file_format.has_list_outputs else values
        for row, cell in zip(rows.tolist(), cells, strict=False):
            is_missing = reasons[row] or (isinstance(cell, float) and np.isnan(cell))
            new_columns[name][row] = None if is_missing else cell.tolist()
    if is_out_of_fold:
        new_columns["test_seeds"] = list_test_seeds(ensemble.calibrations, is_test_row)
    return join_columns(inputs.columns, new_columns | {"warning": warnings, "reason": reasons})


@torch.inference_mode()
def _compute_outputs(model: GraphModel, packed: PackedGraphs, may_mix_graphs: bool) -> Array:
    """Return [rows, outputs] probabilities, or values in the units of the targets.

    Args:
        may_mix_graphs: whether a graph's output may depend on the other graphs of its batch, as in
            a user's model that normalizes over the batch. Each graph is then predicted alone.
    """
    graphs = to_graph_batch(packed, (*Molecules.model_inputs, "descriptors"))
    if may_mix_graphs:
        raw_outputs = [_predict_alone(model, graphs, index) for index in graphs.ids.split(1)]
    else:
        raw_outputs = list(map(model, _split_into_batches(graphs)))
    return convert_outputs(model.decode_outputs(torch.cat(raw_outputs)).numpy(), model.info.task)


def _predict_alone(model: GraphModel, graphs: GraphBatch, index: torch.Tensor) -> torch.Tensor:
    """Return the output for the graph at [1] `index`, which no other graph can affect."""
    try:
        return model(graphs.index_select(index))
    except Exception:
        # Normalization layers reject a single row, and after `squeeze` drops a batch dimension of
        # 1, any operation can fail. An error with another cause is raised again by the retry.
        return model(graphs.index_select(index.repeat(2))).chunk(2)[0]


def _split_into_batches(graphs: GraphBatch) -> Iterator[GraphBatch]:
    """Group consecutive graphs into batches of about `NODES_PER_BATCH` nodes."""
    if graphs.num_graphs == 1:
        return iter([graphs])
    batch_sizes = (graphs.ptr[:-1] // NODES_PER_BATCH).unique(return_counts=True)[1]
    return map(graphs.index_select, graphs.ids.split(batch_sizes.tolist()))
