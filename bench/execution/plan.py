"""Planning: from studies to the distinct runs and measurements that a directory lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.console import pluralize
from bench.core.run import Run
from bench.core.study import Measurement, Study
from bench.execution.config import ExecutionConfig
from bench.execution.cost_cache import measure_costs
from bench.execution.estimates import Estimate, estimate_total, get_recorded_seconds
from bench.store.index import RecordIndex
from bench.store.integrity import find_file_defects


@dataclass
class Plan:
    runs: dict[str, Run]
    """All requested runs, by id."""
    pending: list[Run] = field(default_factory=list)
    """The runs to train."""
    permanent_failures: list[Run] = field(default_factory=list)
    """The failed runs that only `--retry-failed` trains again."""
    checkpoint_run_ids: set[str] = field(default_factory=set)
    """The runs whose weights are saved."""
    measurements: list[Measurement] = field(default_factory=list)
    """The measurements to execute."""
    quick: bool = False
    measured_config_ids: set[str] = field(default_factory=set)
    """The configurations whose runs a measurement reads together, so shards do not split them."""
    file_defects: dict[str, dict[Path, str]] = field(default_factory=dict)
    """The damaged or mismatched files of finished runs, by run id."""
    recorded_seconds: dict[str, float] = field(default_factory=dict)
    """The mean time of the finished seeds of each pending configuration, by its id."""

    @property
    def pending_ids(self) -> list[str]:
        """The ids of the pending runs and measurements."""
        measurement_ids = (measurement.get_id(self.quick) for measurement in self.measurements)
        return [*(run.id for run in self.pending), *measurement_ids]


def plan_runs(
    index: RecordIndex,
    runs: Iterable[Run],
    weights: Iterable[str] = (),
    predictions: Iterable[str] = (),
) -> Plan:
    """Plan `runs`. Those whose id is in `weights` or `predictions` must also have that file.

    A finished run is trained again if one of its files is damaged or belongs to another run.
    """
    plan, directory, weights = Plan({run.id: run for run in runs}), index.directory, set(weights)
    saved_ids = {run_id for run_id in plan.runs if directory.get_weights_path(run_id).exists()}
    plan.checkpoint_run_ids = weights | saved_ids
    incomplete_ids = (weights - saved_ids) | {
        run_id for run_id in predictions if not directory.get_predictions_path(run_id).exists()
    }
    for run in plan.runs.values():
        state = index.get_state(run)
        if state == "done" and (defects := find_file_defects(directory, index.records[run.id])):
            plan.file_defects[run.id] = defects
            incomplete_ids.add(run.id)
        if state == "failed" and index.records[run.id].is_permanent:
            plan.permanent_failures.append(run)
        elif state != "done" or run.id in incomplete_ids:
            plan.pending.append(run)
    plan.recorded_seconds = get_recorded_seconds(index, plan.pending)
    return plan


def plan_studies(
    index: RecordIndex, studies: Sequence[Study], quick: bool = False, seed_count: int | None = None
) -> Plan:
    runs = {run.id: run for study in studies for run in study.list_runs(quick, seed_count)}
    requested = [measurement for study in studies for measurement in study.measurements]
    pending_measurements = [
        each for each in requested if not index.is_measurement_current(each, quick)
    ]
    runnable_measurements = [
        each
        for each in pending_measurements
        if all(run.id in runs for run in each.list_runs(quick))
    ]
    plan = plan_runs(
        index,
        runs.values(),
        weights=(
            run.id
            for each in pending_measurements
            if each.needs_weights
            for run in each.list_runs(quick)
        ),
        predictions=(run.id for each in runnable_measurements for run in each.list_runs(quick)),
    )
    plan.measurements, plan.quick = runnable_measurements, quick
    plan.measured_config_ids = {
        run.config_id for measurement in requested for run in measurement.list_runs(quick)
    }
    return plan


def profile_plan(plan: Plan, config: ExecutionConfig) -> None:
    """Measure the costs that the estimate of `plan` lacks."""
    runs = (run for run in plan.pending if run.config_id not in plan.recorded_seconds)
    measure_costs(runs, config)


def estimate_plan(plan: Plan) -> Estimate:
    return estimate_total(plan.pending, plan.recorded_seconds)


def describe_plan(plan: Plan) -> str:
    summary = f"{pluralize(len(plan.runs), 'run')}, {len(plan.pending)} to train"
    if not plan.pending:
        return summary
    estimate = estimate_plan(plan)
    lines = [summary if estimate.unknown_count == len(plan.pending) else f"{summary}, {estimate}"]
    for run in plan.pending:
        for path, defect in plan.file_defects.get(run.id, {}).items():
            lines.append(f"{path} {defect}. Training its run again replaces it.")
    return "\n".join(lines)
