"""Reading a probe's outputs from a results directory, as JSON values."""

import hashlib
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from bench.store.checkpoints import METADATA_KEY
from bench.store.directory import ResultsDirectory
from datamodules.common.hashing import hash_file

Outputs = dict[str, Any]
RECORD_FIELDS = (
    *("key", "settings", "metric", "scores", "tasks_scored"),
    *("epochs", "best_epoch", "parameters", "curve"),
)
TIMING_FIELD = "milliseconds"


class ProbeError(Exception):
    """A probe failed or wrote no result."""


def read_run_outputs(directory: ResultsDirectory, run_id: str, is_float64: bool) -> Outputs:
    """Return a run's record, predictions and checkpoint.

    Arrays are hashed. In float64, which is compared with a tolerance, the predictions are kept
    and the weights are omitted: Adam amplifies rounding in weights that have no effect.
    """
    if (record := directory.read_record(run_id)) is None:
        raise ProbeError("no record was written")
    if record.status != "ok":
        raise ProbeError(record.error)
    outputs = record.model_dump(include=set(RECORD_FIELDS))
    outputs |= {name: record.provenance[name] for name in ("data", "split")}
    with np.load(directory.get_predictions_path(run_id)) as file:
        outputs["predictions"] = {
            name: array.tolist() if is_float64 else _hash_array(array)
            for name, array in file.items()
            if name != "key"
        }
    try:
        with safe_open(directory.get_weights_path(run_id), "numpy") as checkpoint:
            header = json.loads(checkpoint.metadata()[METADATA_KEY])
            weights = {name: checkpoint.get_tensor(name) for name in checkpoint.keys()}  # noqa: SIM118
    except SafetensorError:
        raise ProbeError("no checkpoint was written") from None
    outputs |= {name: header[name] for name in ("info", "encoding")}
    outputs["weight_shapes"] = {name: list(array.shape) for name, array in weights.items()}
    if not is_float64:
        outputs["weights"] = {name: _hash_array(array) for name, array in weights.items()}
    return outputs


def read_measurement_outputs(directory: ResultsDirectory, measurement_id: str) -> Outputs:
    """Return a measurement's key and its value without timings."""
    if (record := directory.read_measurement(measurement_id)) is None:
        raise ProbeError("no measurement was written")
    outputs = {"key": record.key, "value": _remove_timings(record.value)}
    if measurement_id.startswith("submission_"):
        outputs["submission"] = hash_file(directory.get_submission_path(quick=True))
    return outputs


def _hash_array(array: NDArray[Any]) -> str:
    return f"{array.dtype}{array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def _remove_timings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_timings(item) for key, item in value.items() if key != TIMING_FIELD}
    return list(map(_remove_timings, value)) if isinstance(value, list) else value
