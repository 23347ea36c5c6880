import json
import shutil

import numpy as np
import pytest
from scipy.special import expit, softmax
from typer.testing import CliRunner

from bench.cli.app import app
from bench.core import training
from bench.predict.export import write_table
from datamodules.common.errors import InputError
from models import MODELS
from models.model_file import ModelFile
from tests.support.custom_files import TARGET_VALUES, format_molecule_table
from tests.support.spellings import generate_spelling

MOLECULE_MODELS = [name for name, spec in MODELS.items() if spec.applies_to(["molecules"])]


def get_small_settings(model):
    return {"trees": 5} if "trees" in MODELS[model].setting_names else {}


@pytest.mark.parametrize("model", MOLECULE_MODELS)
def test_predict_molecules_matches_stored_predictions(
    model,
    train_on_file,
    predict_with_runs,
    load_test_predictions,
    molecule_file,
    smiles,
    monkeypatch,
):
    run, _ = train_on_file(molecule_file, model, settings=get_small_settings(model))
    rows, expected = load_test_predictions(run)
    # The first molecule has unseen atom and bond types, and the training data is unavailable.
    molecule_file.write_text("\n".join(["smiles", "[Na+].N#C[Se-]", *(smiles[k] for k in rows)]))
    monkeypatch.setenv("BENCH_CACHE", str(molecule_file.with_name("empty")))
    actual = predict_with_runs([run], molecule_file)["predicted_y"].to_numpy(float)
    assert np.isfinite(actual[0])
    assert actual[1:] == pytest.approx(expected[:, 0], abs=2e-3)


def test_predict_ensemble_with_invalid_rows(
    train_on_file, predict_with_runs, molecule_file, tmp_path
):
    runs = [train_on_file(molecule_file, seed=seed)[0] for seed in (0, 1, 2)]
    smiles = ["[]", "CCO", "C(C", "", "C", "OCC"]
    rows = [[f"00{index}", text, "n/a", "1,50"] for index, text in enumerate(smiles)]
    path = tmp_path / "new.csv"
    path.write_text("\n".join(["id;SMILES;reason;y", *map(";".join, rows)]))
    table = predict_with_runs(runs, path)
    assert table.iloc[:, :4].to_numpy().tolist() == rows
    rejected = "rejected by RDKit"
    assert list(table["reason_"]) == [rejected, "", rejected, "empty SMILES", "", ""]
    assert list(table["predicted_y"].isna()) == list(table["reason_"] != "")
    by_seed = np.array([predict_with_runs([run], path)["predicted_y"][1] for run in runs])
    assert table["predicted_y"][[1, 5]].tolist() == pytest.approx([by_seed.mean()] * 2, abs=2e-3)
    assert table["predicted_y_std"][1] == pytest.approx(by_seed.std(ddof=1), abs=2e-3)

    path.write_text("smiles\nC(C\n")
    assert predict_with_runs(runs, path).to_numpy().tolist() == [["C(C", *[None] * 5, "", rejected]]


@pytest.mark.parametrize("max_workers", [1, 2])
def test_predict_preserves_row_order_across_chunks(
    max_workers, train_on_file, predict_with_runs, molecule_file, monkeypatch
):
    run, _ = train_on_file(molecule_file)
    molecule_file.write_text(molecule_file.read_text().replace("CCN", "CC)N"))
    expected = predict_with_runs([run], molecule_file)["predicted_y"].to_numpy(float)
    assert np.isnan(expected).sum() > 6
    monkeypatch.setattr("datamodules.custom.molecules.CHUNK_SIZE", 2)
    monkeypatch.setattr("bench.predict.ensemble.NODES_PER_BATCH", 8)
    table = predict_with_runs([run], molecule_file, max_workers=max_workers)
    assert table["predicted_y"].to_numpy(float) == pytest.approx(expected, abs=2e-3, nan_ok=True)


def test_predict_multiclass_with_class_names(
    train_on_file, predict_with_runs, load_test_predictions, smiles, tmp_path
):
    (path := tmp_path / "classes.csv").write_text(format_molecule_table(smiles, group="abc"))
    run, _ = train_on_file(path)
    rows, logits = load_test_predictions(run)
    table = predict_with_runs([run], path, is_out_of_fold=True).iloc[rows]
    assert list(table["predicted_group"]) == ["abc"[index] for index in logits.argmax(1)]
    assert list(table["probability_b"]) == pytest.approx(softmax(logits, 1)[:, 1], abs=1e-5)


def test_predict_binary_with_class_names(
    train_on_file, predict_with_runs, load_test_predictions, smiles, tmp_path
):
    path = tmp_path / "classes.csv"
    path.write_text(format_molecule_table(smiles, binds=["no", "yes"]))
    run, _ = train_on_file(path)
    rows, logits = load_test_predictions(run)
    table = predict_with_runs([run], path, is_out_of_fold=True).iloc[rows]
    assert list(table["probability_yes"]) == pytest.approx(expit(logits[:, 0]), abs=1e-5)


def test_predict_tu_graphs(train_on_file, predict_with_runs, load_test_predictions, tu_directory):
    run, _ = train_on_file(tu_directory, "gin")
    rows, logits = load_test_predictions(run)
    (tu_directory / "PATHS_graph_labels.txt").unlink()
    modified_row = min(set(range(30)) - set(rows))
    labels = np.loadtxt(path := tu_directory / "PATHS_node_labels.txt", int)
    labels[np.loadtxt(tu_directory / "PATHS_graph_indicator.txt") == modified_row + 1] = 0
    np.savetxt(path, labels, "%d")
    table = predict_with_runs([run], tu_directory, is_out_of_fold=True)
    assert list(table["probability_1"][rows]) == pytest.approx(softmax(logits, 1)[:, 1], abs=1e-5)
    assert table["reason"][modified_row] == "with node_labels that training did not see"
    assert table["predicted_label"][modified_row] is None


def test_predict_rnas(train_on_file, predict_with_runs, load_test_predictions, rna_file, tmp_path):
    run, _ = train_on_file(rna_file, "sage-gru", settings=dict(width=8, embedding=4, layers=1))
    rows, expected = load_test_predictions(run)
    rna_file.write_text(rna_file.read_text() + '{"id": "invalid", "sequence": "ACGU"}\n')
    write_table(predict_with_runs([run], rna_file), output_path := tmp_path / "predicted.jsonl")
    records = list(map(json.loads, output_path.read_text().splitlines()))
    actual = [value for row in rows for value in records[row]["predicted_decay"][:8]]
    assert actual == pytest.approx(expected[:, 0], abs=1e-5)
    assert (records[20]["id"], records[20]["predicted_decay"]) == ("invalid", None)
    assert "structure" in records[20]["reason"]


@pytest.mark.parametrize("model", ["gcn", "gat", "mpnn", "egnn", "rwnn", "egcn", "mlp"])
def test_predict_nodes_of_single_graph(
    model, train_on_file, predict_with_runs, load_test_predictions, network_files
):
    nodes, edges = network_files
    run, _ = train_on_file(nodes, model, edges=edges)
    rows, logits = load_test_predictions(run)
    table = predict_with_runs([run], nodes, edges=edges, is_out_of_fold=True)
    assert list(table["probability_x"][rows]) == pytest.approx(softmax(logits, 1)[:, 0], abs=1e-5)
    assert predict_with_runs([run], nodes, edges=edges)["predicted_label"].notna().all()
    with pytest.raises(InputError, match="--edges"):
        predict_with_runs([run], nodes)


def test_predict_with_custom_model_requires_unchanged_code(
    train_on_file, predict_with_runs, directory, molecule_file, model_file
):
    run, _ = train_on_file(molecule_file, f"{model_file}:MyNet", settings={"width": "8"})
    expected = predict_with_runs([run], molecule_file)
    assert b"GraphConv" not in directory.get_weights_path(run.id).read_bytes()
    copy_path = shutil.copy(model_file, model_file.with_name("copy_of_model.py"))
    model_file.write_text(model_file.read_text().replace("relu", "tanh"))
    with pytest.raises(InputError, match="is not the code"):
        predict_with_runs([run], molecule_file)
    model_file.unlink()
    with pytest.raises(InputError, match=r"--model FILE\.py:MyNet"):
        predict_with_runs([run], molecule_file)
    actual = predict_with_runs([run], molecule_file, ModelFile.parse(f"{copy_path}:MyNet"))
    assert actual.equals(expected)


@pytest.mark.parametrize("model", ["strong", "weave", "rf", "ensemble"])
def test_prediction_is_independent_of_spelling(
    model, train_on_file, predict_with_runs, molecule_file
):
    run, _ = train_on_file(molecule_file, model, settings=get_small_settings(model))
    rng = np.random.default_rng(0)
    molecules = ["CCCCCC", "CC(=O)Nc1ccc(O)cc1", "N[C@@H](C)C(=O)O", "Oc1cc(N(=O)=O)c[nH]1"]
    spellings = [generate_spelling(text, rng) for text in molecules for _ in range(10)]
    molecule_file.write_text(format_molecule_table([*molecules, *spellings]))
    actual = predict_with_runs([run], molecule_file)["predicted_y"].to_numpy(float)
    assert actual[4:] == pytest.approx(actual[:4].repeat(10), rel=2e-7)


def test_predict_reads_column_of_training(train_on_file, predict_with_runs, smiles, tmp_path):
    def predict_content(content, **options):
        path.write_text(content)
        return predict_with_runs([run], path, **options)["predicted_y"].tolist()

    path = tmp_path / "pairs.csv"
    path.write_text(format_molecule_table(["CCO"] * 40, product=smiles, y=TARGET_VALUES))
    run, _ = train_on_file(path, smiles="product")
    expected = predict_content("smiles\nc1ccncc1\n")
    assert predict_content("smiles,product\nCCO,c1ccncc1\n") == expected
    assert predict_content("smiles,product\nc1ccncc1,CCO\n", smiles="smiles") == expected
    assert predict_content("smiles,product\nc1ccncc1,CCO\n") != expected
    with pytest.raises(InputError, match=r"trained on the column 'product'.*--smiles"):
        predict_content("smiles,reactant\nCCO,CCN\n")


def test_predict_warns_of_unseen_atoms(train_on_file, predict_with_runs, smiles, tmp_path):
    path = tmp_path / "salts.csv"
    path.write_text(format_molecule_table([f"{text}.[Na+]" for text in smiles], y=TARGET_VALUES))
    run, _ = train_on_file(path)
    expected = {
        "C(C": "",
        "CCO.[Na+]": "",
        "F[U](F)(F)F": "not seen in training: F, U",
        "[He]": "not seen in training: He",
        "*CC*": "not seen in training: *",
        "C~C": "not seen in training: a dative, quadruple or unspecified bond",
    }
    path.write_text(format_molecule_table(expected))
    table = predict_with_runs([run], path)
    actual = table["warning"].str.replace(r"(; )?dissimilar.*", "", regex=True)
    assert actual.tolist() == list(expected.values())
    assert table["predicted_y"][1:].notna().all()


def test_warning_counts_seeds_that_lack_element(
    train_on_file, predict_with_runs, molecule_file, smiles
):
    molecule_file.write_text(format_molecule_table(["CCBr", *smiles], y=TARGET_VALUES))
    dataset = train_on_file(molecule_file, "constant")[0].dataset
    seed_by_presence = {
        0 in dataset.load_class()(dataset, seed=seed).subsets["train"]: seed for seed in range(30)
    }
    runs = [train_on_file(molecule_file, seed=seed)[0] for seed in seed_by_presence.values()]
    actual = predict_with_runs(runs, molecule_file)["warning"][0]
    assert actual == "not seen in training: Br (1 of 2 seeds)"


BATCH_DEPENDENT_MODEL = """
from torch import nn
from torch_geometric.nn import InstanceNorm, global_max_pool


class Net(nn.Module):
    def __init__(self, info):
        super().__init__()
        self.norm, self.head = InstanceNorm(info.features), nn.Linear(info.features, info.outputs)

    def forward(self, batch):
        return self.head(global_max_pool(self.norm(batch.x), batch.batch))
"""


@pytest.mark.parametrize("suffix", ["", ".squeeze().unsqueeze(1)"])
def test_prediction_of_custom_model_is_independent_of_other_rows(
    train_on_file, predict_with_runs, molecule_file, tmp_path, suffix
):
    def predict_smiles(smiles):
        molecule_file.write_text(format_molecule_table(smiles))
        return predict_with_runs([run], molecule_file)["predicted_y"].tolist()

    (model_path := tmp_path / "net.py").write_text(BATCH_DEPENDENT_MODEL.rstrip() + suffix)
    run, _ = train_on_file(molecule_file, f"{model_path}:Net")
    smiles = ["CCCCCC", "C", "OC(=O)c1ccncc1"]
    assert predict_smiles(smiles) == [predict_smiles([text])[0] for text in smiles]


def test_predict_command_fails_if_no_row_is_predicted(train_on_file, directory, molecule_file):
    run, _ = train_on_file(molecule_file, "constant")
    path = molecule_file.with_name("new.smi")
    arguments = ["predict", str(directory.get_weights_path(run.id)), str(path)]
    for content, expected in (("C(C first\nCCO second\n", 0), ("C(C first\n", 1)):
        path.write_text(content)
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == expected
        assert "C(C,first,,,,,,rejected by RDKit" in result.stdout


def test_predict_names_positive_class_of_each_target(
    train_on_file, predict_with_runs, load_test_predictions, smiles, tmp_path
):
    water, dmso = ["soluble", "insoluble", "insoluble"], ["soluble", "soluble", "insoluble"]
    path = tmp_path / "words.csv"
    path.write_text(format_molecule_table(smiles, water=water, dmso=dmso))
    run, _ = train_on_file(path, targets=("water", "dmso"))
    rows, logits = load_test_predictions(run)
    table = predict_with_runs([run], path, is_out_of_fold=True).iloc[rows]
    is_first_row_positive = training.build_data_and_model(run)[0].packed.y[0, 0]
    positive = "soluble" if is_first_row_positive else "insoluble"
    for target, expected in zip(("water", "dmso"), expit(logits).T, strict=True):
        assert list(table[f"probability_{target}_{positive}"]) == pytest.approx(expected, abs=1e-5)
        assert list(table[f"predicted_{target}"] == positive) == list(expected > 0.5)
