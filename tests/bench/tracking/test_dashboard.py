import json
from dataclasses import replace

import pytest

from bench.cli.tracking import create_dashboard
from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.tracking.tracker import Tracker
from datamodules.common.errors import InputError
from datamodules.common.source import LOADED_SOURCE
from tests.bench.tracking.offline_runs import read_offline_runs


def test_dashboard_is_saved_once_and_uses_logged_keys(
    finished_directory, server, monkeypatch, capsys
):
    run_id = "motif-star_random_mlp_quick_0"
    with monkeypatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        with Tracker() as tracker:
            tracker.mirror_runs(finished_directory, [run_id])
    run = read_offline_runs(finished_directory)[run_id]

    for _ in range(2):
        create_dashboard(finished_directory.path)
    (view,) = server.views.values()
    assert f"{server.url}/lab/gnn-bench?nw=" in capsys.readouterr().out
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    assert [section["name"] for section in sections] == list(STUDIES)
    motifs_section = json.dumps(next(each for each in sections if each["name"] == "motifs"))
    for key in ("motifs/motif-star_random/test", "motifs/motif-star_random/val_score"):
        assert key in motifs_section
        assert key in run.summary | run.history[0]
    assert "tables/motifs-likeness" in motifs_section
    assert "figures/motifs-hidden-graphs" in motifs_section


def test_dashboard_selects_only_current_runs(fake_results, server):
    current, outdated, untrained, *_ = STUDIES["motifs"].list_runs(quick=False)
    fake_results.add_run(current, 0.5)
    create_dashboard(fake_results.directory.path)
    extra_seed = replace(current, seed=42)
    fake_results.add_run(extra_seed, 0.5)
    fake_results.add_run(outdated, 0.5, key="outdated-key")
    create_dashboard(fake_results.directory.path)

    (view,) = server.views.values()
    (runset,) = json.loads(view["spec"])["section"]["runSets"]
    key_filter, summary_filter = runset["filters"]["filters"]
    assert (key_filter["key"], key_filter["op"]) == ({"section": "config", "name": "key"}, "IN")
    for run in (current, outdated, untrained, extra_seed):
        assert compute_run_key(run, LOADED_SOURCE) in key_filter["value"]
    assert "outdated-key" not in key_filter["value"]
    assert (summary_filter["connector"], summary_filter["value"]) == ("OR", "summary")


def test_dashboard_with_rejected_api_key(finished_directory, server):
    server.status_code = 401
    with pytest.raises(ConnectionError, match="did not save"):
        create_dashboard(finished_directory.path)


def test_dashboard_without_api_key(finished_directory, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    with pytest.raises(InputError, match="wandb login"):
        create_dashboard(finished_directory.path)
