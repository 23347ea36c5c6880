"""Formatting the results of the speed benchmarks as tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import Any

from bench.core.study import Study
from bench.report.formats import Table
from bench.speed.cases import MEAN_EXAMPLE_TARGET, MEAN_TUNED_TARGET, Case
from bench.speed.results import CaseResult, GrowthResult, PreparationTiming, RunEstimate
from datamodules.catalog import DATASETS
from models.catalog import MODELS


def build_models_table(results: Sequence[CaseResult], device: str) -> Table:
    """Tabulate each case's speed-ups over its baselines, and their geometric means."""
    data = list(map(_build_case_record, results))
    rows = [_format_case(result.case, record) for result, record in zip(results, data, strict=True)]
    if tuned_records := [record for record in data if record["over_tuned"]]:
        means = [
            _format_speedup(geometric_mean(record[column] for record in tuned_records), target)
            for column, target in (
                ("over_example", MEAN_EXAMPLE_TARGET),
                ("over_tuned", MEAN_TUNED_TARGET),
            )
        ]
        rows.append(["Geometric mean, PyG's models", "", *means, "", ""])
    header = [
        "Work",
        "Epoch\nms",
        "Against the example\n(target)",
        "Against the tuned\n(target)",
        "Above the\nfloor",
        "Peak MB\nours / example",
    ]
    name, clock = ("speed", "CPU") if device == "cpu" else ("speed-gpu", "wall")
    max_difference = max(result.timing.output_difference for result in results)
    note = (
        f"{results[0].timing.device_name}: median {clock} time of an epoch with validation, on one "
        "thread, in float32. c: the tuned baseline was fastest under torch.compile. A model "
        "without a tuned baseline is not in PyG, and its example is a direct implementation. The "
        "floor is the time of the model's dense matrix products at the device's peak throughput. "
        f"Outputs differ by at most {max_difference:.0e}."
    )
    return Table(name, "Speed beside PyTorch Geometric", header, rows, data, [note])


def build_growth_table(results: Sequence[GrowthResult], factor: int) -> Table:
    """Tabulate how time and memory change on `factor` times as much data."""
    rows = [
        [
            MODELS[result.model].label,
            "generated graph" if result.dataset == "cora" else DATASETS[result.dataset].label,
            _format_growth(1e3 * result.original.seconds, 1e3 * result.grown.seconds),
            _format_growth(result.original.megabytes, result.grown.megabytes),
        ]
        for result in results
    ]
    data = [
        {
            "model": result.model,
            "dataset": result.dataset,
            "ms": 1e3 * result.original.seconds,
            "grown_ms": 1e3 * result.grown.seconds,
            "mb": result.original.megabytes,
            "grown_mb": result.grown.megabytes,
        }
        for result in results
    ]
    note = (
        f"The graph has Cora's sizes, then {factor} times its nodes and edges. "
        "Memory is the increase over an idle worker."
    )
    header = ["Model", "Data", "Epoch\nms", "Peak memory\nMB"]
    return Table("speed-growth", f"Growth on {factor} times the data", header, rows, data, [note])


def build_preparation_table(timing: PreparationTiming, dataset_label: str) -> Table:
    seconds_by_method = {
        "Ours, from the CSV file": timing.uncached_seconds,
        "Ours, from the cache": timing.cached_seconds,
        "DeepChem": timing.deepchem_seconds,
    }
    rows = [
        [method, f"{seconds:.2f}", f"{timing.deepchem_seconds / seconds:.1f}×"]
        for method, seconds in seconds_by_method.items()
    ]
    data = [{"way": method, "seconds": seconds} for method, seconds in seconds_by_method.items()]
    header = ["Way", "CPU seconds", "Speed-up"]
    return Table("speed-preparation", f"Preparing {dataset_label}", header, rows, data)


def build_matrix_table(estimates: Sequence[RunEstimate], studies: Iterable[Study]) -> Table:
    """Tabulate the core-hours of all distinct runs of `studies`, by model.

    `bench/execution/estimates.csv` is a copy of this table's CSV file.
    """
    seconds_by_config = {estimate.run.config_id: estimate.seconds for estimate in estimates}
    runs = {run.id: run for study in studies for run in study.list_runs()}
    hours_by_model: dict[str, list[float]] = defaultdict(list)
    for run in runs.values():
        label = "EGNN(A)" if run.changed_settings.get("form") == "A" else run.model.label
        hours_by_model[label].append(seconds_by_config[run.config_id] / 3600)
    groups = sorted(hours_by_model.items(), key=lambda group: -sum(group[1]))
    groups.append(("All", [hours for _, run_hours in groups for hours in run_hours]))
    rows = [[label, f"{len(run_hours):,}", f"{sum(run_hours):.2f}"] for label, run_hours in groups]
    data = [
        {
            "dataset": estimate.run.dataset.name,
            "split": estimate.run.split,
            "model": estimate.run.model.name,
            "variant": estimate.run.variant,
            "epochs": estimate.run.settings.epochs,
            "seconds": round(estimate.seconds, 2),
        }
        for estimate in estimates
    ]
    title = "The full matrix, with every run at its epoch limit"
    notes = ["An upper estimate: most runs stop early."]
    return Table("speed-matrix", title, ["Model", "Runs", "Core-hours"], rows, data, notes)


def _build_case_record(result: CaseResult) -> dict[str, Any]:
    """Return the CSV row of `result`."""
    timing = result.timing
    speedups = {
        form: seconds / timing.suite_seconds for form, seconds in timing.baseline_seconds.items()
    }
    tuned_forms = [form for form in speedups if form != "example"]
    fastest_tuned_form = min(tuned_forms, key=speedups.__getitem__, default=None)
    return {
        "model": result.case.model,
        "dataset": result.case.dataset,
        "hardware": timing.device_name,
        "ours_ms": 1e3 * timing.suite_seconds,
        **{f"{form}_ms": 1e3 * seconds for form, seconds in timing.baseline_seconds.items()},
        "over_example": speedups["example"],
        "over_tuned": speedups[fastest_tuned_form] if fastest_tuned_form else None,
        "best_tuned": fastest_tuned_form,
        "over_floor": timing.suite_seconds / timing.matmul_seconds,
        "difference": timing.output_difference,
        "ours_mb": result.suite_megabytes,
        "example_mb": result.example_megabytes,
    }


def _format_case(case: Case, record: dict[str, Any]) -> list[str]:
    compiled_marker = " c" if record["best_tuned"] == "compiled" else ""
    return [
        f"{MODELS[case.model].label}, {DATASETS[case.dataset].label}",
        f"{record['ours_ms']:.1f}",
        _format_speedup(record["over_example"], case.example_target),
        _format_speedup(record["over_tuned"], case.tuned_target) + compiled_marker,
        f"{record['over_floor']:.1f}×",
        f"{record['ours_mb']:.0f} / {record['example_mb']:.0f}",
    ]


def _format_speedup(speedup: float | None, target: float | None) -> str:
    if speedup is None or target is None:
        return ""
    suffix = ", missed" if speedup < target else ""
    return f"{speedup:.1f}× ({target:g}{suffix})"


def _format_growth(original: float, grown: float) -> str:
    return f"{original:.0f} to {grown:.0f} ({grown / original:.1f}×)"
