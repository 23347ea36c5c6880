import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bench.cli.app import app
from datamodules.common.errors import InputError


def test_out_of_fold_command_keeps_ids_and_matches_stored_predictions(
    train_on_file, load_test_predictions, directory, molecule_file
):
    header, *lines = molecule_file.read_text().splitlines()
    molecule_file.write_text("\n".join([header, "invalid,C(C,note,1", *lines]))
    expected = defaultdict(dict)
    for seed in range(4):
        run, _ = train_on_file(molecule_file, seed=seed)
        for index, (value,) in zip(*load_test_predictions(run), strict=True):
            expected[str(index)][seed] = value
    output_path = molecule_file.with_name("out.jsonl")
    arguments = ["predict", directory.path, molecule_file, "--out-of-fold", "--output", output_path]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.stderr
    table = pd.DataFrame(map(json.loads, output_path.read_text().splitlines())).set_index("id")
    assert set(table.index[table["predicted_y"].notna()]) == set(expected)
    for row_id, value_by_seed in expected.items():
        mean = np.mean(list(value_by_seed.values()))
        assert table["predicted_y"][row_id] == pytest.approx(mean, abs=2e-3)
        assert table["test_seeds"][row_id] == " ".join(map(str, value_by_seed))
    assert table["reason"]["invalid"] == "rejected by RDKit"
    assert set(table["reason"].drop([*expected, "invalid"])) <= {"in no seed's test subset"}


@pytest.mark.parametrize("selection", [slice(None, None, -1), slice(2)])
def test_out_of_fold_rejects_other_rows(train_on_file, predict_with_runs, molecule_file, selection):
    run, _ = train_on_file(molecule_file, "constant")
    header, *lines = molecule_file.read_text().splitlines()
    molecule_file.write_text("\n".join([header, *lines[selection]]))
    with pytest.raises(InputError, match="needs the training file"):
        predict_with_runs([run], molecule_file, is_out_of_fold=True)


def test_out_of_fold_rnas(train_on_file, predict_with_runs, load_test_predictions, rna_file):
    run, _ = train_on_file(rna_file, "gcn")
    rows, expected = load_test_predictions(run)
    cells = predict_with_runs([run], rna_file, is_out_of_fold=True)["predicted_decay"]
    assert cells.notna().sum() == len(rows)
    actual = [value for row in rows for value in cells[row][:8]]
    assert actual == pytest.approx(expected[:, 0], abs=1e-5)
