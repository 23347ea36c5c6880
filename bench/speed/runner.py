"""Executing the speed benchmarks in worker processes, one at a time."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from bench.core.console import stderr
from bench.core.study import Study
from bench.execution.estimates import apply_cost
from bench.execution.pool import WorkerPool, call_in_worker
from bench.speed.cases import SEED, Case
from bench.speed.results import CaseResult, GrowthResult, PreparationTiming, RunEstimate
from datamodules.catalog import DatasetSpec


def benchmark_case(
    case: Case, round_count: int, try_compiled: bool, device: str, data_dir: Path | None
) -> CaseResult:
    """Time `case` against its baselines. Each peak memory is measured in a new worker."""
    stderr.print(f"Timing {case.model} on {case.dataset}")
    forms = ["example"]
    if case.tuned_target:
        forms += ["tuned", "compiled"] if try_compiled else ["tuned"]
    timing = call_in_worker(
        "bench.speed.timing:time_case", case, forms, round_count, device, data_dir
    )
    suite_megabytes, example_megabytes = (
        call_in_worker("bench.speed.timing:measure_peak_megabytes", case, form, device, data_dir)
        for form in (None, "example")
    )
    return CaseResult(case, timing, suite_megabytes, example_megabytes)


def benchmark_growth(
    model: str, dataset: DatasetSpec, factor: int, data_dir: Path | None
) -> GrowthResult:
    """Measure an epoch on `dataset` and on `factor` times as much data, each in a new worker."""
    stderr.print(f"Timing {model} on 1 and {factor} times {dataset.name}")
    original, grown = (
        call_in_worker("bench.speed.growth:measure_epoch_cost", model, dataset, scale, data_dir)
        for scale in (1, factor)
    )
    return GrowthResult(model, dataset.name, original, grown)


def benchmark_preparation(dataset: DatasetSpec, data_dir: Path | None) -> PreparationTiming:
    stderr.print(f"Timing the preparation of {dataset.name}")
    return call_in_worker("bench.speed.preparation:time_preparation", dataset, data_dir)


def estimate_studies(studies: Iterable[Study]) -> list[RunEstimate]:
    """Estimate each configuration of `studies`. The variants of a cell share the first's cost."""
    estimates: list[RunEstimate] = []
    estimated_config_ids: set[str] = set()
    with WorkerPool(1) as pool:
        for study in studies:
            for column, row in product(study.columns, study.rows):
                # A cell may have other variants under each seed.
                by_config_id = {run.config_id: run for run in column.list_runs(row, quick=False)}
                runs = [
                    replace(run, seed=SEED)
                    for config_id, run in by_config_id.items()
                    if config_id not in estimated_config_ids
                ]
                if not runs:
                    continue
                stderr.print(f"Timing {runs[0].config_id}")
                cost = pool.submit("bench.execution.profiling:profile_run", runs[0]).result()
                estimates += [RunEstimate(run, apply_cost(run, cost).maximum) for run in runs]
                estimated_config_ids |= {run.config_id for run in runs}
    return estimates
