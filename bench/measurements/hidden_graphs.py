"""The distance from RWNN's hidden graphs to the motif, before and after training."""

from typing import Any

import networkx as nx
import numpy as np

from bench.measurements.context import MeasurementContext
from datamodules.graph.packed import Array
from datamodules.motifs import build_motif
from models.rwnn import RWNN

FIGURE_GRAPH_COUNT = 2
"""How many of the first seed's hidden graphs are stored for the figure, nearest first."""


def compute_spectral_distance(graphs: Array, reference: Array) -> Array:
    """Return the Euclidean distance between sorted, normalized adjacency spectra.

    `graphs` is [..., n, n], `reference` is [n, n], and the result is [...]. It is invariant to node
    order, and to the scale of the weights, which batch norm leaves undetermined.
    """

    def compute_spectrum(adjacency: Array) -> Array:
        eigenvalues = np.linalg.eigvalsh(adjacency)
        return eigenvalues / np.linalg.norm(eigenvalues, axis=-1, keepdims=True).clip(1e-12)

    return np.linalg.norm(compute_spectrum(graphs) - compute_spectrum(reference), axis=-1)


def measure_motif_distances(context: MeasurementContext) -> dict[str, Any]:
    """Return, per stage and seed, the minimum and mean distance over a model's hidden graphs."""
    motif = nx.to_numpy_array(build_motif(context.runs[0].dataset.options["motif"]))
    result: dict[str, Any] = {"motif": motif.tolist()}
    for stage in ("untrained", "trained"):
        models = [context.load_model(run, trained=stage == "trained") for run in context.runs]
        graphs = np.array(
            [m.get_hidden_adjacency().tolist() for m in models if isinstance(m, RWNN)]
        )
        distances = compute_spectral_distance(graphs, motif)
        nearest_indices = distances[0].argsort()[:FIGURE_GRAPH_COUNT]
        result[stage] = {
            "nearest": distances.min(1).tolist(),
            "mean": distances.mean(1).tolist(),
            "drawn": graphs[0, nearest_indices].round(3).tolist(),
            "drawn_distances": distances[0, nearest_indices].tolist(),
        }
    return result
