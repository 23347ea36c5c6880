"""The commands `all`, `run`, `train` and `tune`."""

import csv
import json
import re
import shutil
import zipfile

import numpy as np
import pytest

from datamodules import DATASETS

STAR_DATASET = ("--dataset", "motif-star")


def read_csv_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.iterdir()}


def test_run_is_deterministic_and_skips_finished_runs(bench, tmp_path):
    command = ("run", "motifs", "--quick", *STAR_DATASET)
    parallel, serial = tmp_path / "parallel", tmp_path / "serial"
    bench(*command, "--workers", 2, "--out", parallel)
    bench(*command, "--model", "egcn", "--model", "gat", "--workers", 1, "--out", serial)
    parallel_scores, serial_scores = (
        {row["run"]: (row["val"], row["test"]) for row in read_csv_rows(path / "runs.csv")}
        for path in (parallel, serial)
    )
    assert (len(parallel_scores), len(serial_scores)) == (14, 4)
    assert serial_scores.items() <= parallel_scores.items()
    for run_id in serial_scores:
        file_name = f"predictions/{run_id}.npz"
        with np.load(serial / file_name) as actual, np.load(parallel / file_name) as expected:
            assert np.array_equal(actual["test"], expected["test"])

    modification_times = get_modification_times(parallel / "records")
    assert "14 runs, 0 to train" in bench(*command, "--out", parallel).stderr
    assert get_modification_times(parallel / "records") == modification_times
    assert (parallel / "motifs-hidden-graphs.pdf").exists()
    assert "QUICK RUN" in (parallel / "motifs.md").read_text()


def test_dry_run_estimate_includes_runs_with_missing_weights(bench, tmp_path):
    command = ("run", "motifs", "--quick", *STAR_DATASET, "--model", "rwnn", "--out", "out")

    def get_counts_and_remaining_time():
        output = bench(*command, "--dry-run").stdout
        cells = re.search(r"^ +motifs +(\d.*)", output, re.MULTILINE)[1].split()
        return list(map(int, cells[:4])), " ".join(cells[-2:])

    counts, total_time = get_counts_and_remaining_time()
    assert counts == [0, 0, 0, 2] and total_time != "0 s"
    bench(*command)
    assert get_counts_and_remaining_time() == ([2, 0, 0, 0], "0 s")
    for name in ("measurements", "weights"):
        shutil.rmtree(tmp_path / "out" / name)
    assert get_counts_and_remaining_time() == ([2, 0, 0, 0], total_time)


def test_run_saves_custom_row_except_in_dry_run(bench, tmp_path, model_file):
    command = ("run", "motifs", "--quick", *STAR_DATASET, "--model", f"{model_file}:MyNet")
    assert "2 runs, 2 to train" in bench(*command, "--dry-run").stdout
    assert not (tmp_path / "results").exists()
    assert "MyNet (my_model.py)" in bench(*command, "--seeds", 1, "--workers", 1).stdout
    assert (tmp_path / "results/quick/studies/motifs.json").exists()


def test_run_with_measurement_only_studies(bench, tmp_path):
    bench("run", "karate", "cost", "--quick")
    megabytes = [
        float(row["megabytes"])
        for row in read_csv_rows(tmp_path / "results/quick/cost.csv")
        if (row["model"], row["varied"]) == ("EGCN", "channels")
    ]
    assert megabytes == pytest.approx([megabytes[0] * factor for factor in (1, 2, 4)], rel=0.2)
    assert len(read_csv_rows(tmp_path / "results/quick/karate.csv")) == 34


def test_run_writes_kaggle_submission_in_sample_order(bench, tmp_path, real_data):
    bench("run", "openvaccine", "--quick", "--model", "sage-gru")
    with zipfile.ZipFile(real_data / "openvaccine/sample_submission.csv.zip") as archive:
        expected_header, *expected = archive.read("sample_submission.csv").decode().splitlines()
    header, *actual = (tmp_path / "results/quick/submission-quick.csv").read_text().splitlines()
    assert header == expected_header and len(actual) == 457_953
    assert [row.partition(",")[0] for row in actual] == [row.partition(",")[0] for row in expected]
    assert (tmp_path / "results/quick/openvaccine-structure.png").exists()


def test_all_skips_datasets_that_cannot_be_downloaded(bench, tmp_path):
    environment = {"BENCH_DATA": "", "BENCH_CACHE": str(tmp_path / "cache")}
    process = bench("all", "--quick", "--model", "mlp", "--seeds", 1, status=1, env=environment)
    trained_names = {row["dataset"] for row in read_csv_rows(tmp_path / "results/quick/runs.csv")}
    assert trained_names == {name for name in DATASETS if name.startswith("motif-")}
    for name in ("cora", "mutag", "proteins"):
        for raw_file in DATASETS[name].splits[DATASETS[name].resolve_split()]:
            assert raw_file.url in process.stderr
            assert str(tmp_path / "cache/raw" / name / raw_file.download_name) in process.stderr


def test_train_with_json_prints_only_the_row(bench):
    options = ("--model", "GIN", "--epochs", 3, "--set", "widths=8,8", "--json")
    row = json.loads(bench("train", *STAR_DATASET, *options).stdout)
    assert (row["epochs"], row["status"], row["metric"]) == (3, "ok", "accuracy")
    assert "widths=8,8" in row["variant"] and row["test"] > 0.5


def test_tune_writes_tuned_table_except_in_dry_run(bench, tmp_path):
    command = ("tune", "motifs", *STAR_DATASET, "--model", "mlp", "--seeds", 1, "--quick")
    assert "3 trials, 3 for each run" in bench(*command, "--dry-run").stdout
    assert not (tmp_path / "results").exists()
    assert "MLP, tuned" in bench(*command, "--devices", "cpu").stdout
    assert (tmp_path / "results/quick/motifs-tuned-3.tex").exists()
