"""Node-link diagrams. `bench.core.matrix` names each public function in `Study.figures`."""

from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from bench.analysis.results import StudyResults
from bench.measurements.rna_layout import compute_rna_layout
from bench.report.figures.style import COLORS, MARKERS, create_figure


def draw_karate_club(results: StudyResults) -> Figure:
    """Draw the graph beside its node embeddings, both colored by community."""
    ((_, club),) = results.list_measurements()
    communities, embedding = np.array(club["community"]), np.array(club["embedding"])
    community_count = communities.max() + 1
    figure = create_figure(7, 3.3)
    graph_axes, embedding_axes = figure.subplots(1, 2)
    positions = _compute_layout(nx.Graph(club["edges"]))
    _draw_edges(graph_axes, positions, club["edges"])
    for k, color, marker in zip(range(community_count), COLORS, MARKERS, strict=False):
        style = {"color": color, "marker": marker, "edgecolors": "white", "linewidths": 0.5}
        graph_axes.scatter(*positions[communities == k].T, s=60, label=f"Community {k}", **style)
        embedding_axes.scatter(*embedding[communities == k].T, s=40, **style)
    graph_axes.set_title("The club")
    embedding_axes.set(title="Untrained GCN", xlabel="First output", ylabel="Second output")
    figure.legend(loc="outside lower center", ncols=community_count)
    return figure


def draw_hidden_graphs(results: StudyResults) -> Figure | None:
    """Draw each motif above the first seed's nearest hidden graphs, trained and untrained."""
    motifs = [
        (measurement.column.label, value)
        for measurement, value in results.list_measurements("hidden-graphs")
        if value and measurement.column
    ]
    if not motifs:
        return None
    figure = create_figure(1.5 * len(motifs) + 1.1, 6.4)
    grid = figure.subplots(4, len(motifs), squeeze=False, gridspec_kw={"hspace": 0.12})
    hidden_rows = [("trained", 0, COLORS[1]), ("trained", 1, COLORS[1]), ("untrained", 0, "gray")]
    for (label, value), panels in zip(motifs, grid.T, strict=True):
        _draw_weighted_graph(panels[0], value["motif"], label, COLORS[0])
        for axes, (stage, rank, color) in zip(panels[1:], hidden_rows, strict=True):
            title = f"distance {value[stage]['drawn_distances'][rank]:.2f}"
            _draw_weighted_graph(axes, value[stage]["drawn"][rank], title, color)
    row_labels = ("Motif", "Learned,\nnearest", "Learned,\nsecond nearest", "Untrained,\nnearest")
    for axes, label in zip(grid[:, 0], row_labels, strict=True):
        axes.text(-0.1, 0.5, label, transform=axes.transAxes, ha="right", va="center")
    return figure


def draw_rna(results: StudyResults) -> Figure | None:
    """Draw one RNA's secondary structure twice, colored by measured and by predicted values."""
    if not (rnas := [value for _, value in results.list_measurements("submission") if value]):
        return None
    rna = rnas[-1]
    positions, edges = compute_rna_layout(rna["structure"])
    # Only a prefix of the sequence is measured.
    measured, measured_count = np.array(rna["measured"]), len(rna["measured"])
    values_by_title = {
        "Measured": measured,
        "Predicted": np.array(rna["predicted"][:measured_count]),
    }
    vmax = np.percentile(measured, 97)
    figure = create_figure(8.5, 5)
    panels = figure.subplots(1, 2)
    for axes, (title, values) in zip(panels, values_by_title.items(), strict=True):
        _draw_edges(axes, positions, edges)
        axes.scatter(
            *positions[measured_count:].T, s=42, color="white", edgecolors="0.7", linewidths=0.5
        )
        mappable = axes.scatter(
            *positions[:measured_count].T, s=42, c=values, cmap="viridis", vmin=0, vmax=vmax
        )
        for index, (base, (x, y)) in enumerate(zip(rna["sequence"], positions, strict=True)):
            color = "white" if index < measured_count and values[index] < 0.6 * vmax else "black"
            axes.text(x, y, base, fontsize=4.5, color=color, ha="center", va="center_baseline")
        five_prime_position = 2.3 * positions[0] - 1.3 * positions[1]
        axes.annotate("5′", five_prime_position, annotation_clip=False, ha="center", va="center")
        axes.set_title(title)
    label = f"{rna['target']} of {rna['id']} (white: not measured)"
    figure.colorbar(mappable, ax=panels, label=label, location="bottom", shrink=0.5, extend="both")
    return figure


def _compute_layout(graph: nx.Graph) -> NDArray[np.float64]:
    """Return Kamada-Kawai positions [nodes, 2], where an edge of weight w has length 2 − w.

    The distance between disconnected nodes is the largest distance between connected ones.
    """
    lengths = dict(nx.shortest_path_length(graph, weight=lambda i, j, e: 2 - e.get("weight", 1)))
    max_length = max(max(row.values()) for row in lengths.values()) or 1
    distances = {i: {j: lengths[i].get(j, max_length) for j in graph} for i in graph}
    initial_positions = nx.spring_layout(graph, iterations=200, seed=0)
    positions = nx.kamada_kawai_layout(graph, distances, initial_positions)
    return np.array([positions[node] for node in sorted(graph)])


def _draw_edges(axes: Axes, positions: NDArray[np.float64], edges: ArrayLike, **style: Any) -> None:
    segments: Any = positions[np.array(edges, int).reshape(-1, 2)]
    style = {"color": "0.65", "linewidths": 0.7, "zorder": 0, **style}
    axes.add_collection(LineCollection(segments, **style))
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _draw_weighted_graph(axes: Axes, adjacency: list[list[float]], title: str, color: str) -> None:
    """Each edge's line width is proportional to its weight, relative to the largest."""
    weights = np.array(adjacency) / max(np.max(adjacency), 1e-12)
    graph = nx.from_numpy_array(weights)
    positions, edges = _compute_layout(graph), list(graph.edges)
    _draw_edges(axes, positions, edges, color="0.3", linewidths=[1.8 * weights[e] for e in edges])
    axes.scatter(positions[:, 0], positions[:, 1], s=28, color=color, clip_on=False)
    axes.margins(0.2)
    axes.set_title(title, fontsize=9)
