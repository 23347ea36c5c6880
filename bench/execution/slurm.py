"""The SLURM backend: execute a plan as a job array.

submitit writes the job script, and transports and starts each shard. Job states come from `squeue`:
submitit reads them from `sacct`, so without accounting a canceled job would never end. Whether a
run is done is always read from its record.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError

from bench.core.console import pluralize, stderr
from bench.execution.config import ExecutionConfig, SlurmConfig
from bench.execution.limits import WORKER_GIGABYTES
from bench.execution.local import RecordCallback, execute_locally
from bench.execution.plan import Plan
from bench.execution.shards import partition_plan
from bench.execution.signals import TerminationRequest, install_sigterm_handler
from bench.store.directory import ResultsDirectory
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError
from datamodules.common.source import ROOT
from datamodules.download import get_cache_directory

UNLISTED = "UNLISTED"
"""The state of a job that `squeue` no longer lists."""
FINAL_STATES = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED"),
    *("OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", UNLISTED),
}
UNSET_PREFIXES = (
    *("SQUEUE_", "SCANCEL_", "CUDA_VISIBLE_DEVICES"),
    *("SLURM_MEM_PER_", "SLURM_CPUS_", "SLURM_ARRAY_"),
)
"""Variables that would filter the job list, or that a job would mistake for its own."""
MAX_POLL_SECONDS = 30
MAX_POLL_FAILURES = 20
"""Consecutive `squeue` failures that end the wait. A busy controller often times out."""


class SlurmError(OSError):
    """A SLURM command failed."""


class Job(NamedTuple):
    array_name: str
    task_index: int

    def get_log_path(self, directory: ResultsDirectory) -> Path:
        return directory.get_slurm_path(self.array_name) / f"{self.task_index}.log"

    def get_manifest_path(self, directory: ResultsDirectory) -> Path:
        """Return the JSON file with the ids of the job's runs and measurements."""
        return self.get_log_path(directory).with_suffix(".json")


def execute_on_slurm(
    plan: Plan, directory: ResultsDirectory, config: ExecutionConfig, on_records: RecordCallback
) -> dict[str, str]:
    """Submit the work that no active job has, and wait. Describe how each item's job ended."""
    for program in ("sbatch", "squeue", "scancel", "srun"):
        if not shutil.which(program):
            raise InputError(
                f"--slurm needs {program}, which is not on the PATH. Run this on a login node, "
                "or use --shard with another scheduler."
            )
    active_jobs = _find_active_jobs(directory)
    jobs = {item: active_jobs[item] for item in plan.pending_ids if item in active_jobs}
    if jobs:
        job_count = pluralize(len(set(jobs.values())), "job")
        stderr.print(f"{len(jobs)} of them belong to {job_count} submitted earlier.")
    remaining = replace(
        plan,
        pending=[run for run in plan.pending if run.id not in jobs],
        measurements=[each for each in plan.measurements if each.get_id(plan.quick) not in jobs],
    )
    array_name = f"bench-{uuid.uuid4().hex[:8]}"
    try:
        if remaining.pending_ids:
            jobs |= _submit_array(array_name, remaining, directory, config)
        states = _wait_for_jobs(set(jobs.values()), partial(on_records, directory, plan.runs))
    except KeyboardInterrupt:
        _run_command("scancel", f"--name={array_name}")
        stderr.print("Canceled the jobs that this command submitted.")
        raise
    with suppress(SlurmError):
        _remove_job_inputs({job.array_name for job in states}, directory)
    return {item: _describe_job(job, states[job], directory) for item, job in jobs.items()}


def execute_shard(plan: Plan, directory: ResultsDirectory, config: ExecutionConfig) -> None:
    """The entry point on a compute node."""
    # submitit ignores SIGTERM, and requeues the job on SIGUSR2.
    install_sigterm_handler()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
    stderr.print(f"Job {os.environ.get('SLURM_JOB_ID')}, with GPU {gpu_ids or 'none'}")
    # Without device isolation, a job that requested no GPU would see those of other jobs.
    config = config if gpu_ids else replace(config, devices="cpu")
    try:
        errors = execute_locally(plan, directory, config)
    except TerminationRequest:
        sys.exit(128 + signal.SIGTERM)
    if errors:
        sys.exit("\n".join(f"{item}: {message}" for item, message in errors.items()))


def build_sbatch_options(slurm: SlurmConfig) -> list[str]:
    values = {
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": slurm.cpus,
        "mem": f"{WORKER_GIGABYTES * slurm.cpus}G",
        "gres": slurm.gpus not in (None, "0") and f"gpu:{slurm.gpus}",
        "time": slurm.time,
        "partition": slurm.partition,
        "account": slurm.account,
    }
    extra_options = [option for text in slurm.sbatch for option in shlex.split(text)]
    # sbatch rejects --mem together with --mem-per-cpu or --mem-per-gpu.
    if any(option.startswith("--mem-per") for option in extra_options):
        del values["mem"]
    return [f"--{name}={value}" for name, value in values.items() if value] + extra_options


def _submit_array(
    array_name: str, plan: Plan, directory: ResultsDirectory, config: ExecutionConfig
) -> dict[str, Job]:
    """Return the job of each pending run and measurement, by id."""
    slurm, array_path = config.slurm or SlurmConfig(), directory.get_slurm_path(array_name)
    if placeholder := re.search("%[jtAa]", str(array_path)):
        raise InputError(
            f"With --slurm, {placeholder[0]!r} in {directory.path} would be replaced by a job "
            "number. Choose another --out."
        )
    shards, jobs = partition_plan(plan, plan.pending, slurm.jobs), dict[str, Job]()
    for index, shard in enumerate(shards):
        job = Job(array_name, index)
        write_file(job.get_manifest_path(directory), json.dumps(shard.pending_ids))
        jobs |= dict.fromkeys(shard.pending_ids, job)
    try:
        job_id = _submit_shards(shards, array_name, directory, config)
    except (FailedJobError, FailedSubmissionError) as error:
        if isinstance(error, FailedSubmissionError):
            # sbatch accepted the jobs, but an option such as --quiet hid their id from submitit.
            _run_command("scancel", f"--name={array_name}")
        shutil.rmtree(array_path)
        raise InputError(
            f"{str(error).strip()}\n"
            "Check --partition, --account, --gpus, --cpus, --time and --sbatch."
        ) from None
    stderr.print(
        f"Submitted {pluralize(len(plan.pending), 'run')} as array {job_id} of "
        f"{pluralize(len(shards), 'job')}, with logs in {array_path}\n"
        "The jobs continue if this terminal is closed. Ctrl-C cancels them."
    )
    return jobs


def _submit_shards(
    shards: list[Plan], array_name: str, directory: ResultsDirectory, config: ExecutionConfig
) -> str:
    """Submit one job per shard, and return SLURM's id of the array."""
    array_path = directory.get_slurm_path(array_name)
    python_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = [f"PYTHONPATH={python_path}", f"BENCH_CACHE={get_cache_directory().absolute()}"]
    # With `exec`, the job's SIGTERM reaches Python and not a shell.
    python = shlex.join(["exec", "env", *variables, sys.executable, "-P"])
    executor = SlurmExecutor(array_path, python=python)
    executor.update_parameters(
        use_srun=False, stderr_to_stdout=True, wckey=None, array_parallelism=len(shards)
    )
    # submitit submits a single shard as a plain job, which has no array index.
    log_name = "%a.log" if len(shards) > 1 else "0.log"
    sbatch = _build_command(
        "sbatch",
        *build_sbatch_options(config.slurm or SlurmConfig()),
        f"--job-name={array_name}",
        f"--output={str(array_path).replace('%', '%%')}/{log_name}",
    )
    # submitit writes options into the script, where `SBATCH_*` variables would override them. A
    # subclass cannot pass them on the command line: arrays are submitted by a new base instance.
    with patch.object(SlurmExecutor, "_make_submission_command", lambda _, s: [*sbatch, str(s)]):
        jobs = executor.map_array(
            partial(execute_shard, directory=directory, config=config), shards
        )
    return jobs[0].job_id.partition("_")[0]


def _wait_for_jobs(jobs: set[Job], on_poll: Callable[[], None]) -> dict[Job, str]:
    """Return the final state of each job."""
    states, start_time, failure_count = dict.fromkeys(jobs, "PENDING"), time.monotonic(), 0
    while active := [job for job, state in sorted(states.items()) if state not in FINAL_STATES]:
        time.sleep(min(1 + (time.monotonic() - start_time) / 20, MAX_POLL_SECONDS))
        try:
            current_states, failure_count = _query_job_states(), 0
        except SlurmError:
            if (failure_count := failure_count + 1) == MAX_POLL_FAILURES:
                raise
            continue
        for job in active:
            if (state := current_states.get(job, UNLISTED)) != states[job]:
                states[job] = state
                stderr.print(f"Job {job.task_index} of {job.array_name}: {state}")
        on_poll()
    return states


def _query_job_states() -> dict[Job, str]:
    """Return the states of the user's jobs. SLURM drops a job some minutes after it ends."""
    output = _run_command("squeue", "--me", "--all", "-h", "--array", "-t", "all", "-o", "%K %T %j")
    rows = (line.split(maxsplit=2) for line in output.splitlines() if " bench-" in line)
    return {Job(name, int(index) if index.isdecimal() else 0): state for index, state, name in rows}


def _find_active_jobs(directory: ResultsDirectory) -> dict[str, Job]:
    """Return the pending or running job of each run and measurement in `directory`, by id."""
    jobs: dict[str, Job] = {}
    for job, state in _query_job_states().items():
        if state not in FINAL_STATES and (path := job.get_manifest_path(directory)).exists():
            jobs |= dict.fromkeys(json.loads(path.read_text()), job)
    return jobs


def _remove_job_inputs(array_names: set[str], directory: ResultsDirectory) -> None:
    """Delete submitit's pickles, unless a job that this command did not wait for is active."""
    if array_names:
        array_names -= {job.array_name for job in _find_active_jobs(directory).values()}
    for array_name in array_names:
        for path in directory.get_slurm_path(array_name).glob("*.pkl"):
            path.unlink(missing_ok=True)


def _describe_job(job: Job, state: str, directory: ResultsDirectory) -> str:
    summary = "its job left the queue" if state == UNLISTED else f"its job ended as {state}"
    log_path = job.get_log_path(directory)
    return f"{summary}: see {log_path}" if log_path.exists() else f"{summary} without starting"


def _build_command(*arguments: str) -> list[str]:
    """Prefix a SLURM command so that it runs without the variables of `UNSET_PREFIXES`."""
    names = (name for name in os.environ if name.startswith(UNSET_PREFIXES))
    return ["env", *(f"-u{name}" for name in names), *arguments]


def _run_command(*arguments: str) -> str:
    process = subprocess.run(_build_command(*arguments), capture_output=True, text=True)
    if process.returncode:
        raise SlurmError(process.stderr.strip())
    return process.stdout
