"""Executing a plan: prepare its data, pass it to a backend, and collect what failed."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from bench.core.console import stderr
from bench.execution.config import ExecutionConfig
from bench.execution.local import (
    RecordCallback,
    execute_locally,
    ignore_records,
    list_ready_measurements,
)
from bench.execution.plan import Plan, describe_plan, profile_plan
from bench.execution.pool import WorkerDiedError
from bench.execution.preparation import (
    MissingData,
    prepare_datasets,
    prepare_descriptors,
    prepare_pair_probabilities,
)
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.integrity import find_file_defects
from datamodules.common.atomic import remove_stale_temporary_files
from datamodules.common.errors import InputError

SOURCE_CHANGED_MESSAGE = "its code was edited while it ran, so the next invocation trains it again"
FILES_REMOVED_MESSAGE = (
    "its files were removed while the command ran, so the next invocation writes them"
)


@dataclass
class ExecutionResult:
    index: RecordIndex
    """The results directory after execution."""
    missing_data: MissingData = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The error message of each failed run and measurement, by id."""

    @property
    def exit_code(self) -> int:
        return 1 if self.failures or self.missing_data else 0


def execute_plan(
    plan: Plan,
    directory: ResultsDirectory,
    config: ExecutionConfig,
    on_records: RecordCallback = ignore_records,
) -> ExecutionResult:
    """Execute the pending work of `plan`, on this machine or as SLURM jobs."""
    if config.retry_failed:
        plan = replace(plan, pending=plan.pending + plan.permanent_failures, permanent_failures=[])
    profile_plan(plan, config)
    stderr.print(describe_plan(plan))
    remove_stale_temporary_files(directory.path)
    plan, missing_data = _prepare_plan(plan, config)
    on_records(directory, plan.runs.keys() - {run.id for run in plan.pending})
    if config.slurm:
        from bench.execution.slurm import execute_on_slurm

        errors = execute_on_slurm(plan, directory, config, on_records)
    else:
        errors = execute_locally(plan, directory, config, on_records)
    # Other shards and SLURM jobs write records too, so the directory is read again.
    index = RecordIndex(directory)
    return ExecutionResult(index, missing_data, _collect_failures(plan, index, errors))


def _prepare_plan(plan: Plan, config: ExecutionConfig) -> tuple[Plan, MissingData]:
    """Cache the data of `plan`, and remove the work whose data is unavailable."""
    columns = [measurement.column for measurement in plan.measurements if measurement.column]
    missing_data = prepare_datasets(
        [(run.dataset, run.split) for run in plan.pending]
        + [(column.dataset, column.split) for column in columns],
        config.data_dir,
        config.worker_count,
        check_only=[(run.dataset, run.split) for run in plan.runs.values()],
    )
    pending = [run for run in plan.pending if (run.dataset.name, run.split) not in missing_data]
    descriptor_runs = [run for run in pending if "descriptors" in run.model.required_extras]
    # After an error the other models still train, and each of these runs reports it.
    with suppress(InputError, WorkerDiedError):
        prepare_descriptors([(r.dataset, r.split) for r in descriptor_runs], config.worker_count)
    prepare_pair_probabilities(pending, config.data_dir)
    measurements = [
        each
        for each in plan.measurements
        if not (each.column and each.column.data_id in missing_data)
    ]
    return replace(plan, pending=pending, measurements=measurements), missing_data


def _collect_failures(plan: Plan, index: RecordIndex, errors: dict[str, str]) -> dict[str, str]:
    """Explain each result of `plan` that `index` lacks. `errors` is the backend's result."""
    directory, failures, attempted_ids = index.directory, {}, set(plan.pending_ids)
    for run_id, run in plan.runs.items():
        state = index.get_state(run)
        lacks_weights = (
            run_id in plan.checkpoint_run_ids and not directory.get_weights_path(run_id).exists()
        )
        is_still_damaged = (
            state == "done"
            and run_id in plan.file_defects
            and bool(find_file_defects(directory, index.records[run_id]))
        )
        if state == "failed":
            lines = [index.records[run_id].error]
            if (log_path := directory.get_log_path(run_id)).exists():
                lines.append(f"Its log is {log_path}")
            if index.records[run_id].is_permanent:
                lines.append("Only --retry-failed tries it again.")
            failures[run_id] = "\n    ".join(lines)
        elif run_id in attempted_ids and (state != "done" or lacks_weights or is_still_damaged):
            fallback = SOURCE_CHANGED_MESSAGE if state == "outdated" else FILES_REMOVED_MESSAGE
            failures[run_id] = errors.get(run_id, fallback)
    for measurement in list_ready_measurements(plan, index):
        measurement_id = measurement.get_id(plan.quick)
        fallback = (
            SOURCE_CHANGED_MESSAGE
            if directory.read_measurement(measurement_id)
            else FILES_REMOVED_MESSAGE
        )
        failures[measurement_id] = errors.get(measurement_id, fallback)
    return failures
