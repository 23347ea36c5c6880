"""Profiling, with a clock that counts work instead of time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.tree import DecisionTreeRegressor
from torch.utils._python_dispatch import TorchDispatchMode

from bench.core.run import Run
from bench.core.training import train_run
from bench.execution import profiling
from bench.execution.estimates import apply_cost
from bench.execution.profiling import profile_run, subsample_graphs, time_suite_epochs
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from models import GCN, MODELS
from tests.support.custom_files import TARGET_VALUES, format_molecule_table
from tests.support.samples import load_sample


class WorkClock(TorchDispatchMode):
    """Each tensor operation takes 10 µs, and 10 ns for each element of its result."""

    seconds = 0.0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.seconds += 1e-5 + 1e-8 * (result.numel() if torch.is_tensor(result) else 0)
        return result

    def measure_call(self, function, *args):
        start = self.seconds
        with self:
            result = function(*args)
        return result, self.seconds - start


@pytest.fixture
def clock(monkeypatch):
    clock = WorkClock()
    monkeypatch.setattr(profiling, "read_clock", lambda device="cpu": clock.seconds)
    monkeypatch.setattr(profiling, "TIMED_SECONDS", 0)
    return clock


@pytest.fixture
def file_options(tmp_path, smiles, tu_directory, rna_file, network_files):
    (molecules := tmp_path / "molecules.csv").write_text(
        format_molecule_table(smiles * 4, y=TARGET_VALUES)
    )
    rng, nodes, edges = np.random.default_rng(0), tmp_path / "many.csv", tmp_path / "weighted.csv"
    columns = dict(id=range(1000), x=rng.random(1000), label=rng.choice(list("abc"), 1000))
    pd.DataFrame(columns).to_csv(nodes, index=False)
    source, target = rng.integers(1000, size=(2, 3000))
    pd.DataFrame(dict(source=source, target=target, weight=rng.random(3000))).to_csv(edges)
    return {
        "molecules": FileOptions(molecules),
        "tu": FileOptions(tu_directory),
        "rna": FileOptions(rna_file),
        "small-graph": FileOptions(network_files[0], edges=network_files[1]),
        "large-graph": FileOptions(nodes, edges=edges),
    }


def build_run(options, model, **overrides):
    dataset, _ = prepare_file(options)
    return Run(dataset, dataset.resolve_split(), MODELS[model], 100, overrides)


@pytest.mark.parametrize(
    ("data", "model", "overrides"),
    [
        ("molecules", "gcn", {"batch_size": 8}),
        ("molecules", "mpnn", {}),
        ("tu", "rwnn", {}),
        ("rna", "gat", {}),
        ("small-graph", "gcn", {}),
        ("small-graph", "egcn", {"keep": 0.9}),
        ("large-graph", "gcn", {}),
        ("large-graph", "egnn", {}),
    ],
)
def test_estimate_on_custom_data_is_within_factor_of_three(
    clock, file_options, data, model, overrides
):
    run = build_run(file_options[data], model, epochs=16, patience=3, **overrides)
    cost, profile_seconds = clock.measure_call(profile_run, run)
    _, seconds = clock.measure_call(train_run, run, torch.device("cpu"))

    estimate = apply_cost(run, cost)
    assert 1 / 3 < estimate.expected / seconds < 3
    assert 0.8 * estimate.minimum < seconds < 1.2 * estimate.maximum
    assert profile_seconds < 2 * cost.fixed_seconds + 4 * cost.epoch_seconds


def test_profile_extrapolates_from_few_batches(clock, file_options):
    run = build_run(file_options["molecules"], "gcn", batch_size=4, epochs=2, patience=None)
    cost, profile_seconds = clock.measure_call(profile_run, run)
    _, seconds = clock.measure_call(train_run, run, torch.device("cpu"))

    assert apply_cost(run, cost).expected == pytest.approx(seconds, rel=0.3)
    assert profile_seconds < 0.2 * seconds


@pytest.mark.parametrize("max_graphs", [40, 4000])
def test_forest_profile_extrapolates_trees_and_graphs(clock, file_options, monkeypatch, max_graphs):
    fit_tree = DecisionTreeRegressor._fit

    def fit_and_count(tree, x, *args, **kwargs):
        clock.seconds += 1e-3 * len(x) * np.log(len(x))
        return fit_tree(tree, x, *args, **kwargs)

    monkeypatch.setattr(DecisionTreeRegressor, "_fit", fit_and_count)
    monkeypatch.setattr(profiling, "MAX_FITTED_GRAPHS", max_graphs)
    run = build_run(file_options["molecules"], "rf", trees=80)
    cost, profile_seconds = clock.measure_call(profile_run, run)
    _, seconds = clock.measure_call(train_run, run, torch.device("cpu"))

    longer = replace(run, overrides={**run.overrides, "epochs": 5})
    assert apply_cost(longer, cost).expected == pytest.approx(seconds, rel=0.1)
    assert profile_seconds < 0.11 * seconds


def test_time_suite_epochs_stops_after_slow_first_epoch():
    data = load_sample("esol")
    model = GCN(data.info)
    epoch_seconds = time_suite_epochs(model, data, min_seconds=1000, max_warmup_seconds=-1)
    assert (len(model.curve), len(epoch_seconds)) == (1, 1)


def test_time_suite_epochs_omits_first_epoch_and_ignores_epoch_limit():
    data = load_sample("esol")
    model = GCN(data.info, epochs=1)
    epoch_seconds = time_suite_epochs(model, data, min_seconds=0)
    assert (len(model.curve), len(epoch_seconds)) == (2, 1)


def test_subsample_graphs_shrinks_subsets_in_proportion():
    data = load_sample("esol")
    original = {name: set(indices) for name, indices in data.subsets.items()}
    assert subsample_graphs(data, max_train_graphs=8) == 0.5
    assert [len(data.subsets[name]) for name in ("train", "val", "test")] == [8, 1, 1]
    assert all(set(data.subsets[name]) < original[name] for name in original)


def test_subsample_graphs_keeps_all_nodes_of_single_graph():
    data = load_sample("cora")
    train_nodes = set(data.subsets["train"])
    assert subsample_graphs(data, max_train_graphs=1) == 1
    assert set(data.subsets["train"]) == train_nodes
