import shutil
from dataclasses import replace

import pytest

from bench.core.matrix import STUDIES
from bench.store.directory import ResultsDirectory
from tests.bench.verify.support import rewrite_report
from tests.support.commands import execute_runs


@pytest.fixture(scope="session")
def original_results(tmp_path_factory):
    """The path of four runs of a study and one of `train`. Tests must not modify it."""
    directory = ResultsDirectory(tmp_path_factory.mktemp("original"))
    study = STUDIES["motifs"].filter_by_names(["motif-cycle"], ["gcn", "mlp"])
    runs = list(study.list_runs(quick=True))
    runs.append(replace(runs[0], overrides={"lr": 0.02}))
    assert not execute_runs(directory, runs).failures
    rewrite_report(directory.path)
    return directory.path


@pytest.fixture
def valid_results(original_results, tmp_path):
    """The path of a copy of `original_results`."""
    return shutil.copytree(original_results, tmp_path / "copy")
