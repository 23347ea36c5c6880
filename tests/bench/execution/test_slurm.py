"""Job arrays on a real SLURM."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from bench.execution.config import SlurmConfig
from bench.execution.forkserver import kill_process_trees
from bench.store.directory import ResultsDirectory
from datamodules.common.errors import InputError
from tests.support.commands import (
    ENDLESS_RUN,
    SMALL_STUDY,
    read_scores,
    start_command,
    wait_for_exit,
    wait_until,
)

UNSHARE_COMMAND = ("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child")


class Cluster:
    def __init__(self, pid, environment):
        self.prefix = ("nsenter", f"--net=/proc/{pid}/ns/net")
        self.environment = environment

    def run_command(self, *command):
        env = os.environ | self.environment
        return subprocess.check_output([*self.prefix, *command], env=env, text=True)

    def list_jobs(self, state):
        return self.run_command("squeue", "-h", "--array", "-t", state, "-o", "%i").split()

    def start_command(self, cwd, *args):
        return start_command(cwd, *args, "--slurm", env=self.environment, prefix=self.prefix)


@pytest.fixture(scope="module")
def cluster():
    programs = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}, which .ci/run installs when it runs as root")
    if os.geteuid() or subprocess.call([*UNSHARE_COMMAND, "true"]):
        pytest.skip("needs root, and the right to make namespaces")
    # Not under pytest's directory, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as state_path, (Path(state_path) / "log").open("w") as log:
        environment = {"SLURM_CONF": f"{state_path}/slurm.conf"}
        script = Path(__file__).with_name("one_node.sh")
        with subprocess.Popen(
            [*UNSHARE_COMMAND, "bash", script],
            cwd=state_path,
            env=os.environ | environment,
            stderr=log,
        ) as node:
            handle = psutil.Process(node.pid)
            try:
                wait_until(
                    lambda: (Path(state_path) / "ready").exists() or node.poll() is not None, 90
                )
                assert node.poll() is None, Path(log.name).read_text()
                yield Cluster(node.pid, environment)
            finally:
                kill_process_trees([handle])


def test_canceled_job_is_resubmitted(cluster, tmp_path, baseline_results):
    directory = ResultsDirectory(tmp_path / "my results")
    command = (*SMALL_STUDY, "--out", directory.path, "--jobs", 2, "--cpus", 1, "--gpus", 1)
    command += ("--partition", "main", "--account", "lab", "--time", 20)

    with cluster.start_command(tmp_path, *command) as process:
        first, _ = sorted(
            wait_until(lambda: len(jobs := cluster.list_jobs("RUNNING")) == 2 and jobs)
        )
        assert "TimeLimit=00:20:00" in cluster.run_command("scontrol", "show", "job", first)
        (array,) = (directory.path / "slurm").iterdir()
        run_ids = json.loads((array / "0.json").read_text())
        wait_until(lambda: any(map(directory.read_record, run_ids)))
        cluster.run_command("scancel", first)
        stderr = wait_for_exit(process, 1)
    assert "Submitted 12 runs" in stderr
    assert "its job ended as CANCELLED" in stderr
    logs = "".join(log.read_text() for log in array.glob("*.log"))
    assert sorted(re.findall(r"with GPU (\w+)", logs)) == ["0", "1"]

    finished = {path: path.stat().st_mtime_ns for path in directory.path.glob("records/*.json")}
    assert 7 <= len(finished) < 12
    with cluster.start_command(tmp_path, *command) as process:
        remaining = "1 run" if len(finished) == 11 else f"{12 - len(finished)} runs"
        assert f"Submitted {remaining} as array" in wait_for_exit(process)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert read_scores(directory.path) == read_scores(baseline_results)
    assert (directory.path / "motifs-hidden-graphs.png").exists()
    assert not list(directory.path.rglob("*.pkl"))


def test_command_waits_for_previously_submitted_jobs(cluster, tmp_path):
    command = (*ENDLESS_RUN, "--out", "out", "--cpus", 1, "--sbatch=--hold --comment='a b'")
    with cluster.start_command(tmp_path, *command) as process:
        (job,) = wait_until(lambda: cluster.list_jobs("PENDING"))
    with cluster.start_command(tmp_path, *command) as process:
        wait_until(lambda: "submitted earlier" in process.stderr.readline())
        assert cluster.list_jobs("PENDING") == [job]
        cluster.run_command("scancel", job)
        assert "without starting" in wait_for_exit(process, 1)

    with cluster.start_command(tmp_path, *command) as process:
        wait_until(lambda: "Submitted" in process.stderr.readline())
        process.send_signal(signal.SIGINT)
        wait_for_exit(process, 130)
    assert not cluster.list_jobs("PENDING")


def test_custom_model_source_is_sent_with_job(cluster, tmp_path):
    (file := tmp_path / "mine.py").write_text("from models.mlp import MLP\nclass Mine(MLP): pass")
    command = ("train", "--dataset", "motif-star", "--model", "mine.py:Mine", "--quick")
    with cluster.start_command(tmp_path, *command, "--out", "out", "--sbatch=--hold") as process:
        (job,) = wait_until(lambda: cluster.list_jobs("PENDING"))
        file.unlink()
        cluster.run_command("scontrol", "release", job)
        wait_for_exit(process)
    assert len(list(tmp_path.glob("out/weights/*"))) == 1


def test_rejected_submission_reports_cause(cluster, tmp_path):
    with cluster.start_command(
        tmp_path, *ENDLESS_RUN, "--out", "out", "--partition", "none"
    ) as process:
        assert "invalid partition" in wait_for_exit(process, 2).lower()
    assert not list(tmp_path.glob("out/slurm/*"))


def test_slurm_options_require_slurm(bench):
    assert "needs --slurm" in bench(*SMALL_STUDY, "--partition", "gpu", status=2).stderr
    assert "--shard" in bench(*SMALL_STUDY, "--slurm", status=2, env={"PATH": ""}).stderr


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("90", 5400), ("2:30", 150), ("1:00:05", 3605), ("1-2", 93600), ("1-0:30", 88200)],
)
def test_time_limit_formats(time, seconds):
    assert SlurmConfig(time=time).parse_time_limit() == seconds


@pytest.mark.parametrize("time", ["2h", "1:2:3:4", "1-", "1.5", "a-1"])
def test_invalid_time_limit(time):
    with pytest.raises(InputError, match="--time"):
        SlurmConfig(time=time)


def test_options_override_sbatch_variables(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "7")
    monkeypatch.setenv("SBATCH_JOB_NAME", "other")
    command = (*ENDLESS_RUN, "--out", "100% out", "--time", 9, "--sbatch=-H")
    with cluster.start_command(tmp_path, *command) as process:
        (job,) = wait_until(lambda: cluster.list_jobs("PENDING"))
        description = cluster.run_command("scontrol", "show", "job", job)
        cluster.run_command("scancel", job)
        assert "CANCELLED" in wait_for_exit(process, 1)
    assert "TimeLimit=00:09:00" in description
    assert "JobName=bench-" in description


def test_submission_from_array_job(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "999")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "3")
    command = ("train", "--dataset", "motif-star", "--model", "mlp", "--quick", "--cpus", 1)
    with cluster.start_command(tmp_path, *command) as process:
        assert ": COMPLETED" in wait_for_exit(process)


def test_unparsable_submission_is_canceled(cluster, tmp_path):
    with cluster.start_command(tmp_path, *ENDLESS_RUN, "--sbatch=--hold --quiet") as process:
        assert "--sbatch" in wait_for_exit(process, 2)
    assert not cluster.list_jobs("PENDING")


def test_failed_run_fails_its_job_and_is_retried_on_request(cluster, tmp_path):
    command = (*ENDLESS_RUN, "--out", "out", "--set", "lr=1e30", "--cpus", 1)
    for options, is_submitted in [((), True), ((), False), (("--retry-failed",), True)]:
        with cluster.start_command(tmp_path, *command, *options) as process:
            stderr = wait_for_exit(process, 1)
        assert "DivergenceError" in stderr
        assert (": FAILED" in stderr) == is_submitted


def test_job_placeholder_in_output_path_is_rejected(cluster, tmp_path):
    with cluster.start_command(tmp_path, *ENDLESS_RUN, "--out", "top5%acc") as process:
        assert "Choose another --out" in wait_for_exit(process, 2)
