"""`bench speed` with real workers, on small inputs. No test asserts a duration."""

import csv
import hashlib
import os
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from bench.cli import speed
from bench.cli.app import app
from bench.core.study import Column, Row, Study
from datamodules import DATASETS
from datamodules.common.errors import InputError
from models import MODELS
from tests.support.samples import SMILES, require_gpus


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def run_speed(*args):
    """Run the command in this process, so that it sees patched constants."""
    result = CliRunner().invoke(app, ["speed", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture
def small_data_dir(tmp_path, monkeypatch):
    """Replace Tox21 by 20 molecules, and return the data directory that holds them."""
    tox21 = DATASETS["tox21"]
    targets = tox21.options["targets"][:1]
    lines = [f"smiles,{targets[0]}", *(f"{smiles},{k % 2}" for k, smiles in enumerate(SMILES))]
    content = "\n".join(lines).encode()
    (raw_file,) = tox21.splits["random"]
    path = tmp_path / "data/tox21" / raw_file.name
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    raw_files = (replace(raw_file, sha256=hashlib.sha256(content).hexdigest()),)
    small_tox21 = replace(tox21, splits={"random": raw_files}, options={"targets": targets})
    monkeypatch.setitem(DATASETS, "tox21", small_tox21)
    return tmp_path / "data"


@pytest.mark.parametrize("use_gpu", [False, pytest.param(True, marks=require_gpus(1))])
def test_speed_models_writes_requested_case(bench, tmp_path, use_gpu):
    command = ["speed", "--model", "rwnn", "--dataset", "motif-grid", "--rounds", 1]
    if use_gpu:
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        bench(*command, "--gpu", env={"CUDA_VISIBLE_DEVICES": visible_devices})
    else:
        bench(*command)
    directory, name = tmp_path / "results/speed", "speed-gpu" if use_gpu else "speed"
    assert {path.name for path in directory.glob("[!.]*")} == {f"{name}.csv", f"{name}.md"}
    (row,) = read_csv(directory / f"{name}.csv")
    assert (row["model"], row["dataset"]) == ("rwnn", "motif-grid")
    # PyG has no RWNN, so there is no tuned baseline.
    assert [column for column in row if column.endswith("_ms")] == ["ours_ms", "example_ms"]
    assert row["over_tuned"] == row["best_tuned"] == ""
    # The implementations round differently, so 0 would mean that one was compared with itself.
    assert float(row["difference"]) > 0
    assert row["ours_mb"] != row["example_mb"]
    assert "RWNN, Grid motif" in (directory / f"{name}.md").read_text()


def test_speed_growth_measures_each_case(small_data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "GROWTH_CASES", [("egcn", "cora"), ("gcn", "tox21")])
    monkeypatch.setattr(speed, "GROWTH_FACTOR", 2)
    run_speed("--part", "growth", "--data", small_data_dir, "--out", tmp_path)
    rows = read_csv(tmp_path / "speed-growth.csv")
    assert [(row["model"], row["dataset"]) for row in rows] == speed.GROWTH_CASES
    # Twice the nodes take about 15 MB more for the dense features alone.
    assert float(rows[0]["grown_mb"]) > float(rows[0]["mb"])
    assert "Growth on 2 times the data" in (tmp_path / "speed-growth.md").read_text()


def test_speed_preparation_times_suite_and_deepchem(small_data_dir, tmp_path):
    run_speed("--part", "preparation", "--data", small_data_dir, "--out", tmp_path)
    methods = [row["way"] for row in read_csv(tmp_path / "speed-preparation.csv")]
    assert methods == ["Ours, from the CSV file", "Ours, from the cache", "DeepChem"]


def test_speed_matrix_estimates_each_configuration_once(small_data_dir, tmp_path, monkeypatch):
    tox21 = DATASETS["tox21"]
    rows = [
        Row("MLP", MODELS["mlp"], variants=({}, {"lr": 0.5})),
        Row("RF", MODELS["rf"]),
        Row("Not applicable", MODELS["sage-gru"]),
    ]
    study = Study("first", "", rows, [Column("Tox21", tox21, "random")])
    # As under cross-validation, each seed has only one of the variants.
    monkeypatch.setattr(type(tox21), "has_group_folds", lambda *_: True)
    monkeypatch.setattr(speed, "STUDIES", {"first": study, "second": replace(study, name="second")})
    monkeypatch.setattr(speed, "DATASETS", {"tox21": tox21})
    run_speed("--part", "matrix", "--data", small_data_dir, "--out", tmp_path)
    estimates = read_csv(tmp_path / "speed-matrix.csv")
    assert [(row["model"], row["variant"]) for row in estimates] == [
        ("mlp", ""),
        ("mlp", "lr=0.5"),
        ("rf", ""),
    ]
    assert estimates[0]["seconds"] == estimates[1]["seconds"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--gpu"], "torch sees none"),
        (["--gpu", "--part", "growth"], "without --gpu"),
        (["--model", "gcnn"], "Unknown timed model 'gcnn'. Did you mean 'gcn'"),
        (["--dataset", "mutag"], "Unknown timed dataset 'mutag'"),
        (["--model", "rwnn", "--dataset", "cora"], "not timed on that data set"),
    ],
)
def test_speed_rejects_invalid_options(monkeypatch, args, message):
    monkeypatch.setattr(speed, "count_gpus", lambda: 0)
    with pytest.raises(InputError, match=message):
        run_speed(*args)
