from itertools import repeat

import pytest
import typer

from bench.cli.tracking import upload_results
from bench.execution.config import ExecutionConfig
from bench.execution.executor import execute_plan
from bench.execution.plan import plan_runs
from bench.store.index import RecordIndex
from bench.tracking.sync import list_unsent_runs
from bench.tracking.tracker import Tracker
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_json
from tests.bench.tracking.offline_runs import read_offline_runs
from tests.support.commands import SMALL_STUDY
from tests.support.faults import make_fault_injection_run


def run_upload(directory):
    """Return the exit code of `upload`."""
    with pytest.raises(typer.Exit) as exit_info:
        upload_results(directory.path)
    return exit_info.value.exit_code


def execute_with_tracker(directory, runs):
    plan, config = plan_runs(RecordIndex(directory), runs), ExecutionConfig(None, 1, "cpu")
    with Tracker() as tracker:
        return execute_plan(plan, directory, config, tracker.mirror_runs)


def test_offline_runs_match_records_after_resume(finished_directory, bench, server):
    path = finished_directory.path
    # A user's file in the results directory must not be logged.
    unrelated_path = path / "motifs-patients.csv"
    unrelated_path.write_text("name\nprivate\n")
    finished_directory.get_record_path("motif-star_random_mlp_quick_0").unlink()
    for _ in range(2):
        bench(*SMALL_STUDY, "--out", path, "--wandb", env={"WANDB_MODE": "offline"})
    runs, (records, _) = read_offline_runs(finished_directory), finished_directory.read_records()

    (logged,) = runs.pop("summary of finished").history
    assert {key.partition(".")[0] for key in logged if "/" in key} == {
        *(f"tables/{each.stem}" for each in path.glob("*.csv") if each != unrelated_path),
        *(f"figures/{each.stem}" for each in path.glob("*.png")),
    }
    assert runs.keys() == records.keys()
    for run_id, run in runs.items():
        record = records[run_id]
        assert (run.metadata.run_group, run.exit_codes) == ("motifs", [0])
        assert run.config.items() >= (record.settings | {"seed": record.seed}).items()
        assert run.summary.items() >= record.scores.items()
        for name, values in record.curve.items():
            assert [step[name] for step in run.history] == values
    assert server.request_count == 0


def test_retry_replaces_failed_offline_run(directory, faults, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    runs, wandb_ids = [make_fault_injection_run(seed) for seed in range(3)], []
    for faults_by_seed, exit_codes in (({1: "raise"}, [[0], [1], [0]]), ({}, [[0], [0], [0]])):
        faults(faults_by_seed)
        execute_with_tracker(directory, runs)
        offline_runs = read_offline_runs(directory)
        assert [offline_runs[run.id].exit_codes for run in runs] == exit_codes
        wandb_ids.append({run.metadata.run_id for run in offline_runs.values()})
    assert wandb_ids[0] == wandb_ids[1]


def test_upload_sends_each_run_once(finished_directory, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        assert run_upload(finished_directory) == 0
    assert run_upload(finished_directory) == 0
    records, _ = finished_directory.read_records()
    wandb_ids = {run["displayName"]: wandb_id for wandb_id, run in server.runs.items()}
    assert wandb_ids.keys() == {*records, "summary of finished"}
    for run_id, record in records.items():
        assert len(server.history[wandb_ids[run_id]]) == record.epochs
    figure = finished_directory.get_report_path("motifs-hidden-graphs.png").read_bytes()
    assert figure in server.files.values()

    request_count = server.request_count
    assert run_upload(finished_directory) == 0
    assert server.request_count == request_count

    # Changed tables update the summary run, and create no new run.
    finished_directory.get_record_path("motif-star_random_mlp_quick_5").unlink()
    assert run_upload(finished_directory) == 0
    assert server.request_count > request_count
    assert len(server.runs) == len(wandb_ids)


@pytest.mark.parametrize("status_code", [None, 401, 500], ids=["no-api-key", "401", "500"])
def test_upload_recovers_after_failed_sync(directory, server, monkeypatch, capsys, status_code):
    run = make_fault_injection_run(0)
    with monkeypatch.context() as patch:
        if status_code:
            patch.setattr(server, "status_code", status_code)
            patch.setattr("bench.tracking.sync.SYNC_TIMEOUT_SECONDS", 4)
        else:
            patch.delenv("WANDB_API_KEY")
        assert not execute_with_tracker(directory, [run]).failures
    stderr = capsys.readouterr().err
    assert ("sync.log" if status_code else "wandb login") in stderr
    assert "bench upload" in stderr
    assert not server.runs

    assert run_upload(directory) == 0
    assert {each["displayName"] for each in server.runs.values()} == {run.id, "summary of out"}


@pytest.mark.parametrize("endpoint", ["file_stream", "config.yaml"])
def test_upload_keeps_run_that_server_rejects(fake_results, server, capsys, endpoint):
    directory, record = (
        fake_results.directory,
        fake_results.add_run(make_fault_injection_run(0), 0.5),
    )
    fake_results.add_run(make_fault_injection_run(1), 0.5)
    wandb_id = hash_json([record.run, record.key])
    server.path_errors = {f"{wandb_id}/{endpoint}": repeat(403)}
    assert run_upload(directory) == 1
    assert "1 run not uploaded yet" in capsys.readouterr().err
    assert read_offline_runs(directory).keys() == {record.run}
    assert "403 Forbidden" in directory.get_sync_log_path("gnn-bench").read_text()

    # A command that is killed during the sync leaves the client's marker behind.
    (run_path,) = list_unsent_runs(directory, "gnn-bench")
    (run_path / f"run-{wandb_id}.wandb.synced").touch()
    # The client retries after a 500, so the run arrives.
    server.path_errors = {f"{wandb_id}/{endpoint}": iter([500])}
    server.history.clear()
    assert run_upload(directory) == 0
    assert len(server.history[wandb_id]) == record.epochs
    assert not read_offline_runs(directory)


@pytest.mark.parametrize("name", ["team/project", ".."])
def test_tracker_with_invalid_project_name(monkeypatch, name):
    monkeypatch.setenv("WANDB_PROJECT", name)
    with pytest.raises(InputError, match="WANDB_PROJECT cannot be"):
        Tracker()
