from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench.core import matrix
from bench.core.study import Measurement
from bench.execution import worker
from bench.measurements.context import MeasurementContext
from bench.measurements.rna import write_submission
from bench.store.checkpoints import Checkpoint
from datamodules import base
from tests.support.samples import load_sample, read_sample_arrays


@pytest.fixture
def contexts(directory, monkeypatch):
    """The contexts of two `submission` measurements on the sample data, with their runs stored."""
    monkeypatch.setattr(base, "_load_arrays", lambda *_: read_sample_arrays("openvaccine"))
    target = "bench.measurements.rna:write_submission"
    measurements = [
        Measurement("submission", target, matrix.RNA_COLUMN, matrix.make_row(name, epochs=1), True)
        for name in ("gcn", "strong")
    ]
    study = replace(matrix.STUDIES["openvaccine"], measurements=measurements)
    monkeypatch.setitem(matrix.STUDIES, "openvaccine", study)
    contexts = [MeasurementContext(each, True, directory, None) for each in measurements]
    for run in (run for context in contexts for run in context.runs):
        assert worker.execute_run(run, directory, "cpu", save_weights=True).status == "ok"
    return contexts


def set_scores(context, **scores):
    for run in context.runs:
        record = context.directory.read_record(run.id)
        context.directory.write_record(record.model_copy(update={"scores": scores}))


def assert_submission_is_from(context):
    model = Checkpoint.open(context.directory.get_weights_path(context.runs[0].id)).load_model()
    graphs = load_sample("openvaccine").graphs
    expected = model.decode_outputs(model(graphs.index_select(graphs.ids[20:]))).detach()
    actual = pd.read_csv(context.directory.get_submission_path(quick=True), index_col=0)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("best_index", [0, 1])
def test_submission_is_from_best_row_on_validation(contexts, best_index):
    set_scores(contexts[best_index], val=0.2, test=0.9, private=0.9)
    set_scores(contexts[1 - best_index], val=0.3, test=0.1, private=0.1)
    for context in contexts:
        write_submission(context)
        assert_submission_is_from(contexts[best_index])


def test_submission_ignores_row_with_missing_fold(contexts, directory):
    set_scores(contexts[0], val=0.3)
    set_scores(contexts[1], val=0.2)
    directory.get_record_path(contexts[1].runs[1].id).unlink()
    write_submission(contexts[0])
    assert_submission_is_from(contexts[0])
