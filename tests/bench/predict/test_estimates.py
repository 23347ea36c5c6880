"""Intervals, calibrated probabilities and the domain, from saved models."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from bench.store.checkpoints import METADATA_KEY, Checkpoint
from datamodules.common.errors import InputError
from tests.support.custom_files import RINGS, TARGET_VALUES, format_molecule_table

CISPLATIN = "N.N.Cl[Pt]Cl"
SMILES = [
    head + "C" * length + ring
    for head in ("CO", "N", "CS", "Cl", "OC(=O)")
    for length in (1, 2, 3)
    for ring in RINGS
]


@pytest.fixture
def train_forests(train_on_file, tmp_path):
    def train_forests(seed_count=3, **columns):
        (path := tmp_path / "train.csv").write_text(format_molecule_table(SMILES, **columns))
        options = dict(settings={"trees": 10}, targets=tuple(columns))
        return [train_on_file(path, "rf", seed, **options)[0] for seed in range(seed_count)]

    return train_forests


@pytest.fixture
def predict_smiles(predict_with_runs, tmp_path):
    def predict_smiles(runs, smiles, **options):
        (path := tmp_path / "new.csv").write_text(format_molecule_table(smiles))
        return predict_with_runs(runs, path, **options).set_index("smiles")

    return predict_smiles


def edit_encoding(path, edit):
    header = Checkpoint.open(path).header.model_dump(mode="json")
    edit(header["encoding"])
    save_file(load_file(path), path, {METADATA_KEY: json.dumps(header)})


def test_single_run_has_split_conformal_interval(train_forests, predict_smiles, directory):
    (run,) = train_forests(1, a=TARGET_VALUES, b=["", *TARGET_VALUES[:6]])
    with np.load(directory.get_predictions_path(run.id)) as stored:
        errors = abs(stored["test"] - stored["test_y"])
    shutil.rmtree(directory.get_predictions_path(run.id).parent)
    row = predict_smiles([run], ["NCCc1ccccc1"], coverage=0.75).iloc[0]
    assert not row["warning"]
    for target, residuals in zip("ab", errors.T, strict=True):
        residuals = np.sort(residuals[~np.isnan(residuals)])
        radius = residuals[int(np.ceil(0.75 * (len(residuals) + 1))) - 1]
        center, name = row[f"predicted_{target}"], f"predicted_{target}"
        actual = row[f"{name}_lower"], row[f"{name}_upper"]
        assert actual == pytest.approx((center - radius, center + radius), abs=1e-5)


def test_interval_is_empty_with_too_few_test_rows(train_forests, predict_smiles, capsys):
    table = predict_smiles(train_forests(1, y=TARGET_VALUES), ["CCO"], coverage=0.99)
    assert table["predicted_y_lower"].tolist() == [None] and table["predicted_y"].notna().all()
    assert "too few test labels" in capsys.readouterr().err


@pytest.mark.parametrize("coverage", [0, 1, 90, float("nan")])
def test_invalid_coverage_is_rejected(train_forests, predict_smiles, coverage):
    with pytest.raises(InputError, match="--coverage must be between 0 and 1"):
        predict_smiles(train_forests(1, y=TARGET_VALUES), ["CCO"], coverage=coverage)


def test_regression_outside_domain_is_flagged_and_uncertain(train_forests, predict_smiles):
    runs = train_forests(y=[text.count("c") + text.count("Cl") + 0.5 for text in SMILES])
    chain, dissimilar = "N" + "C" * 60, "O=S=O"
    table = predict_smiles(runs, [*SMILES[:12], CISPLATIN, chain, dissimilar])
    assert table["nearest_similarity"][:12].tolist() == [1] * 12
    assert table["warning"][:12].tolist() == [""] * 12
    assert "not seen in training: Pt" in table["warning"][CISPLATIN]
    assert "larger than every training molecule" in table["warning"][chain]
    assert table["warning"][dissimilar].startswith("dissimilar to the training molecules")
    widths = table["predicted_y_upper"] - table["predicted_y_lower"]
    for values in (widths, table["predicted_y_std"]):
        assert values[12:].min() > values[:12].max()


@pytest.mark.parametrize(("classes", "column"), [("01", "predicted_y"), ("abc", "probability_b")])
def test_probability_outside_domain_is_class_frequency(
    train_forests, predict_smiles, classes, column
):
    labels = [
        classes[1] if "Cl" in text else classes[2 % len(classes) * ("N" in text)] for text in SMILES
    ]
    table = predict_smiles(train_forests(y=labels), [*SMILES[66:78], CISPLATIN])
    assert table[column][CISPLATIN] == pytest.approx(0.2, abs=0.02)
    assert table[column]["ClCc1ccccc1"] > 0.7
    stds = table[f"{column}_std"].astype(float)
    label_std = (0.2 * 0.8) ** 0.5
    assert stds.median() < label_std / 2 and stds[CISPLATIN] > label_std - 0.02
    assert not any(name.endswith("_lower") for name in table.columns)


def test_calibration_removes_confidence_in_random_labels(train_forests, predict_smiles):
    labels = np.random.default_rng(0).integers(2, size=len(SMILES))
    probabilities = predict_smiles(train_forests(5, y=labels), SMILES)["predicted_y"]
    assert probabilities.between(0.3, 0.7).all()


def test_model_without_calibration_data_predicts(train_forests, predict_smiles, directory, capsys):
    runs = train_forests(2, y=TARGET_VALUES)
    expected = predict_smiles(runs, SMILES[:3])
    edit_encoding(
        directory.get_weights_path(runs[1].id), lambda entries: entries.pop("calibration")
    )
    actual = predict_smiles(runs, SMILES[:3])
    assert actual.equals(expected[["predicted_y", "predicted_y_std", "warning", "reason"]])
    assert "no calibration data" in capsys.readouterr().err


def test_damaged_calibration_data_is_rejected(train_forests, predict_smiles, directory):
    def damage_text(encoding):
        text = encoding["calibration"]
        encoding["calibration"] = text[:-1500] + text[-1500:-1480].swapcase() + text[-1480:]

    (run,) = train_forests(1, y=TARGET_VALUES)
    edit_encoding(directory.get_weights_path(run.id), damage_text)
    with pytest.raises(InputError, match="is damaged"):
        predict_smiles([run], ["CCO"])
