import pytest

from bench.analysis.claims import evaluate_claims
from bench.core.matrix import STUDIES
from bench.store.merge import merge_directories

CHANNELS, PLANETOID = STUDIES["channels"], STUDIES["planetoid"]


def add_columns(fake_results, study, columns, rows=None, **options):
    for column in columns:
        for index, row in enumerate(rows or study.rows):
            fake_results.add_cell(
                column, row, [0.9 - index / 10] * len(column.list_seeds()), **options
            )


def add_previous_columns(fake_results, study):
    columns = [column.previous for column in study.columns]
    add_columns(fake_results, study, columns, environment={"protocol": None})


def describe_columns(results):
    return [(column.label, column.split) for column in results.study.columns]


@pytest.mark.parametrize("study", [CHANNELS, PLANETOID])
def test_previous_protocol_reports_complete_cells_and_verdicts(fake_results, study):
    add_previous_columns(fake_results, study)
    results = fake_results.load_results(study)
    assert len(results.records) == len(results.index.records)
    assert all(list(cell.scores_by_seed) == cell.seeds for cell in results.cells)
    assert "no verdict" not in [result.verdict for result in evaluate_claims(results)]


def test_previous_split_stays_until_each_row_is_cross_validated(fake_results):
    add_previous_columns(fake_results, CHANNELS)
    add_columns(fake_results, CHANNELS, CHANNELS.columns[:1], CHANNELS.rows[:-1])
    assert describe_columns(fake_results.load_results(CHANNELS)) == [
        ("FreeSolv", "kfold"),
        ("FreeSolv (random)", "random"),
        ("ESOL", "random"),
    ]
    claim_results = evaluate_claims(fake_results.load_results(CHANNELS))
    assert "no verdict" not in [result.verdict for result in claim_results]
    add_columns(fake_results, CHANNELS, CHANNELS.columns[:1])
    results = fake_results.load_results(CHANNELS)
    assert describe_columns(results) == [("FreeSolv", "kfold"), ("ESOL", "random")]


@pytest.mark.parametrize("seed_count", [9, 10, 29])
def test_unfinished_study_gets_no_verdict(fake_results, seed_count):
    for column in PLANETOID.columns:
        for row in PLANETOID.rows:
            fake_results.add_cell(column, row, [0.8] * seed_count)
    results = fake_results.load_results(PLANETOID)
    assert {len(cell.seeds) for cell in results.cells} == {30}
    assert [result.verdict for result in evaluate_claims(results)] == ["no verdict"]


def test_additional_seed_keeps_verdict_of_previous_protocol(fake_results):
    add_previous_columns(fake_results, PLANETOID)
    fake_results.add_run(PLANETOID.columns[0].list_runs(PLANETOID.rows[0], False, [10])[0], 0.9)
    (result,) = evaluate_claims(fake_results.load_results(PLANETOID))
    assert result.verdict == "contradicted"


def test_new_run_on_previous_split_is_in_no_table(fake_results):
    add_columns(fake_results, CHANNELS, [CHANNELS.columns[0].previous], CHANNELS.rows[:1])
    assert fake_results.load_results(CHANNELS).is_empty


def test_merge_prefers_current_runs_of_every_variant(make_fake_results):
    source, target = make_fake_results(), make_fake_results()
    columns, rows = CHANNELS.columns[:1], CHANNELS.rows[1:2]
    add_columns(source, CHANNELS, columns, rows)
    add_columns(target, CHANNELS, columns, rows, key="outdated")
    merge_directories([source.directory], target.directory)
    assert len(target.load_results(CHANNELS).cells_by_row[1][0].scores) == 10
