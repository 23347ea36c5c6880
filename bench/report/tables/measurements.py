"""Tables of measurements. `bench.core.matrix` names each builder in `Study.tables`."""

from statistics import fmean, stdev
from typing import Any

from bench.analysis.results import StudyResults
from bench.report.formats import Table


def build_size_table(results: StudyResults) -> Table:
    count_names = ("graphs", "nodes", "edges", "features", "channels", "outputs")
    rows, data, detail_notes = [], [], []
    for measurement, sizes in results.list_measurements("sizes"):
        column = measurement.column
        assert column is not None
        if sizes is None:
            rows.append([column.label, "missing", *[""] * (len(count_names) + 1)])
            continue
        counts = (f"{sizes[name]:,}" for name in count_names)
        subset_sizes = (f"{sizes['parts'][subset]:,}" for subset in ("train", "val", "test"))
        rows.append([column.label, sizes["task"], *counts, " / ".join(subset_sizes)])
        if note := "; ".join(f"{text} ({count:,})" for text, count in sizes["notes"].items()):
            detail_notes.append(f"{column.label}: {note}.")
        data.append(
            {
                "dataset": column.dataset.name,
                "split": column.split,
                **{name: sizes[name] for name in ("task", *count_names)},
                **sizes["parts"],
                "notes": note,
            }
        )
    header = ["Data set", "Task", *map(str.capitalize, count_names), "Train / validation / test"]
    caption = "Edges are undirected pairs, and the subsets are those of seed 0."
    title = results.study.title
    return Table("datasets", title, header, rows, data, caption=caption, detail_notes=detail_notes)


def build_cost_table(results: StudyResults) -> Table:
    """List each point's cost, and its growth relative to the first point of its sweep."""
    ((_, points),) = results.list_measurements()
    rows = []
    first_points: dict[tuple[str, str], dict[str, Any]] = {}
    for point in sorted(points, key=lambda point: point["model"]):
        first_point = first_points.setdefault((point["model"], point["varied"]), point)
        ratios = [point[name] / first_point[name] for name in ("milliseconds", "multiplications")]
        rows.append(
            [
                point["model"],
                f"{point['varied']} {point['value']:,}",
                f"{point['milliseconds']:.1f}",
                f"{point['megabytes']:.1f}",
                *(f"{ratio:.2f}×" for ratio in ratios),
            ]
        )
    header = ["Model", "Size", "Time\nms", "Memory\nMB", "Time's growth", "Predicted growth"]
    caption = "A forward and backward pass of three layers on one CPU thread."
    detail_notes = [
        "The graph is random, with 4,000 nodes and, unless varied, 32,000 edges, width 64 and 2 "
        "channels. Memory is the peak of the step's own tensors. The prediction counts "
        "multiplications: for each layer, nodes × inputs × outputs, and edges × outputs. GCN and "
        "GAT ignore the channels."
    ]
    title = results.study.title
    return Table("cost", title, header, rows, points, caption=caption, detail_notes=detail_notes)


def build_karate_table(results: StudyResults) -> Table:
    ((_, club),) = results.list_measurements()
    rows, data = [], []
    members = zip(club["community"], club["embedding"], strict=True)
    for member, (community, (x, y)) in enumerate(members):
        rows.append([str(member), str(community), f"{x:.3f}", f"{y:.3f}"])
        data.append({"member": member, "community": community, "x": x, "y": y})
    return Table("karate", results.study.title, ["Member", "Community", "x", "y"], rows, data)


def build_motif_distance_table(results: StudyResults) -> Table:
    statistics = [
        (reduction, stage)
        for reduction in ("nearest", "mean")
        for stage in ("untrained", "trained")
    ]
    rows, data = [], []
    for measurement, value in results.list_measurements("hidden-graphs"):
        column = measurement.column
        assert column is not None
        if value is None:
            rows.append([column.label, *["missing"] * len(statistics)])
            continue
        samples = [value[stage][reduction] for reduction, stage in statistics]
        texts = (f"{fmean(sample):.3f} ± {stdev(sample):.3f} ({len(sample)})" for sample in samples)
        rows.append([column.label, *texts])
        data += [
            {
                "dataset": column.dataset.name,
                "seed": seed,
                "stage": stage,
                "over": reduction,
                "distance": distance,
            }
            for (reduction, stage), sample in zip(statistics, samples, strict=True)
            for seed, distance in enumerate(sample)
        ]
    labels = (f"{reduction.capitalize()}, {stage}\ndistance ↓" for reduction, stage in statistics)
    detail_notes = [
        "The distance is between sorted adjacency spectra of unit length, for the nearest of a "
        "model's hidden graphs and as their mean. Untrained is the same model before training."
    ]
    title = "Distance from RWNN's hidden graphs to the motif"
    header, caption = ["Data set", *labels], "Mean ± standard deviation (number of seeds)."
    return Table(
        "motifs-likeness", title, header, rows, data, caption=caption, detail_notes=detail_notes
    )
