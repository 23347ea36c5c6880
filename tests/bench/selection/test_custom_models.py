"""Models from users' files, named as `FILE.py:Class`."""

import pickle
import sys

import pytest

import datamodules
from bench.core import training
from bench.core.keys import compute_run_key
from bench.core.run import Run
from bench.selection.models import resolve_model
from datamodules.common.errors import InputError
from datamodules.common.source import LOADED_SOURCE

LINEAR_MODEL_TEMPLATE = """
from torch import nn

class Net(nn.Module):
    def __init__(self, info):
        super().__init__()
        self.linear = nn.LazyLinear(info.outputs)

    def forward(self, batch):
        nodes = self.linear(batch.x)
        return {expression}
"""
GAT_SUBCLASS = """
from models import GAT as Base

class Middle(Base):
    pass

class Net(Middle):
    def __init__(self, info, scale=1.0, **settings):
        super().__init__(info, **settings)
        self.scale = scale
"""


def make_run(model_name, **overrides):
    dataset = datamodules.DATASETS["motif-star"]
    return Run(dataset, "random", resolve_model(model_name), overrides=overrides)


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_documented_model_trains_on_graph_and_node_tasks(
    train_on_file, model_file, molecule_file, network_files
):
    node_file, edge_file = network_files
    for path, options, feature_count, output_count in (
        (molecule_file, {}, 75, 1),
        (node_file, {"edges": edge_file}, 3, 3),
    ):
        _, record = train_on_file(path, f"{model_file}:MyNet", settings={"width": "8"}, **options)
        assert record.status == "ok", record.error
        assert record.parameters == (2 * feature_count + 1) * 8 + (2 * 8 + 1) * 8 + 9 * output_count


def test_key_depends_on_file_and_local_imports_but_not_comments(model_file):
    (package := model_file.with_name("helpers")).mkdir()
    (package / "outer.py").write_text("from .inner import SCALE\n")
    (package / "inner.py").write_text("SCALE = 1\n")
    model_file.write_text(
        f"from helpers.outer import SCALE\n{model_file.read_text()}    scale = SCALE\n"
    )

    def load_key_and_scale():
        run = make_run(f"{model_file}:MyNet")
        return compute_run_key(run, LOADED_SOURCE), run.model.file.load_class().scale

    original_key, _ = load_key_and_scale()
    replace_text(model_file, "class MyNet", "# Two layers.\nclass MyNet")
    assert load_key_and_scale() == (original_key, 1)

    replace_text(model_file, "relu", "tanh")
    edited_key, scale = load_key_and_scale()
    assert edited_key != original_key and scale == 1

    replace_text(package / "inner.py", "1", "2")
    key, scale = load_key_and_scale()
    assert key not in (original_key, edited_key) and scale == 2


def test_pickled_run_includes_model_source(model_file):
    replace_text(model_file, "width=64", "width=7")
    run = make_run(f"{model_file}:MyNet")
    expected_key = compute_run_key(run, LOADED_SOURCE)
    model_file.unlink()
    restored_run = pickle.loads(pickle.dumps(run))
    assert compute_run_key(restored_run, LOADED_SOURCE) == expected_key
    _, model = training.build_data_and_model(restored_run)
    assert model.net.head.in_features == 7


@pytest.mark.parametrize(
    ("expression", "status", "message"),
    [
        ("nodes", "failed", "a tensor of shape [2, 1] was expected: a row for each graph"),
        ("nodes", "failed", "global_mean_pool"),
        ("nodes[batch.ptr[:-1], 0]", "failed", "returned shape [2], but"),
        ("nodes, None", "failed", "returned <class 'tuple'>"),
        ("nodes[batch.ptr[:-1]]", "ok", ""),
    ],
)
def test_output_shape_is_validated(
    train_on_file, molecule_file, tmp_path, expression, status, message
):
    (path := tmp_path / "net.py").write_text(LINEAR_MODEL_TEMPLATE.format(expression=expression))
    _, record = train_on_file(molecule_file, f"{path}:Net")
    assert record.status == status and message in record.error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self, info,", "self, info, depth,", "calls MyNet(info)"),
        ("self, batch", "self, x, edge_index", "calls MyNet.forward(batch)"),
        ("batch.x", "batch.y", "no attribute 'y'"),
    ],
)
def test_model_with_incompatible_interface(
    train_on_file, molecule_file, model_file, old, new, message
):
    replace_text(model_file, old, new)
    _, record = train_on_file(molecule_file, f"{model_file}:MyNet")
    assert message in record.error


def test_scores_are_independent_of_import_side_effects(train_on_file, molecule_file, model_file):
    """Only the first run imports the file, and so only that run calls `manual_seed`."""
    replace_text(
        model_file, "class MyNet", "import random, torch\ntorch.manual_seed(5)\nclass MyNet"
    )
    replace_text(model_file, "self.second(x,", "self.second(x * random.random(),")
    first, second = (train_on_file(molecule_file, f"{model_file}:MyNet")[1] for _ in range(2))
    assert first.status == "ok" and first.scores == second.scores


def test_model_with_progress_bar_leaks_no_semaphore(bench, model_file):
    replace_text(model_file, "class MyNet", "import tqdm\ntqdm.tqdm(disable=True)\nclass MyNet")
    process = bench("train", "--dataset", "motif-star", "--model", f"{model_file}:MyNet", "--quick")
    assert "leaked" not in process.stderr


def test_subclass_with_name_of_built_in_model(train_on_file, molecule_file, tmp_path):
    path = tmp_path / "models.py"
    path.write_text("import models.gcn\nclass GCN(models.gcn.GCN): pass")
    custom_run, custom_record = train_on_file(molecule_file, f"{path}:GCN")
    built_in_run, built_in_record = train_on_file(molecule_file, "gcn")
    assert custom_run.id != built_in_run.id
    assert custom_record.status == "ok" and custom_record.scores == built_in_record.scores
    assert custom_run.model.file.suite_modules == ("models.gcn",)


def test_subclass_inherits_and_extends_settings(tmp_path):
    (path := tmp_path / "nets.py").write_text(GAT_SUBCLASS)
    _, model = training.build_data_and_model(make_run(f"{path}:Net", heads="2", scale="3"))
    assert (model.settings, model.scale) == (make_run("gat", heads="2").settings, 3)


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        (":Mynet", "Did you mean 'MyNet'"),
        ("", "my_model.py:MyNet"),
        (".py:MyNet", "no Python file"),
    ],
)
def test_resolve_model_with_invalid_name(model_file, suffix, message):
    with pytest.raises(InputError, match=message):
        resolve_model(f"{model_file}{suffix}")


def test_resolve_model_with_syntax_error(model_file):
    replace_text(model_file, "class MyNet", "class")
    with pytest.raises(InputError, match="line 5"):
        resolve_model(f"{model_file}:MyNet")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"widht": 3}, "Did you mean 'width'"), ({"width": "wide"}, "valid integer")],
)
def test_resolve_settings_validates_constructor_arguments(model_file, overrides, message):
    run = make_run(f"{model_file}:MyNet")
    assert run.model.resolve_settings(run.tags, {"width": "3"}).width == 3
    with pytest.raises(InputError, match=message):
        run.model.resolve_settings(run.tags, overrides)


@pytest.mark.usefixtures("molecule_file")
def test_documented_library_example(read_doc_examples, model_file, monkeypatch):
    monkeypatch.chdir(model_file.parent)
    monkeypatch.syspath_prepend(model_file.parent)
    exec(read_doc_examples("python")[1], namespace := {})
    sys.modules.pop("my_model")
    model, trainer = namespace["model"], namespace["trainer"]
    assert len(model.curve) == 5

    data = datamodules.load("motif-star", seed=0)
    logits, labels = training.predict_subset(model, data, "test")
    accuracy = (logits.argmax(1) == labels).float().mean().item()
    assert trainer.callback_metrics["test_accuracy"].item() == pytest.approx(accuracy)
