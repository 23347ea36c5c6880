import shutil

import numpy as np

from bench.core.matrix import STUDIES
from datamodules.openvaccine import SCORED_TARGETS
from tests.bench.verify.support import (
    RUN_ID,
    edit_predictions,
    edit_record,
    list_mismatches,
    rewrite_report,
    run_verify,
)


def test_edited_prediction_that_changes_score(valid_results):
    def flip_first_prediction(arrays):
        arrays["test"][0] = arrays["test"][0, ::-1].copy()

    edit_predictions(valid_results, flip_first_prediction)
    assert f"{RUN_ID}.npz gives a test score of" in list_mismatches(valid_results)[-1]


def test_edited_predictions_with_same_score_after_new_report(valid_results):
    edit_predictions(valid_results, lambda arrays: arrays.update(test=arrays["test"] * 2))
    rewrite_report(valid_results)
    (mismatch,) = list_mismatches(valid_results)
    assert f"{RUN_ID}.npz does not match its checksum" in mismatch


def test_labels_edited_to_match_predictions(valid_results):
    edit_predictions(valid_results, lambda arrays: arrays.update(test_y=arrays["test"].argmax(1)))
    edit_record(valid_results, lambda record: record.scores.update(test=1.0))
    rewrite_report(valid_results)
    (mismatch,) = list_mismatches(valid_results)
    assert f"{RUN_ID}.npz has different test labels" in mismatch


def test_missing_predictions_are_counted_without_mismatch(valid_results):
    shutil.rmtree(valid_results / "predictions")
    assert "Runs without predictions, not rescored: 5" in run_verify(valid_results)


def test_edited_pooled_score(fake_results):
    measurement, targets = STUDIES["openvaccine"].measurements[0], np.zeros((4, 5), np.float32)
    (fake_results.path / "predictions").mkdir()
    for run in measurement.list_runs(False):
        record = fake_results.add_run(run, 0.5)
        np.savez(
            fake_results.directory.get_predictions_path(run.id),
            key=record.key,
            scored=SCORED_TARGETS,
            **dict.fromkeys(record.scores, targets + 0.5),
            **{f"{subset}_y": targets for subset in record.scores},
        )
    fake_results.add_measurement(measurement, {"test": 0.5, "private": 0.5})
    rewrite_report(fake_results.path)
    assert "No mismatch" in run_verify(fake_results.path)

    fake_results.add_measurement(measurement, {"test": 0.5, "private": 0.4})
    rewrite_report(fake_results.path)
    (mismatch,) = list_mismatches(fake_results.path)
    assert f"measurements/{measurement.get_id(False)}.json has a private score of 0.4" in mismatch
