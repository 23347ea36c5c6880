import numpy as np

from bench.core import training
from bench.predict.ensemble import predict_file
from bench.store.checkpoints import Checkpoint
from datamodules.custom.options import FileOptions


def test_predict_with_strong_matches_stored_predictions(train_on_file, directory, rna_file):
    run, _ = train_on_file(rna_file, "strong")
    checkpoint = Checkpoint.open(directory.get_weights_path(run.id))
    table = predict_file([checkpoint], FileOptions(rna_file))
    test_indices = training.build_data_and_model(run)[0].subsets["test"]
    actual = np.array(table["predicted_decay"].tolist())[test_indices, :8]
    with np.load(directory.get_predictions_path(run.id)) as predictions:
        np.testing.assert_allclose(actual.ravel(), predictions["test"].ravel(), atol=1e-5)
