import gc
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.core.run import Run
from bench.execution import worker
from bench.execution.environment import get_commit
from bench.store.checkpoints import Checkpoint
from bench.store.directory import ResultsDirectory
from datamodules import DATASETS
from models import MODELS
from models.base import GraphModel

RUN = Run(DATASETS["motif-star"], "random", MODELS["gcn"], 100, {"epochs": 1})


def test_finished_run_releases_model(tmp_path):
    def count_models():
        return sum(issubclass(type(each), GraphModel) for each in gc.get_objects())

    worker.initialize_worker()
    gc.collect()
    before = count_models()
    assert worker.execute_run(RUN, ResultsDirectory(tmp_path), "cpu").status == "ok"
    assert count_models() == before


@pytest.mark.parametrize("rename_count", [0, 1, 2])
def test_interrupted_write_leaves_no_inconsistent_record(tmp_path, monkeypatch, rename_count):
    directory, rename, remaining_renames = (
        ResultsDirectory(tmp_path),
        Path.replace,
        iter(range(rename_count)),
    )
    worker.execute_run(RUN, directory, "cpu", save_weights=True)
    edited = replace(RUN, model=replace(RUN.model, presets={"*": {"lr": 0.1}}))

    def rename_until_killed(path, target):
        if next(remaining_renames, None) is None:
            raise KeyboardInterrupt
        rename(path, target)

    monkeypatch.setattr(Path, "replace", rename_until_killed)
    with pytest.raises(KeyboardInterrupt):
        worker.execute_run(edited, directory, "cpu", save_weights=True)
    keys = {
        Checkpoint.open(directory.get_weights_path(RUN.id)).header.key,
        str(np.load(directory.get_predictions_path(RUN.id))["key"]),
    }
    record = directory.read_record(RUN.id)
    assert record is None or keys == {record.key}


def test_commit_is_dirty_only_for_source_changes(tmp_path):
    def run_git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    code, result = tmp_path / "models/gcn.py", tmp_path / "results/runs.csv"
    for path in (code, result):
        path.parent.mkdir()
        path.write_text("1")
    assert get_commit(tmp_path) is None
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Start"]):
        run_git(*arguments)
    commit = run_git("rev-parse", "HEAD")[:12]
    result.write_text("2")
    assert get_commit(tmp_path) == commit
    code.write_text("2")
    assert get_commit(tmp_path) == f"{commit}-dirty"
