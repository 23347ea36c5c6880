"""The local backend: train a plan's runs on this machine, then execute its measurements."""

from collections.abc import Callable, Iterable

from bench.core.console import create_progress_bar, stderr
from bench.core.run import Run
from bench.core.study import Measurement
from bench.execution.config import ExecutionConfig
from bench.execution.estimates import estimate_seconds
from bench.execution.failures import is_disk_full
from bench.execution.plan import Plan
from bench.execution.pool import WorkerPool
from bench.execution.scheduler import LocalScheduler
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex

RecordCallback = Callable[[ResultsDirectory, Iterable[str]], None]
"""Receives the ids of runs that may have a new record in a directory."""


def ignore_records(directory: ResultsDirectory, run_ids: Iterable[str]) -> None:
    """The default `RecordCallback`."""


def execute_locally(
    plan: Plan,
    directory: ResultsDirectory,
    config: ExecutionConfig,
    on_records: RecordCallback = ignore_records,
) -> dict[str, str]:
    """Return the error message of each failed run and measurement, by id."""
    errors = _train_runs(plan, directory, config, on_records)
    return errors | _execute_measurements(plan, directory, config)


def list_ready_measurements(plan: Plan, index: RecordIndex) -> list[Measurement]:
    """Return the measurements of `plan` that are not current, and whose runs are all done."""
    return [
        measurement
        for measurement in plan.measurements
        if all(index.get_state(run) == "done" for run in measurement.list_runs(plan.quick))
        and not index.is_measurement_current(measurement, plan.quick)
    ]


def _train_runs(
    plan: Plan, directory: ResultsDirectory, config: ExecutionConfig, on_records: RecordCallback
) -> dict[str, str]:
    runs, errors = plan.pending, {}
    seconds = {
        run.id: plan.recorded_seconds.get(run.config_id) or estimate_seconds(run) for run in runs
    }
    with create_progress_bar() as bar:
        task = bar.add_task("Training", total=sum(seconds.values()), visible=bool(runs))
        fractions = {run.id: 0.0 for run in runs}

        def advance_bar(run: Run, fraction: float) -> None:
            bar.advance(task, max(fraction - fractions[run.id], 0) * seconds[run.id])
            fractions[run.id] = max(fraction, fractions[run.id])

        scheduler = LocalScheduler(directory, config, plan.checkpoint_run_ids, advance_bar)
        for count, (run, record, was_trained) in enumerate(scheduler.execute_runs(runs), 1):
            advance_bar(run, 1.0)
            bar.update(task, description=f"{count}/{len(runs)} runs")
            prefix = f"[{count}/{len(runs)}] {run.id}"
            if record.status == "failed":
                errors[run.id] = record.error
                stderr.print(f"{prefix} failed: {record.error}", style="red")
            elif bar.disable:
                status = f"took {record.seconds:.1f} s" if was_trained else "is already done"
                stderr.print(f"{prefix} {status}")
            on_records(directory, [run.id])
    return errors


def _execute_measurements(
    plan: Plan, directory: ResultsDirectory, config: ExecutionConfig
) -> dict[str, str]:
    """Measurements run one at a time and after all training, since some are timings."""
    ready = list_ready_measurements(plan, RecordIndex(directory)) if plan.measurements else []
    if not ready:
        return {}
    stderr.print(f"Measuring {', '.join(dict.fromkeys(each.name for each in ready))}")
    errors = {}
    with WorkerPool(1) as pool:
        for measurement in ready:
            arguments = measurement, plan.quick, directory, config.data_dir
            future = pool.submit("bench.execution.worker:execute_measurement", *arguments)
            if error := future.exception():
                if is_disk_full(error):
                    raise error
                errors[measurement.get_id(plan.quick)] = f"{type(error).__name__}: {error}"
    return errors
