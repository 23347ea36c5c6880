"""OpenVaccine results that combine all folds."""

import re
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import pdist

from bench.core import training
from bench.core.run import Run
from bench.measurements.context import MeasurementContext
from bench.measurements.rna_layout import compute_rna_layout
from bench.measurements.rna_selection import select_submission_runs
from bench.store.generated import write_generated
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.metrics import compute_score
from datamodules.openvaccine import ALPHABETS, SCORED_TARGETS, OpenVaccine
from datamodules.task import MCRMSE

FIGURE_TARGET = "deg_Mg_pH10"


def score_pooled_folds(context: MeasurementContext) -> dict[str, float]:
    """Score the concatenated out-of-fold predictions, and the folds' mean on the private subset."""

    def load_folds(subset: str) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        pairs = [context.load_predictions(run, subset) for run in context.runs]
        return [predictions for predictions, _ in pairs], [targets for _, targets in pairs]

    test_predictions, test_targets = load_folds("test")
    private_predictions, private_targets = load_folds("private")
    pooled = {
        "test": (torch.cat(test_predictions), torch.cat(test_targets)),
        "private": (torch.stack(private_predictions).mean(0), private_targets[0]),
    }
    return {
        subset: compute_score(MCRMSE, *pair, SCORED_TARGETS).value
        for subset, pair in pooled.items()
    }


def write_submission(context: MeasurementContext) -> dict[str, Any]:
    """Write the folds' mean prediction in Kaggle's format, for the best row on validation.

    Returns:
        A private RNA for the figure, with the predictions of this measurement's own row.
    """
    data = cast(OpenVaccine, context.load_data())
    packed, target_names = data.packed, list(data.dataset.options["targets"])

    def predict_mean(runs: list[Run], indices: Array) -> Array:
        data.subsets["kaggle"] = indices
        data.load_extras(runs[0].model.required_extras)
        models = map(context.load_model, runs[:1] if context.quick else runs)
        folds = [training.predict_subset(model, data, "kaggle")[0] for model in models]
        return torch.stack(folds).mean(0).numpy()

    # Kaggle's test RNAs follow the training RNAs, each of which has an entry in `clean`.
    kaggle_indices = np.arange(len(packed.extras["clean"]), len(packed.ptr) - 1)
    lengths, ids = np.diff(packed.ptr), packed.extras["id"]
    row_ids = [f"{ids[k]}_{position}" for k in kaggle_indices for position in range(lengths[k])]
    written_id = None
    # A better row may finish during prediction, so the selection is repeated after writing.
    while (best_runs := select_submission_runs(context))[0].id != written_id:
        submission = pd.DataFrame(predict_mean(best_runs, kaggle_indices), row_ids, target_names)
        write_generated(
            context.directory,
            context.directory.get_submission_path(context.quick),
            submission.to_csv(index_label="id_seqpos", float_format="%.5f"),
        )
        written_id = best_runs[0].id

    index = max(data.subsets["private"], key=lambda k: _score_structure(_decode_rna(packed, k)[1]))
    sequence, structure, _ = _decode_rna(packed, index)
    column = target_names.index(FIGURE_TARGET)
    measured = packed.y[packed.ptr[index] : packed.ptr[index + 1], column]
    return {
        "id": str(ids[index]),
        "target": FIGURE_TARGET,
        "sequence": sequence,
        "structure": structure,
        "measured": measured[~np.isnan(measured)].tolist(),
        "predicted": predict_mean(context.runs, np.array([index]))[:, column].tolist(),
    }


def _decode_rna(packed: PackedGraphs, index: int) -> list[str]:
    """Return the sequence, structure and loop types of graph `index`, from its one-hot features."""
    one_hot = packed.node_table[packed.node_type[packed.ptr[index] : packed.ptr[index + 1]]]
    symbols = np.array(list("".join(ALPHABETS.values())))
    return list(map("".join, symbols[one_hot.nonzero()[1]].reshape(-1, len(ALPHABETS)).T))


def _score_structure(structure: str) -> int:
    """Rate `structure` for the figure: its hairpin count, or 0 if bases overlap in its layout."""
    positions, _ = compute_rna_layout(structure)
    return len(re.findall(r"\(\.+\)", structure)) if pdist(positions).min() > 0.95 else 0
