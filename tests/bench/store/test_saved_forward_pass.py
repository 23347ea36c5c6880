"""A checkpoint loads only with the forward pass that it was trained with."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.numpy import load_file, save_file

from bench.core.keys import get_run_unit
from bench.core.revisions import Revision
from bench.core.run import Run
from bench.predict.checkpoints import CheckpointFilter, select_checkpoints
from bench.store.checkpoints import METADATA_KEY, Checkpoint, serialize_checkpoint
from bench.store.probe import build_probe_graphs
from bench.store.records import Record
from datamodules import DATASETS
from datamodules.common.errors import InputError
from datamodules.common.source import PACKAGES, ROOT, SourceSnapshot
from datamodules.task import RMSE, Channel, DataInfo
from models import MODELS
from models.gcn import GCN, GCNConv
from tests.equivalence.trees import write_revisions
from tests.models.cases import (
    ALL_VARIANTS,
    REPRESENTATIVE_DATASETS,
    build_small_model,
    parametrize_cases,
)
from tests.support.samples import load_sample

CUSTOM_MODELS = """
import torch

class Caching(torch.nn.Module):
    def __init__(self, info):
        super().__init__()
        self.linear, self.first_node_count = torch.nn.Linear(info.features, info.outputs), None

    def forward(self, batch):
        self.first_node_count = self.first_node_count or batch.num_nodes
        x = self.linear(batch.x[batch.ptr[:-1]])
        return x + torch.rand_like(x)

class OneHotOnly(Caching):
    def forward(self, batch):
        assert (batch.x == batch.x.round()).all()
        return super().forward(batch)
"""


@pytest.fixture
def checkpoint(train_on_file, directory, molecule_file):
    run, _ = train_on_file(molecule_file, "gcn")
    return Checkpoint.open(directory.get_weights_path(run.id))


@pytest.fixture
def source_root(tmp_path, monkeypatch):
    """A copy of the source in which GCN and MLP are certified. Revisions are read from it."""
    root = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, root / package, ignore=shutil.ignore_patterns("*.pyc"))
    source, revisions = SourceSnapshot(root), {}
    for name in ("gcn", "mlp"):
        unit = get_run_unit(Run(DATASETS["esol"], "random", MODELS[name]))
        revisions[unit.name] = Revision(source.compute_fingerprint(*unit.targets), "certified")
    write_revisions(root, revisions)
    monkeypatch.setattr("bench.store.certification.LOADED_SOURCE", SourceSnapshot(root))
    return root


@pytest.fixture
def checkpoint_without_probe(checkpoint):
    header = checkpoint.header.model_dump(mode="json", exclude={"checksum", "probe_outputs"})
    save_file(load_file(checkpoint.path), checkpoint.path, {METADATA_KEY: json.dumps(header)})
    return Checkpoint.open(checkpoint.path)


def append_statement(path):
    path.write_text(f"{path.read_text()}\nIS_EDITED = True\n")


@parametrize_cases(REPRESENTATIVE_DATASETS, ALL_VARIANTS)
def test_every_model_saves_and_reproduces_probe_outputs(tmp_path, dataset, name, settings):
    model = build_small_model(name, load_sample(dataset), **settings)
    run = Run(DATASETS[dataset], DATASETS[dataset].resolve_split(), MODELS[name])
    record = Record.from_run(run, "key")
    record.settings = model.settings.model_dump(mode="json")
    rng_state = torch.get_rng_state()
    (path := tmp_path / "weights").write_bytes(serialize_checkpoint(model, run.model, record, {}))
    assert torch.equal(torch.get_rng_state(), rng_state)
    checkpoint = Checkpoint.open(path)
    assert checkpoint.header.probe_outputs
    assert type(checkpoint.load_model()) is type(model)


def test_probe_graphs_are_unchanged():
    channels = (Channel("direction", 3), Channel("type", 5))
    info = DataInfo(("molecules",), "graph", RMSE, 20, 6, channels, 1)
    digest, later_extras = hashlib.sha256(), []
    for each in (info, replace(info, alphabets=(4, 16)), replace(info, variables=5)):
        graphs = build_probe_graphs(each)
        categories = graphs.categories[graphs.edge_type]
        tensors = [graphs.x, graphs.edge_index, graphs.edge_attr, categories]
        later_extras += [graphs.extras.pop(name) for name in ("atom_stereo", "descriptors")]
        for tensor in (*tensors, *graphs.extras.values()):
            digest.update(tensor.numpy().tobytes())
    assert digest.hexdigest()[:16] == "c0d6a493fdea18b8", "Saved models depend on these graphs."
    for tensor in (
        *later_extras,
        *build_probe_graphs(replace(info, tags=("rna",))).extras.values(),
    ):
        digest.update(tensor.numpy().tobytes())
    assert digest.hexdigest()[:16] == "9b5695836bba5942", "Saved models depend on these extras."


@pytest.mark.parametrize(("factor", "is_rounding"), [(1 + 1e-6, True), (1.02, False)])
def test_load_model_with_edited_layer(checkpoint, monkeypatch, factor, is_rounding):
    forward = GCNConv.forward
    monkeypatch.setattr(GCNConv, "forward", lambda *args: forward(*args) * factor)
    if is_rounding:
        assert isinstance(checkpoint.load_model(), GCN)
    else:
        with pytest.raises(InputError, match="forward pass of GCN has changed"):
            checkpoint.load_model()


def test_load_model_with_edited_decoding(checkpoint, monkeypatch):
    monkeypatch.setattr(GCN, "decode_outputs", lambda self, outputs: outputs)
    with pytest.raises(InputError, match="forward pass of GCN has changed"):
        checkpoint.load_model()


def test_load_model_with_edited_training(checkpoint, source_root, monkeypatch):
    append_statement(source_root / "models/gcn.py")
    monkeypatch.setattr(GCN, "compute_regression_loss", lambda self, x, y: (x - y).abs())
    assert isinstance(checkpoint.load_model(), GCN)


def test_load_model_with_corrupted_tensor(checkpoint):
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match="does not match its checksum"):
        checkpoint.load_model()


@pytest.mark.parametrize(("class_name", "has_probe"), [("Caching", True), ("OneHotOnly", False)])
def test_load_custom_model_leaves_no_probe_state(
    train_on_file, directory, molecule_file, tmp_path, class_name, has_probe
):
    (path := tmp_path / "stateful.py").write_text(CUSTOM_MODELS)
    run, _ = train_on_file(molecule_file, f"{path}:{class_name}")
    checkpoint = Checkpoint.open(directory.get_weights_path(run.id))
    assert bool(checkpoint.header.probe_outputs) == has_probe
    assert checkpoint.load_model().net.first_node_count is None


def test_load_model_without_probe_rejects_edited_model(checkpoint_without_probe, source_root):
    append_statement(source_root / "models/gcn.py")
    with pytest.raises(InputError, match="source of GCN has an uncertified edit"):
        checkpoint_without_probe.load_model()


@pytest.mark.parametrize(
    ("edited_file", "message_count"), [("models/mlp.py", 0), ("bench/core/training.py", 1)]
)
def test_load_model_without_probe_accepts_other_edits(
    checkpoint_without_probe, source_root, directory, edited_file, message_count
):
    append_statement(source_root / edited_file)
    name = str(checkpoint_without_probe.path)
    (checkpoint,), messages = select_checkpoints(name, directory, CheckpointFilter())
    assert len(messages) == message_count
    assert isinstance(checkpoint.load_model(), GCN)
