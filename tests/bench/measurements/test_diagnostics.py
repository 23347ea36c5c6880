"""Diagnostics of synthetic predictions, which are exact except for one known example."""

import json
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
from torch import tensor

from bench.analysis.diagnostics import load_diagnostics, select_models
from bench.core.matrix import make_row
from bench.core.study import Column, Study
from bench.core.training import TrainingResult
from bench.execution.worker import _serialize_predictions
from bench.measurements.context import MeasurementContext
from bench.measurements.diagnostics import measure_diagnostics
from bench.store.merge import merge_directories
from bench.store.records import MeasurementRecord
from datamodules.common.atomic import write_file
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from tests.bench.report.support import ParsedHTML, read_csv
from tests.support.custom_files import format_molecule_table

MLP, GCN, CONSTANT = map(make_row, ("mlp", "gcn", "constant"))


def build_study(path, rows=(MLP,), **options):
    dataset, _ = prepare_file(FileOptions(path, split="random", **options))
    column = Column("Data", dataset, "random", seed_count=2, source={"path": str(path)})
    return Study("compare", "Compare", rows, [column])


def diagnose(fake_results, study):
    """Return the diagnostics, and the index of the example whose last target is mispredicted."""
    (column,), directory, wrong_example = study.columns, fake_results.directory, None
    fake_results.add_cell(column, MLP, [0.5, 0.5])
    for run in column.list_runs(MLP, False):
        data = run.dataset.load_class()(run.dataset, run.split, run.seed)
        labels = np.concatenate([batch.y for batch in data.build_loader("test")])
        if labels.ndim == 1:
            outputs = 5 * np.eye(data.info.outputs)[labels]
        else:
            outputs = np.nan_to_num(labels if data.info.task == "regression" else 10 * labels - 5)
        if wrong_example is None:
            wrong_example = data.subsets["test"][0]
            if labels.ndim == 1:
                outputs[0] = np.roll(outputs[0], 1)
            else:
                outputs[0, -1] += 8 if data.info.task == "regression" else -2 * outputs[0, -1]
        result = TrainingResult(data, None, {"test": (tensor(outputs), tensor(labels))}, {})
        write_file(directory.get_predictions_path(run.id), _serialize_predictions("key", result))
    (model,) = select_models(fake_results.load_results(study))
    value = measure_diagnostics(MeasurementContext(model.measurement, False, directory, None))
    record = MeasurementRecord(key="key", value=value)
    directory.write_measurement(model.measurement.get_id(False), record)
    return model.load_diagnostics(directory), wrong_example


def count_drawn_nodes(drawing):
    _, nodes = ElementTree.fromstring(drawing)
    return nodes.get("d").count("M")


def test_regression_names_row_of_file_and_draws_molecule(fake_results, tmp_path, smiles):
    # The first row is dropped, so an example's index differs from its row.
    values = [k + 0.5 for k in range(41)]
    (path := tmp_path / "m.csv").write_text(format_molecule_table(["C(C", *smiles], y=values))
    diagnostics, index = diagnose(fake_results, build_study(path))
    (error,), (task,) = diagnostics.worst_errors, diagnostics.tasks
    assert (error.row, error.name) == (index + 1, smiles[index])
    assert error.description[0] == f"measured: {values[index + 1]}"
    assert ElementTree.fromstring(error.drawing.encode()).tag.endswith("svg")
    assert task.scores == pytest.approx([(8**2 / 4) ** 0.5, 0])
    assert (values[index + 1], values[index + 1] + 8) in task.scatter


def test_multitask_report_without_predictions(fake_results, make_fake_results, tmp_path, smiles):
    molecules = [f"{'C' * k}{text}" for k in (1, 3, 5, 7, 9) for text in smiles]
    targets = {"<b>a</b>": [0, 1, "", 1, 0], "=b": [0, 1, 1]}
    (path := tmp_path / "m.csv").write_text(format_molecule_table(molecules, **targets))
    diagnostics, index = diagnose(fake_results, study := build_study(path))
    first, second = diagnostics.tasks
    assert first.scores == [1, 1] and second.scores[0] < second.scores[1] == 1
    assert first.prediction_count < second.prediction_count
    error = diagnostics.worst_errors[0]
    assert (error.row, error.description[0]) == (index, "=b")

    for predictions_path in fake_results.path.glob("predictions/*"):
        predictions_path.unlink()
    merged = make_fake_results()
    merge_directories([fake_results.directory], merged.directory)
    merged.write_report(study)
    rows = read_csv(merged.path / "compare-tasks.csv")
    assert [row["task"] for row in rows] == ["<b>a</b>", "'=b"]
    assert [float(row["mean"]) for row in rows] == [1, fmean(second.scores)]
    html = ParsedHTML(merged.directory.page_path.read_text(encoding="utf-8"))
    assert html.texts.count("ROC curve") == html.texts.count("Precision-recall curve") == 2
    assert html.texts.count("<b>a</b>") >= 2 and "script" not in html.tag_names


def test_tu_graph_is_drawn(fake_results, tu_directory):
    diagnostics, index = diagnose(fake_results, build_study(tu_directory))
    error = diagnostics.worst_errors[0]
    assert error.row == index and count_drawn_nodes(error.drawing) == 3 + index % 4


def test_rna_error_is_over_measured_bases(fake_results, rna_file):
    diagnostics, index = diagnose(fake_results, build_study(rna_file))
    (error,) = diagnostics.worst_errors
    assert error.name == json.loads(rna_file.read_text().splitlines()[index])["id"]
    assert count_drawn_nodes(error.drawing) == 12
    assert diagnostics.tasks[0].prediction_count == 2 * 2 * 8


def test_node_classes_have_recall_and_no_drawing(fake_results, network_files):
    nodes, edges = network_files
    study = build_study(nodes, edges=edges, targets=("label",))
    diagnostics, index = diagnose(fake_results, study)
    error, label = diagnostics.worst_errors[0], "xyz"[index % 3]
    assert (error.name, error.drawing) == (f"n{index}", "")
    assert error.description[0].startswith(f"label: {label} ")
    assert [task.name for task in diagnostics.tasks if min(task.scores) < 1] == [label]


def test_diagnostics_of_replaced_runs_are_not_shown(fake_results, molecule_file):
    diagnose(fake_results, study := build_study(molecule_file))
    assert load_diagnostics(fake_results.load_results(study))
    fake_results.add_cell(study.columns[0], MLP, [0.4])
    assert not load_diagnostics(fake_results.load_results(study))


def test_model_is_selected_on_validation_among_complete_rows(fake_results, molecule_file):
    incomplete, outdated = make_row("gat"), make_row("gin")
    study = build_study(molecule_file, [CONSTANT, incomplete, outdated, MLP, GCN])
    (column,) = study.columns
    fake_results.add_cell(column, CONSTANT, [0.1, 0.1])
    fake_results.add_cell(column, incomplete, [0.1, None])
    fake_results.add_cell(column, outdated, [0.1, 0.1], key="old")
    for row, scores in ((MLP, {"val": 2, "test": 1}), (GCN, {"val": 1, "test": 2})):
        for run in column.list_runs(row, False):
            fake_results.add_run(run, 1, scores=scores)
    (model,) = select_models(fake_results.load_results(study))
    assert model.cell.row == GCN
