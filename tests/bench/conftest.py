import json

import pytest

from bench.store.directory import ResultsDirectory
from tests.support.commands import SMALL_STUDY, start_command, wait_for_exit


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """An empty results directory, and an empty log for `tests.support.faults`."""
    monkeypatch.setenv("START_EVENTS", str(tmp_path / "start-events"))
    return ResultsDirectory(tmp_path / "out")


@pytest.fixture
def faults(monkeypatch):
    """Set the fault that `FaultInjectingModel` produces under each seed."""
    return lambda faults_by_seed: monkeypatch.setenv("FAULTS", json.dumps(faults_by_seed))


@pytest.fixture(scope="session")
def baseline_results(tmp_path_factory):
    """The results of `SMALL_STUDY` from one worker without faults. Tests must not modify them."""
    path = tmp_path_factory.mktemp("baseline")
    options = ("--out", "out", "--workers", 1, "--devices", "cpu")
    with start_command(path, *SMALL_STUDY, *options) as process:
        wait_for_exit(process)
    return path / "out"
