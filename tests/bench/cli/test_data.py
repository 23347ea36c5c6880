"""The commands `prepare` and `splits`."""

import io

import numpy as np
import pandas as pd

import datamodules


def test_prepare_reports_ready_and_missing_datasets(bench, tmp_path):
    environment = {"BENCH_DATA": "", "BENCH_CACHE": str(tmp_path / "cache")}
    process = bench("prepare", "motif-star", "--dataset", "esol", status=1, env=environment)
    assert process.stdout == f"Ready in {tmp_path / 'cache'}: motif-star\n"
    assert datamodules.DATASETS["esol"].splits["random"][0].url in process.stderr


def test_splits_of_custom_file_keep_source_row_numbers(bench, molecule_file):
    # This makes the SMILES of row 3 invalid.
    molecule_file.write_text(molecule_file.read_text().replace("\n3,", "\n3,("))
    table = pd.read_csv(io.StringIO(bench("splits", molecule_file, "--seeds", 2).stdout))
    assert list(table["row"]) == [0, 1, 2, *range(4, 40)]
    expected = pd.read_csv(molecule_file).drop(3).reset_index(drop=True)
    assert table[["smiles", "y"]].equals(expected[["smiles", "y"]])
    subsets = datamodules.load_file(molecule_file, seed=1).subsets
    for name in ("train", "val", "test"):
        assert list(np.flatnonzero(table["seed_1"] == name)) == list(subsets[name])


def test_splits_of_built_in_dataset(bench, tmp_path, real_data):
    bench("splits", "freesolv", "--seeds", 1, "--output", "splits.csv")
    table = pd.read_csv(tmp_path / "splits.csv")
    source = pd.read_csv(real_data / "freesolv/SAMPL.csv")
    assert np.allclose(table["expt"], source["expt"][table["row"]])
    test_indices = np.random.RandomState(0).permutation(len(table))[int(0.9 * len(table)) :]
    assert set(np.flatnonzero(table["seed_0"] == "test")) == set(test_indices)


def test_splits_omit_rows_with_declared_missing_code(bench, molecule_file):
    molecule_file.write_text(molecule_file.read_text().replace(",note 0,1000.5", ",note 0,-999"))
    table = pd.read_csv(io.StringIO(bench("splits", molecule_file, "--missing", -999).stdout))
    assert list(table["row"]) == list(range(1, 40))


def test_prepare_computes_descriptors_only_on_request(bench, tmp_path, real_data):
    environment = {"BENCH_CACHE": str(tmp_path / "cache")}
    command = ("prepare", "freesolv", "--data", real_data, "--workers", 1)
    bench(*command, env=environment)
    assert not list(tmp_path.glob("cache/prepared/descriptors-*"))
    process = bench(*command, "--descriptors", env=environment)
    assert "Computing the descriptors of 639 molecules" in process.stderr
    assert len(list(tmp_path.glob("cache/prepared/descriptors-*"))) == 1
