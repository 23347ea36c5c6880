"""The commands `compare` and `predict`, and `run` with a study file.

Each command takes seconds to start, so a test covers a sequence of commands.
"""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from bench import load_results


def read_comparison_tables(directory):
    return {end: (directory / f"compare.{end}").read_text() for end in ("md", "tex", "csv")}


def test_compare_keeps_control_until_another_is_named(bench, tmp_path, molecule_file):
    command = ("compare", molecule_file, "--model", "rf", "--set", "trees=3", "--seeds", 3)
    path = tmp_path / "results/solubility/compare-control.csv"
    bench(*command, "--control", "Constant")
    assert pd.read_csv(path)[["row", "control"]].values.tolist() == [["RF, trees=3", "Constant"]]
    path.unlink()
    bench(*command)
    assert list(pd.read_csv(path)["control"]) == ["Constant"]
    bench(*command, "--control", "rf")
    assert list(pd.read_csv(path)["control"]) == ["RF, trees=3"]


def test_compare_predict_and_report_with_special_characters(
    bench, tmp_path, molecule_file, model_file
):
    # The target's name is a spreadsheet formula, and the last SMILES is invalid.
    molecule_file.write_text(molecule_file.read_text().replace(",y\n", ",=1+1\n") + "99,C(C,,1\n")
    model_file = model_file.rename(model_file.with_name("a_b&c<d>.py"))
    output_directory = tmp_path / "results/solubility"
    models = ("--model", "strong", "--model", f"{model_file.name}:MyNet")
    command = ("compare", molecule_file.name, *models, "--seeds", 2, "--epochs", 3, "--workers", 1)
    process = bench(*command)
    assert "rejected by RDKit: line 42 'C(C'" in process.stderr and "Constant" in process.stdout
    runs = load_results(output_directory)
    assert len(runs) == 6 and set(runs["status"]) == {"ok"} and runs["test"].max() < 5

    model_file.write_text(model_file.read_text().replace("relu", "tanh"))
    assert "6 runs, 2 to train" in bench(*command).stderr

    table = pd.read_csv(io.StringIO(bench("predict", output_directory, molecule_file).stdout))
    assert list(table["id"]) == [*range(40), 99] and table["reason"][40] == "rejected by RDKit"
    assert np.abs(table["predicted_=1+1"] - table["'=1+1"])[:40].max() < 5

    tables = read_comparison_tables(output_directory)
    assert r"a\_b\&c\<d\>" in tables["md"] and r"a\_b\&c\textless{}d" in tables["tex"]
    assert ",=1+1" not in tables["csv"] and "outdated" not in tables["md"]

    # `report` needs neither the user's files, nor the cache, nor the directory's original path.
    for path in (molecule_file, model_file, *output_directory.glob("compare.*")):
        path.unlink()
    moved_directory = shutil.move(output_directory, tmp_path / "moved")
    bench("report", "--out", moved_directory, env={"BENCH_CACHE": str(tmp_path / "empty")})
    assert read_comparison_tables(moved_directory) == tables
    page = (moved_directory / "report.html").read_text()
    assert "c&lt;d&gt;" in page and "c<d>" not in page
    # The two folds test four molecules each.
    assert "Diagnostics of" in page and page.count("data:image/svg+xml") == 8


@pytest.mark.usefixtures("molecule_file", "model_file")
def test_run_with_documented_study_file(bench, tmp_path, read_doc_examples, monkeypatch):
    (tmp_path / "width.toml").write_text(read_doc_examples("toml")[0])
    filters = ("--dataset", "solubility-y", "--dataset", "motif-star", "--seeds", 1)
    bench("run", "width.toml", *filters, "--quick", "--workers", 1, "--out", "results/full")
    table = pd.read_csv(tmp_path / "results/full/width.csv")
    assert list(table["row"].unique()) == ["GCN", "Wide GCN", "MyNet (my_model.py), width=256"]
    assert list(table["runs"]) == [1, 0, 1] * 3

    monkeypatch.chdir(tmp_path)
    exec(read_doc_examples("python")[2], namespace := {})
    assert list(namespace["runs"]["study"]) == ["width"] * 6


def test_invalid_input_exits_with_code_2_and_writes_nothing(bench, tmp_path, molecule_file):
    assert "no file absent.csv" in bench("compare", "absent.csv", status=2).stderr
    process = bench("compare", molecule_file, "--target", "logS", status=2)
    assert "'id', 'smiles', 'note', 'y'" in process.stderr
    assert "no saved model" in bench("predict", ".", molecule_file, status=2).stderr
    assert not (tmp_path / "results").exists()
