"""The data from which `predict` estimates a saved model's uncertainty.

It is stored in the checkpoint, so prediction needs neither the training data nor the results
directory. It comes from the test subset, which affects neither the weights nor the best epoch.
"""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bench.core.similarity import compute_nearest_similarity
from datamodules.common.hashing import hash_json
from datamodules.graph.packed import Array
from datamodules.graph.source_rows import get_source_rows

if TYPE_CHECKING:
    from bench.core.training import TrainingResult

ENCODING_KEY = "calibration"
MAX_CALIBRATION_ROWS = 2_000
MAX_FINGERPRINTS = 500_000
"""This many fit in a safetensors header, whose limit is 100 MB, even without compression."""


@dataclass(frozen=True)
class CalibrationData:
    """One run's test rows, and for molecules a summary of its training subset."""

    seed: Array
    test_rows: Array
    """The row index in the training file of each test example."""
    names_hash: Array
    """`hash_names` of the test examples' SMILES or ids, or "" if they have none."""
    outputs: Array | None = None
    """[sample, outputs] logits or values, on a random sample of the test examples.

    None for sequences, whose positions are not exchangeable.
    """
    y: Array | None = None
    """The labels of the sample."""
    similarities: Array | None = None
    """[sample] the similarity to the nearest of `fingerprints`."""
    fingerprints: Array | None = None
    """[molecules, 128] the distinct fingerprints of the training subset."""
    max_atom_count: Array | None = None
    """The size of the largest training molecule."""

    @classmethod
    def from_result(cls, result: "TrainingResult") -> Self:
        data, packed = result.data, result.data.packed
        train, test = data.subsets["train"], data.subsets["test"]
        rows, names = get_source_rows(packed, data.dataset.is_single_graph)
        names_hash = hash_names(names[index] for index in test) if names else ""
        arrays = dict(
            seed=np.array(data.seed), test_rows=rows[test], names_hash=np.array(names_hash)
        )
        rng = np.random.default_rng(data.seed)
        sample = np.sort(rng.permutation(len(test))[:MAX_CALIBRATION_ROWS])
        if data.info.level == "graph" or data.dataset.is_single_graph:
            outputs, y = result.predictions["test"]
            arrays |= dict(outputs=outputs.numpy()[sample], y=y.numpy()[sample])
        if (fingerprints := packed.extras.get("fingerprints")) is not None:
            references = np.unique(fingerprints[rng.permutation(train)[:MAX_FINGERPRINTS]], axis=0)
            arrays |= dict(
                similarities=compute_nearest_similarity(fingerprints[test[sample]], references),
                fingerprints=references,
                max_atom_count=np.diff(packed.ptr)[train].max(),
            )
        return cls(**arrays)

    @classmethod
    def from_encoding(cls, encoding: dict[str, Any]) -> Self | None:
        """Return None for a checkpoint of 0.1.0."""
        if ENCODING_KEY not in encoding:
            return None
        with np.load(io.BytesIO(base64.b64decode(encoding[ENCODING_KEY]))) as arrays:
            return cls(**arrays)

    def to_encoding(self) -> dict[str, str]:
        """Return the entry for a checkpoint's `encoding`, which is JSON."""
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        return {ENCODING_KEY: base64.b64encode(buffer.getvalue()).decode()}


def build_encoding(result: "TrainingResult") -> dict[str, Any]:
    """Return the checkpoint's `encoding`, with calibration data if `predict` supports the data."""
    encoding = result.data.get_encoding()
    return encoding and encoding | CalibrationData.from_result(result).to_encoding()


def hash_names(names: Iterable[object]) -> str:
    return hash_json([str(name).strip() for name in names])
