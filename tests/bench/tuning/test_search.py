import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

from bench import load_results
from bench.core.matrix import STUDIES, make_row
from bench.core.run import Run
from bench.core.study import Column, Study
from bench.execution.config import ExecutionConfig
from bench.report.writer import write_report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.tuning import search
from datamodules.catalog import DATASETS
from datamodules.download import RawFile
from models.catalog import MODELS
from tests.support.tuning import FakeExecutor

GRAPH_COUNT, FOLD_COUNT, TRIAL_COUNT = 90, 3, 5


def write_toy_dataset(data_directory, flip_test_labels):
    """Write path graphs whose length correlates with the label, and return their specification.

    The test rows of fold 0, whose labels `flip_test_labels` inverts, are fold 1's validation rows.
    """
    labels = np.arange(GRAPH_COUNT) % 2
    node_counts = 3 + labels + np.random.default_rng(0).integers(0, 2, GRAPH_COUNT)
    graph_indices = np.repeat(np.arange(GRAPH_COUNT), node_counts)
    fold_rows = np.arange(GRAPH_COUNT).reshape(FOLD_COUNT, -1).tolist()
    if flip_test_labels:
        labels[fold_rows[0]] = 1 - labels[fold_rows[0]]
    folds = [
        {"test": fold_rows[fold], "model_selection": [{"validation": fold_rows[fold - 1]}]}
        for fold in range(FOLD_COUNT)
    ]
    source_nodes = np.flatnonzero(np.diff(graph_indices) == 0) + 1
    contents = {
        "T_A.txt": "\n".join(f"{node}, {node + 1}" for node in source_nodes),
        "T_graph_indicator.txt": "\n".join(map(str, graph_indices + 1)),
        "T_graph_labels.txt": "\n".join(map(str, labels)),
        "T_splits.json": json.dumps(folds),
    }
    (data_directory / "toy").mkdir(parents=True)
    for name, text in contents.items():
        (data_directory / "toy" / name).write_text(text)
    raw_files = tuple(
        RawFile(name, "", hashlib.sha256(text.encode()).hexdigest())
        for name, text in contents.items()
    )
    return replace(DATASETS["mutag"], name="toy", splits={"kfold": raw_files}, repeats=FOLD_COUNT)


def tune_toy_study(path, flip_test_labels):
    """Tune a GCN on folds 0 and 1, and return the study and its results directory."""
    dataset = write_toy_dataset(path / "data", flip_test_labels)
    study = Study("toy", "Toy", [make_row("gcn", epochs=8)], [Column("Toy", dataset, "kfold")])
    directory, config = ResultsDirectory(path / "out"), ExecutionConfig(path / "data", 1, "cpu")
    runs_by_study = {study.name: list(study.list_runs(seed_count=2))}
    assert search.tune_runs(runs_by_study, TRIAL_COUNT, directory, config).exit_code == 0
    return study, directory


def read_search_results(directory):
    return [json.loads(path.read_text()) for path in directory.list_search_paths()]


@pytest.fixture(scope="module")
def tuned_toy_study(tmp_path_factory):
    return tune_toy_study(tmp_path_factory.mktemp("tuned"), flip_test_labels=False)


def test_search_is_independent_of_test_labels(tuned_toy_study, tmp_path):
    study, directory = tuned_toy_study
    _, flipped_directory = tune_toy_study(tmp_path, flip_test_labels=True)
    fold_0, fold_1 = read_search_results(directory)
    flipped_fold_0, flipped_fold_1 = read_search_results(flipped_directory)
    assert fold_0 == flipped_fold_0
    trial_scores = {trial["val"] for trial in fold_0["trials"]}
    assert len(trial_scores) > 1

    # The flipped labels do affect the search of fold 1 and the test score of fold 0.
    assert fold_1["trials"] != flipped_fold_1["trials"]
    run = replace(next(study.list_runs()), overrides=fold_0["overrides"])
    scores = directory.read_record(run.id).scores
    flipped_scores = flipped_directory.read_record(run.id).scores
    assert scores["val"] == flipped_scores["val"] == max(trial_scores)
    assert scores["test"] == pytest.approx(1 - flipped_scores["test"]) and scores["test"] != 0.5


def test_trials_have_no_test_score_or_predictions(tuned_toy_study):
    _, directory = tuned_toy_study
    records = RecordIndex(directory.trials).records
    assert len(records) == 2 * TRIAL_COUNT
    for run_id, record in records.items():
        assert list(record.scores) == ["val"]
        with np.load(directory.trials.get_predictions_path(run_id)) as arrays:
            assert not any("test" in name for name in arrays.files)


def test_report_has_default_and_tuned_rows_but_no_trials(tuned_toy_study):
    study, directory = tuned_toy_study
    tables = write_report([study], RecordIndex(directory)).tables
    (default_table,), (tuned_table,) = tables["toy"], tables[f"toy-tuned-{TRIAL_COUNT}"]
    assert [row[0] for row in tuned_table.rows] == ["GCN", "GCN, tuned"]
    assert tuned_table.rows[0] == default_table.rows[0] and "(2 of 3)" in tuned_table.rows[1][1]
    runs = load_results(directory.path)
    assert set(runs["study"]) == {"toy", f"toy-tuned-{TRIAL_COUNT}"}
    assert runs["run"].nunique() <= 4 and runs["test"].notna().all()


@pytest.fixture
def executor(monkeypatch):
    fake_executor = FakeExecutor()
    monkeypatch.setattr(search, "execute_plan", fake_executor.execute_plan)
    return fake_executor


def tune_on_esol(directory, trial_count, model_names=("gcn",), study_names=("molecules",)):
    runs = [Run(DATASETS["esol"], "random", MODELS[name]) for name in model_names]
    runs_by_study = dict.fromkeys(study_names, runs)
    return search.tune_runs(runs_by_study, trial_count, directory, ExecutionConfig())


@pytest.mark.usefixtures("executor")
def test_search_selects_best_trial_with_equal_budgets(directory):
    tune_on_esol(directory, 14, model_names=("gcn", "mpnn"))
    results = read_search_results(directory)
    assert [len(result["trials"]) for result in results] == [14, 14]
    for result in results:
        assert result["trials"][0]["overrides"] == {}
        best_trial = min(result["trials"], key=lambda trial: trial["val"])
        assert result["overrides"] == best_trial["overrides"]
        assert 0.005 < result["overrides"]["lr"] < 0.02


def test_extended_and_resumed_search_matches_uninterrupted_search(executor, directory, tmp_path):
    baseline_directory = ResultsDirectory(tmp_path / "baseline")
    tune_on_esol(baseline_directory, 14)
    failing_id = executor.trial_runs[9].id
    executor.trial_runs.clear()

    tune_on_esol(directory, 6)
    executor.should_fail = lambda run: run.id == failing_id
    assert list(tune_on_esol(directory, 14).failures) == [f"trial {failing_id}"]
    assert [len(result["trials"]) for result in read_search_results(directory)] == [6]

    executor.should_fail = lambda run: False
    assert not tune_on_esol(directory, 14).failures
    assert read_search_results(directory)[0] == read_search_results(baseline_directory)[0]
    # Only the failed trial was executed twice.
    assert len(executor.trial_runs) == 14 + 1
    tables = write_report([STUDIES["molecules"]], RecordIndex(directory)).tables
    assert list(tables) == ["molecules", "molecules-tuned-6", "molecules-tuned-14"]


def test_shared_run_is_searched_once_and_reported_only_in_tuned_studies(executor, directory):
    tune_on_esol(directory, 3, study_names=("overview", "channels"))
    assert len(executor.trial_runs) == 3
    studies = [STUDIES[name] for name in ("overview", "molecules", "channels")]
    tables = write_report(studies, RecordIndex(directory)).tables
    assert "molecules" in tables
    assert tables.keys() - STUDIES.keys() == {"overview-tuned-3", "channels-tuned-3"}
    search_paths = set(directory.path.glob("tuned/*/*.json"))
    assert len(search_paths) == 2 and search_paths < set(directory.list_auxiliary_paths())


def test_diverged_trial_counts_toward_budget_and_is_not_selected(executor, directory):
    executor.should_fail = lambda run: run.settings.lr > 0.003
    executor.is_failure_permanent = True
    assert not tune_on_esol(directory, 14).failures
    (result,) = read_search_results(directory)
    assert len(result["trials"]) == 14 and None in [trial["val"] for trial in result["trials"]]
    assert result["overrides"].get("lr", 0) <= 0.003
