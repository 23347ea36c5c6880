import numpy as np
import pytest

from bench.core import training
from bench.predict.ensemble import predict_file
from bench.store.checkpoints import Checkpoint
from datamodules.custom.options import FileOptions


@pytest.fixture
def predict_with_runs(directory):
    def predict_with_runs(
        runs, path, model_file=None, max_workers=1, coverage=0.9, is_out_of_fold=False, **options
    ):
        checkpoints = [Checkpoint.open(directory.get_weights_path(run.id)) for run in runs]
        file_options = FileOptions(path, **options)
        return predict_file(
            checkpoints, file_options, model_file, max_workers, coverage, is_out_of_fold
        )

    return predict_with_runs


@pytest.fixture
def load_test_predictions(directory):
    """A function from a run to its test indices and the predictions that training stored."""

    def load_test_predictions(run):
        with np.load(directory.get_predictions_path(run.id)) as predictions:
            return training.build_data_and_model(run)[0].subsets["test"], predictions["test"]

    return load_test_predictions
