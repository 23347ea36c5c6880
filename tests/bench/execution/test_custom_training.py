"""Training a user's model with its own settings, optimizer and scheduler."""

import pytest
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bench.core.run import Run
from bench.execution import worker
from bench.selection.models import resolve_model
from datamodules import DATASETS

TEMPLATE = """
import torch
from torch import nn, optim
from torch.optim import lr_scheduler
from models.base import GraphModel

class Net({base}):
    def __init__(self, info, {arguments}):
        super().__init__({base_arguments})
        self.linear = nn.Linear(info.features, info.outputs)
        self.register_buffer("call_count", torch.zeros(()))

    def forward(self, batch):
        x = self.linear(batch.x)
        self.call_count += 1
        x = {expression}
        return x.new_zeros(batch.num_graphs, x.shape[1]).index_add(0, batch.batch, x)
{method}
"""
OWN_OPTIMIZER = """
    def configure_optimizers(self):
        optimizer = optim.AdamW(self.parameters(), lr=0.02, weight_decay=0.3)
        return {{"optimizer": optimizer, "lr_scheduler": {scheduler}}}
"""
BASES = ["nn.Module", "GraphModel"]


@pytest.fixture
def train_net(tmp_path, directory):
    """A function that returns a run's record, and the learning rate and decay of each step."""

    def train(base="nn.Module", arguments="", method="", expression="x", **overrides):
        base_arguments = "info" if base == "GraphModel" else ""
        parts = dict(base=base, arguments=arguments, method=method, expression=expression)
        (path := tmp_path / "net.py").write_text(
            TEMPLATE.format(**parts, base_arguments=base_arguments)
        )
        overrides = {"batch_size": 10_000} | overrides
        run = Run(DATASETS["motif-star"], "random", resolve_model(f"{path}:Net"), 0, overrides)
        steps = []

        def record_step(optimizer, *_):
            steps.append(tuple(optimizer.param_groups[0][key] for key in ("lr", "weight_decay")))

        with register_optimizer_step_pre_hook(record_step):
            record = worker.execute_run(run, directory, "cpu", save_weights=True)
        assert record.status == "ok", record.error
        assert directory.read_record(run.id) == record
        return record, steps

    return train


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(("overrides", "lr"), [({}, 0.01), ({"lr": "0.03"}, 0.03)])
def test_constructor_settings_are_used(train_net, base, overrides, lr):
    record, steps = train_net(base, "lr=0.01, epochs=3, weight_decay=0.2", **overrides)
    assert steps == [(lr, 0.2)] * 3
    assert (record.settings["lr"], record.settings["epochs"], record.epochs) == (lr, 3, 3)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(
    ("overrides", "lr", "decay"), [({}, 0.02, 0.3), ({"lr": 0.005, "weight_decay": 0}, 0.005, 0)]
)
def test_own_optimizer_and_scheduler_are_used(train_net, base, overrides, lr, decay):
    method = OWN_OPTIMIZER.format(scheduler="lr_scheduler.LambdaLR(optimizer, lambda k: 0.5**k)")
    record, steps = train_net(base, method=method, epochs=3, **overrides)
    assert steps == [(lr, decay), (lr / 2, decay), (lr / 4, decay)]
    assert record.settings["lr"] == overrides.get("lr", "own")
    expected = {"class": "AdamW", "lr": [lr], "weight_decay": [decay], "schedulers": ["LambdaLR"]}
    assert record.optimizers == [expected]


def test_subclass_of_forest_scores_as_forest(train_on_file, molecule_file, tmp_path):
    (path := tmp_path / "net.py").write_text("import models\nclass Net(models.Forest): pass")
    run, record = train_on_file(molecule_file, f"{path}:Net", settings={"trees": 3})
    _, expected = train_on_file(molecule_file, "rf", settings={"trees": 3})
    assert record.status == "ok" and not run.model.is_iterative and record.optimizers == []
    assert (record.settings, record.scores) == (expected.settings, expected.scores)


def test_lr_override_sets_peak_of_one_cycle_schedule(train_net):
    method = OWN_OPTIMIZER.format(scheduler="lr_scheduler.OneCycleLR(optimizer, 0.1, 10)")
    _, steps = train_net(method=method, epochs=4, lr=0.5)
    assert (steps[0][0], max(steps)[0]) == pytest.approx((0.5 / 25, 0.5))


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("monitor", ["val_loss", "train_loss"])
def test_plateau_scheduler_reads_logged_loss(train_net, base, monitor):
    # No loss improves by this threshold, so the rate halves after every epoch but the first.
    plateau = "lr_scheduler.ReduceLROnPlateau(optimizer, 'min', 0.5, 0, 1e9, 'abs')"
    method = OWN_OPTIMIZER.format(scheduler=f"dict(scheduler={plateau}, monitor={monitor!r})")
    _, steps = train_net(base, method=method, epochs=4)
    assert [lr for lr, _ in steps] == [0.02, 0.02, 0.01, 0.005]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("x", False), ("x + torch.rand_like(x)", False), ("x - x.mean(0)", True)],
)
def test_batch_dependence_is_recorded(train_net, expression, expected):
    record, _ = train_net(expression=expression, epochs=1)
    assert record.is_batch_dependent == expected


def test_batch_dependence_probe_changes_no_result(train_net, directory, monkeypatch):
    def train_and_read_state():
        record, _ = train_net(expression="x - x.mean(0)", epochs=1)
        weights = load_file(directory.get_weights_path(record.run))
        return record.scores, {name: value.tolist() for name, value in weights.items()}

    probed_state = train_and_read_state()
    monkeypatch.setattr(worker, "detect_batch_dependence", lambda *_: False)
    assert train_and_read_state() == probed_state
