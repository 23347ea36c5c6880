"""Looking up the cost of a run in estimates.csv."""

from dataclasses import replace

import pytest

from bench.core.run import Run
from bench.execution.cost_table import look_up_cost
from datamodules.catalog import DATASETS
from models.catalog import MODELS

ESOL_GCN = Run(DATASETS["esol"], "random", MODELS["gcn"])


@pytest.mark.parametrize("split", ["sparse", "dense"])
@pytest.mark.parametrize("overrides", [{}, {"form": "A"}])
def test_trial_uses_closest_row(split, overrides):
    """The two forms of EGNN differ thirtyfold, so their average would be wrong for both."""
    run = Run(DATASETS["cora"], split, MODELS["egnn"], overrides=overrides)
    trial = replace(run, overrides={**overrides, "lr": 0.0123, "dropout": 0.1, "epochs": 7})
    assert look_up_cost(trial) == look_up_cost(run)


def test_unlisted_split_uses_other_splits():
    dataset = replace(ESOL_GCN.dataset, splits={"new": ()})
    cost = look_up_cost(replace(ESOL_GCN, dataset=dataset, split="new"))
    assert cost == pytest.approx(look_up_cost(ESOL_GCN), rel=0.3)


@pytest.mark.parametrize(("dataset", "split"), [("cora", "dense"), ("esol", "random")])
def test_unlisted_dataset_uses_same_model_on_same_kind_of_data(dataset, split):
    run = Run(DATASETS[dataset], split, MODELS["mpnn"])
    unlisted = replace(run, dataset=replace(run.dataset, name="new"))
    assert 1 / 4 < look_up_cost(unlisted).epoch_seconds / look_up_cost(run).epoch_seconds < 4


def test_unlisted_model_uses_other_models_on_same_dataset():
    model = replace(MODELS["gcn"], name="new")
    small, large = (
        look_up_cost(Run(DATASETS[name], "random", model)).epoch_seconds
        for name in ("freesolv", "tox21")
    )
    assert 5 < large / small < 30


def test_constant_has_negligible_cost_on_every_dataset():
    runs = (Run(each, each.resolve_split(), MODELS["constant"]) for each in DATASETS.values())
    assert all(sum(look_up_cost(run)) < 1 for run in runs)
