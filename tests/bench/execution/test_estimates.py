"""Estimates of training time, and the cache of measured costs."""

import json
import re
from dataclasses import replace

import pytest

from bench.core.keys import compute_run_key
from bench.core.run import Run
from bench.execution import cost_cache
from bench.execution.config import ExecutionConfig
from bench.execution.cost_cache import measure_costs, read_cost
from bench.execution.cost_table import RunCost
from bench.execution.estimates import apply_cost, estimate_seconds
from bench.execution.plan import describe_plan, estimate_plan, plan_runs
from bench.execution.shards import select_shard
from bench.selection.models import resolve_model
from bench.store.index import RecordIndex
from bench.store.records import Record
from bench.tuning.estimates import estimate_searches
from datamodules.catalog import DATASETS
from datamodules.common.atomic import write_file
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from models.catalog import MODELS

FAILING_MODEL = """
from torch import nn

class Net(nn.Module):
    def __init__(self, info):
        print("output of the model", flush=True)
        {statement}
"""


@pytest.fixture
def run(molecule_file, tmp_path, monkeypatch):
    """A run on custom data, with an empty cache."""
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    dataset, _ = prepare_file(FileOptions(molecule_file))
    overrides = {"epochs": 200, "patience": 39}
    return Run(dataset, dataset.resolve_split(), MODELS["gcn"], overrides=overrides)


def write_cost(run, *cost):
    write_file(cost_cache._get_cost_path(run), json.dumps(cost))


def list_seeds(run, count):
    return [replace(run, seed=seed) for seed in range(count)]


@pytest.mark.parametrize(
    ("epochs", "patience", "expected"),
    [
        (200, None, (200, 200, 200)),
        (20, 40, (20, 20, 20)),
        (100, 49, (50, 100, 100)),
        (200, 39, (40, 100, 200)),
        (1000, 9, (10, 100, 1000)),
    ],
)
def test_epoch_counts_span_early_stopping(epochs, patience, expected):
    overrides = {"epochs": epochs, "patience": patience}
    run = Run(DATASETS["esol"], "random", MODELS["gcn"], overrides=overrides)
    assert apply_cost(run, RunCost(5, 2))[:3] == tuple(5 + 2 * count for count in expected)


def test_forest_estimate_ignores_epochs():
    run = Run(DATASETS["esol"], "random", MODELS["rf"])
    assert estimate_seconds(replace(run, overrides={"epochs": 3})) == estimate_seconds(run)


def test_plan_line_has_range_and_excludes_unmeasured_runs(run, directory):
    runs = [*list_seeds(run, 3), replace(run, model=MODELS["gat"])]
    plan = plan_runs(RecordIndex(directory), runs)
    assert describe_plan(plan) == "4 runs, 4 to train"
    write_cost(run, 0, 1)
    assert describe_plan(plan) == (
        "4 runs, 4 to train, about 5 min on one core (2 min to 10 min, depending on early "
        "stopping), excluding 1 run without a timing"
    )
    assert estimate_seconds(runs[2]) == 100


def test_current_records_take_precedence_over_cost(run, directory):
    runs, source = list_seeds(run, 5), RecordIndex(directory).source
    write_cost(run, 0, 1)
    for each, seconds in zip(runs, (10, 20, 999), strict=False):
        key = "outdated" if seconds == 999 else compute_run_key(each, source)
        directory.write_record(Record.from_run(each, key, scores={"val": 1}, seconds=seconds))
    assert estimate_plan(plan_runs(RecordIndex(directory), runs[2:])) == (45, 45, 45, 0)


def test_cost_is_shared_only_by_runs_of_equal_cost(run, molecule_file):
    write_cost(run, 1, 2)
    assert read_cost(replace(run, seed=4, overrides={"lr": 0.5, "epochs": 3})) == (1, 2)
    assert not read_cost(replace(run, overrides={"widths": [512]}))
    molecule_file.write_text(molecule_file.read_text() + "40,CCCCCCCC,note,1001\n")
    assert not read_cost(replace(run, dataset=prepare_file(FileOptions(molecule_file))[0]))


def test_shards_ignore_measured_costs(run, directory):
    runs = [*list_seeds(run, 3), *list_seeds(replace(run, model=MODELS["mlp"]), 2)]
    plan = plan_runs(RecordIndex(directory), runs)
    expected = select_shard(plan, "1/2").runs
    write_cost(runs[-1], 0, 1000)
    assert select_shard(plan, "1/2").runs == expected


def test_search_estimate_counts_trials_at_their_own_cost(run, monkeypatch):
    def write_costs(runs, config):
        for each in {each.config_id: each for each in runs}.values():
            write_cost(each, 1 if each.changed_settings else 100, 0)

    monkeypatch.setattr("bench.tuning.estimates.measure_costs", write_costs)
    runs = list_seeds(replace(run, model=MODELS["rf"], overrides={}), 2)
    # Each search has the defaults in its first trial and in both final runs.
    assert estimate_searches(runs, 5, ExecutionConfig()).expected == 2 * (3 * 100 + 4)


@pytest.mark.parametrize("statement", ["raise ValueError", "import os; os._exit(1)"])
def test_measure_costs_skips_failing_model_and_caches_others(run, tmp_path, capfd, statement):
    (path := tmp_path / "net.py").write_text(FAILING_MODEL.format(statement=statement))
    failing = replace(run, model=resolve_model(f"{path}:Net"))
    write_file(cost_cache._get_cost_path(run), "damaged")
    measure_costs([failing, *list_seeds(run, 2)], ExecutionConfig())
    assert read_cost(failing) is None
    assert (cost := read_cost(run)).epoch_seconds > 0
    measure_costs([run], ExecutionConfig())
    assert read_cost(run) == cost
    assert "".join(capfd.readouterr()) == "Timing a few steps of 2 configurations\n"


def test_measure_costs_prepares_no_data(run, capfd):
    measure_costs([Run(DATASETS["esol"], "random", MODELS["chebnet"])], ExecutionConfig())
    assert "Timing" not in capfd.readouterr().err


def test_dry_run_and_training_share_one_measurement(bench, molecule_file, tmp_path):
    command = ("compare", molecule_file, "--model", "mlp", "--seeds", 1, "--epochs", 2)
    environment = {"BENCH_CACHE": str(tmp_path / "cache")}
    dry_run = bench(*command, "--dry-run", env=environment)
    assert "Timing a few steps of 2 configurations" in dry_run.stderr
    assert re.fullmatch(r"2 runs, 2 to train, about \d+ s on one core\n", dry_run.stdout)
    assert not (tmp_path / "results").exists()
    stderr = bench(*command, "--workers", 1, env=environment).stderr
    assert dry_run.stdout in stderr and "Timing" not in stderr
