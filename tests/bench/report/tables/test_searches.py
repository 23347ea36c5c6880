from bench.core.baselines import NODE_BASELINES, build_node_study
from bench.core.search_results import DatasetSearch, RowSearch, ScoredTrial
from bench.report.tables import searches


def test_search_table_distinguishes_tuned_and_untuned_rows(fake_results, monkeypatch):
    trials = [ScoredTrial(overrides={}, val=val, val_by_seed=[val]) for val in (0.5, 0.75)]
    row = RowSearch(trials=trials, best_trial=1, settings={"lr": 0.25})
    search = DatasetSearch(
        command="bench search",
        split="public",
        metric="accuracy",
        seeds=[100],
        environments=[],
        rows=dict.fromkeys(NODE_BASELINES.recipes["cora"], row),
    )
    monkeypatch.setattr(searches, "load_searches", lambda: {"cora": search})
    table = searches.build_search_table(fake_results.load_results(build_node_study({})))
    assert table.rows[0] == ["Cora", "GCN layer", "2", "75.0", "lr=0.25"]
    assert table.rows[4][:4] == ["Citeseer", "GCN layer", "0", "untuned"]
    assert [table.data[index]["command"] for index in (0, 4)] == ["bench search", None]
