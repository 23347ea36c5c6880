import pytest

from bench.core.run import Run
from bench.execution import worker
from bench.selection.models import resolve_model
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions


@pytest.fixture
def train_on_file(directory):
    """A function that executes a run on a user's file in-process, and returns (run, record)."""

    def train_model(path, model="gcn", seed=0, settings=None, **options):
        dataset, _ = prepare_file(FileOptions(path, **options))
        run = Run(
            dataset,
            dataset.resolve_split(),
            resolve_model(model),
            seed,
            {"epochs": 2} | (settings or {}),
        )
        return run, worker.execute_run(run, directory, "cpu", save_weights=True)

    return train_model
