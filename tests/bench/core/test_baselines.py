import json

import pytest

from bench.core.baselines import (
    BASELINES,
    SEARCH_SEEDS,
    TRIAL_COUNT,
    build_molecule_study,
    build_node_study,
)
from bench.core.matrix import STUDIES
from bench.core.search_results import load_searches
from datamodules import DATASETS
from datamodules.common.errors import InputError

SEARCHES = load_searches()


@pytest.mark.parametrize("study", [build_node_study({}), build_molecule_study({})])
def test_columns_without_search_are_marked_untuned(study):
    assert all(column.label.endswith(" (untuned)") for column in study.columns)


@pytest.mark.parametrize("name", BASELINES)
def test_only_searched_columns_lack_untuned_mark(name):
    for column in STUDIES[name].columns:
        assert ("untuned" in column.label) != (column.dataset.name in SEARCHES)


def test_node_study_has_three_layers_and_mlp_on_eight_public_splits():
    runs = list(STUDIES["node-baselines"].list_runs(seed_count=1))
    layers = [getattr(run.settings, "layer", run.model.name) for run in runs]
    assert layers == ["gcn", "gat", "sage", "mlp"] * 8
    assert {run.split for run in runs} == {"public"}


def test_edge_channel_claim_compares_runs_that_differ_only_in_layer():
    study = STUDIES["molecule-baselines"]
    rows, ((egcn_label, gcn_label),) = {row.label: row for row in study.rows}, study.claims[0].pairs
    for column in study.columns:
        egcn, gcn = (column.list_runs(rows[k], False)[0].settings for k in (egcn_label, gcn_label))
        assert (egcn.layer, gcn.layer) == ("egcn", "gcn")
        assert egcn.model_copy(update={"layer": "gcn"}) == gcn


@pytest.mark.parametrize("name", BASELINES)
def test_quick_runs_train_at_most_two_epochs(name):
    assert max(run.settings.epochs for run in STUDIES[name].list_runs(quick=True)) == 2


@pytest.mark.parametrize("dataset_name", SEARCHES)
def test_committed_search_matches_declaration(dataset_name):
    (baselines,) = (each for each in BASELINES.values() if dataset_name in each.recipes)
    search, metric = SEARCHES[dataset_name], DATASETS[dataset_name].metric
    assert (search.split, search.metric) == (baselines.split, metric.name)
    assert (search.trial_count, tuple(search.seeds)) == (TRIAL_COUNT, SEARCH_SEEDS)
    first_trials = {name: row.trials[0].overrides for name, row in search.rows.items()}
    assert first_trials == baselines.recipes[dataset_name]
    select_best = max if metric.higher_is_better else min
    for row in search.rows.values():
        best = row.trials[row.best_trial]
        assert best.val == select_best(trial.val for trial in row.trials if trial.val is not None)
        assert row.settings.items() >= best.overrides.items()


def test_load_searches_rejects_unequal_trial_counts(tmp_path):
    trial = {"overrides": {}, "val": 0.5, "val_by_seed": [0.5]}
    search = {"command": "", "split": "", "metric": "", "seeds": [100], "environments": []}
    rows = {
        name: {"trials": [trial] * count, "best_trial": 0, "settings": {}}
        for name, count in (("gcn", 2), ("gat", 3))
    }
    (tmp_path / "cora.json").write_text(json.dumps(search | {"rows": rows}))
    with pytest.raises(InputError, match=r"(?s)cora\.json is damaged.*same number of trials"):
        load_searches(tmp_path)
