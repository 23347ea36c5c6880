"""Models that `compare` saved in format 1 give the same predictions."""

import json

import numpy as np
import pytest

from bench.predict.ensemble import predict_file
from bench.store.checkpoints import Checkpoint
from datamodules.custom.options import FileOptions
from tests.compatibility.project import FLOAT32_TOLERANCE, MANIFEST, run_in_one_process
from tests.support.custom_files import format_molecule_table
from tests.support.spellings import generate_spelling

CASES = MANIFEST["predictions"]


@pytest.fixture(scope="module")
def prediction_process(original_project, tmp_path_factory):
    """The output directory and the standard error of one process that ran every case."""
    output_directory = tmp_path_factory.mktemp("predictions")
    commands = [
        {"arguments": [*case["arguments"], "--output", str(output_directory / f"{name}.jsonl")]}
        for name, case in CASES.items()
    ]
    return output_directory, run_in_one_process(original_project, commands).stderr


@pytest.mark.parametrize("case_name", CASES)
def test_predict_reproduces_stored_predictions(prediction_process, case_name):
    output_directory, stderr = prediction_process
    output_path = output_directory / f"{case_name}.jsonl"
    assert output_path.exists(), stderr
    actual_rows = map(json.loads, output_path.read_text(encoding="utf-8").splitlines())
    for actual, expected in zip(actual_rows, CASES[case_name]["rows"], strict=True):
        # A later release may add columns, and reword the reason for a missing prediction.
        assert bool(actual["reason"]) == bool(expected["reason"])
        for column in expected.keys() - {"reason"}:
            value = expected[column]
            if isinstance(value, float | list):
                value = pytest.approx(value, **FLOAT32_TOLERANCE)
            assert actual[column] == value, column


def predict_smiles(project, model, smiles, directory):
    """Return the table for `smiles` from the first saved `model`, and that model's stored rows."""
    case = next(case for name, case in CASES.items() if f"molecules-y_random_{model}_" in name)
    (path := directory / "new.csv").write_text(format_molecule_table(smiles))
    checkpoint = Checkpoint.open(project / case["arguments"][1])
    return predict_file([checkpoint], FileOptions(path)), case["rows"]


@pytest.mark.parametrize("model", ["strong", "gcn", "weave", "rf"])
def test_every_spelling_gets_stored_prediction_of_plain_smiles(original_project, model, tmp_path):
    rng = np.random.default_rng(0)
    rows = [row for row in CASES["ensemble"]["rows"] if not row["reason"]]
    spellings = [generate_spelling(row["smiles"], rng) for row in rows for _ in range(8)]
    table, stored_rows = predict_smiles(original_project, model, spellings, tmp_path)
    expected = np.repeat([row["predicted_y"] for row in stored_rows if not row["reason"]], 8)
    assert table["predicted_y"].to_numpy(float) == pytest.approx(expected, **FLOAT32_TOLERANCE)


def test_migrated_strong_model_ignores_stereochemistry(original_project, tmp_path):
    smiles = ["CC=CC(N)O", "C/C=C/[C@H](N)O", "C/C=C\\[C@@H](N)O"]
    table, _ = predict_smiles(original_project, "strong", smiles, tmp_path)
    assert table["predicted_y"].to_numpy(float) == pytest.approx(table["predicted_y"][0], rel=1e-6)


def test_unseen_elements_are_inferred_from_atom_pairs(original_project, tmp_path):
    table, _ = predict_smiles(original_project, "gcn", ["NCCCl", "BrCCO", "[He]"], tmp_path)
    assert list(table["warning"]) == ["", "not seen in training: Br", "not seen in training: He"]
