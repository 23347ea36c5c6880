"""Results directories with synthetic records, for testing the code that reads them."""

import networkx as nx
import numpy as np
import pytest

from bench.analysis.results import load_study_results
from bench.core.keys import compute_measurement_key, compute_run_key
from bench.core.study import Study
from bench.report.writer import write_report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.records import PROTOCOL_VERSION, SCORE_COLUMNS, MeasurementRecord, Record
from datamodules.common.hashing import hash_json
from datamodules.common.source import LOADED_SOURCE

ENVIRONMENT = {"commit": "abc123", "python": "3", "libraries": {"torch": "2"}, "device": "Fake CPU"}
FAILURE_MESSAGE = "Diverged: <nan>"


class FakeResults:
    """Writes records to a new results directory at `path`, without training."""

    def __init__(self, path):
        self.path, self.directory = path, ResultsDirectory(path)
        self.directory.get_record_path("*").parent.mkdir(parents=True)

    def add_run(self, run, score, key=None, environment=None, **fields):
        """Write and return a record with `score` on every subset. A score of None is a failure.

        `environment` overrides entries of `ENVIRONMENT`, and `fields` those of the record.
        """
        if score is None:
            defaults = {"status": "failed", "error": FAILURE_MESSAGE}
        else:
            defaults = {
                "scores": dict.fromkeys(SCORE_COLUMNS, score),
                "seconds": 2.0,
                "epochs": 3,
                "curve": {"val_score": [score * 0.9, score, score]},
            }
        checksums = {"data": "d", "split": f"{run.split}{run.seed}"}
        defaults["provenance"] = (
            ENVIRONMENT | {"protocol": PROTOCOL_VERSION} | (environment or {}) | checksums
        )
        key = key or compute_run_key(run, LOADED_SOURCE)
        record = Record.from_run(run, key, **defaults | fields)
        # `write_record` syncs each file to disk, which is slow for a whole matrix.
        self.directory.get_record_path(run.id).write_text(record.to_json())
        return record

    def add_cell(self, column, row, scores, quick=False, **options):
        """Write one cell's runs, with `scores` by seed. `options` go to `add_run`."""
        for seed, score in enumerate(scores):
            for run in column.list_runs(row, quick, [seed]):
                self.add_run(run, score, **options)

    def add_studies(self, studies, epochs=20):
        """Write every run, with a score that is the sum of model, split and noise terms."""
        for run in {run.id: run for study in studies for run in study.list_runs()}.values():
            model_effect = 0.02 * _sample_normal(run.config_id)
            split_effect = 0.01 * _sample_normal(run.dataset.name, run.seed)
            score = 0.8 + model_effect + split_effect + 0.005 * _sample_normal(run.id)
            decay = 0.4 * np.exp(-8 * np.arange(epochs) / epochs)
            curve = score - decay if run.dataset.metric.higher_is_better else score + decay
            self.add_run(
                run,
                score,
                curve=dict.fromkeys(
                    ("train_loss", "val_loss", "val_score"), curve.round(4).tolist()
                ),
                seconds=round(20 * np.exp(_sample_normal(run.model.name)), 3),
            )

    def add_measurement(self, measurement, value):
        key = compute_measurement_key(measurement, False, LOADED_SOURCE)
        record = MeasurementRecord(key=key, value=value)
        self.directory.write_measurement(measurement.get_id(False), record)

    def add_motif_distances(self, measurement, trained, untrained):
        """Write a `hidden-graphs` measurement, with each stage's distances by seed."""
        cycle = nx.to_numpy_array(nx.cycle_graph(8)).tolist()
        figure_data = {"drawn": [cycle, cycle], "drawn_distances": [0.1, 0.2]}
        stages = {
            stage: {"nearest": list(distances), "mean": list(distances), **figure_data}
            for stage, distances in (("trained", trained), ("untrained", untrained))
        }
        self.add_measurement(measurement, {"motif": cycle, **stages})

    def load_results(self, study):
        return load_study_results(study, RecordIndex(self.directory))

    def load_table_results(self, rows, columns, claims=()):
        """Return the results of an ad hoc study."""
        return self.load_results(Study("study", "Study", rows, columns, claims=claims))

    def write_report(self, *studies):
        write_report(studies, RecordIndex(self.directory))


def _sample_normal(*seed_values):
    """Return a standard normal sample that depends only on `seed_values`."""
    return np.random.default_rng(int(hash_json(seed_values), 16)).normal()


@pytest.fixture
def fake_results(tmp_path):
    return FakeResults(tmp_path / "fake-results")


@pytest.fixture(scope="session")
def make_fake_results(tmp_path_factory):
    return lambda: FakeResults(tmp_path_factory.mktemp("fake-results"))
