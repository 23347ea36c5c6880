"""A results directory of format 1 opens, reports, verifies and merges."""

import json
import re
from collections import Counter

import pytest

from bench import load_results
from tests.compatibility.project import (
    RESULTS,
    extract_project,
    is_run_outdated,
    read_csv,
    run_bench,
)

TABLE_NAMES = (
    *("compare", "datasets", "motifs", "motifs-likeness", "motifs-tuned-3", "overview"),
    *("runs", "study", "study-differences", "verdicts"),
)
KEY_COLUMNS = (
    *("run", "study", "row", "against", "column", "dataset", "split", "model", "variant"),
    *("seed", "stage", "over", "metric", "status"),
)
"""The columns that identify a row, where a table has them. Other text may be reworded."""
TEST_COLUMNS = ("low", "high", "p", "pairs", "p_alone", "standard_error")
"""The results of significance tests, which a report computes under the current protocol."""
TABLE_MISMATCH = re.compile(r"MISMATCH (?!runs\.csv)[\w-]+\.(md|tex|csv|html)\b")


@pytest.fixture(scope="module")
def reported_project(tmp_path_factory):
    """A project whose tables were deleted, and then written again by `report`."""
    project = extract_project(tmp_path_factory.mktemp("reported"))
    for path in (project / RESULTS).glob("*.csv"):
        path.unlink()
    run_bench(project, "report", "--out", RESULTS)
    return project


def parse_numbers(row):
    numbers = {}
    for name, text in row.items():
        if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", text):
            numbers[name] = float(text)
    return numbers


def assert_rows_preserved(actual_rows, expected_rows):
    """Each expected row must be present with the same numbers, except for cells without runs and
    for `TEST_COLUMNS`. New rows and columns are allowed."""
    key_columns = [name for name in KEY_COLUMNS if name in expected_rows[0]]
    rows_by_key = {tuple(row[name] for name in key_columns): row for row in actual_rows}
    for expected in (row for row in expected_rows if row.get("runs") != "0"):
        expected = {name: text for name, text in expected.items() if name not in TEST_COLUMNS}
        key = tuple(expected[name] for name in key_columns)
        actual = {name: rows_by_key[key][name] for name in expected}
        assert parse_numbers(actual) == pytest.approx(parse_numbers(expected), rel=1e-9), key


def read_run_files(directory):
    """Return the content of each file that a merge copies unchanged, by relative path."""
    names = (
        "records",
        "predictions",
        "weights",
        "logs",
        "measurements",
        "tuned/*",
        "trials/records",
    )
    paths = (path for name in names for path in directory.glob(f"{name}/*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("options", "study_names"),
    [([], ["compare", "study"]), (["--quick"], ["motifs"])],
    ids=["full", "quick"],
)
def test_status_counts_stored_runs(original_project, options, study_names):
    stdout = run_bench(original_project, "status", "--out", RESULTS, *options)
    rows_by_study = {cells[0]: cells for cells in map(str.split, stdout.splitlines()) if cells[1:]}
    for study_name in study_names:
        expected = Counter(
            "outdated" if is_run_outdated(row["run"]) else row["status"]
            for row in read_csv(original_project / RESULTS / "runs.csv")
            if row["study"] == study_name
        )
        actual = list(map(int, rows_by_study[study_name][1:4]))
        assert actual == [expected["ok"], expected["failed"], expected["outdated"]], study_name


def test_load_results_matches_records(original_project):
    runs = load_results(original_project / RESULTS)
    paths = (original_project / RESULTS / "records").iterdir()
    records = {path.stem: json.loads(path.read_bytes()) for path in paths}
    assert set(runs["run"]) == records.keys()
    for run in runs.itertuples():
        record = records[run.run]
        assert (run.variant, run.seed, run.status, run.error) == tuple(
            record[name] for name in ("variant", "seed", "status", "error")
        )
        expected_score = record["scores"].get("test", float("nan"))
        assert run.test == pytest.approx(expected_score, nan_ok=True)


@pytest.mark.parametrize("table_name", TABLE_NAMES)
def test_report_preserves_numbers(original_project, reported_project, table_name):
    path = RESULTS / f"{table_name}.csv"
    assert_rows_preserved(read_csv(reported_project / path), read_csv(original_project / path))


def test_report_marks_only_runs_with_new_revision_as_outdated(reported_project):
    # Runs of `train` belong to no study, so a report has no key to compare them with.
    rows = [r for r in read_csv(reported_project / RESULTS / "runs.csv") if r["study"] != "train"]
    actual = {row["run"] for row in rows if row["outdated"] == "True"}
    assert actual == {row["run"] for row in rows if is_run_outdated(row["run"])}


def test_verify_accepts_stored_records_and_predictions(original_project):
    stdout = run_bench(original_project, "verify", RESULTS, exit_codes=(0, 1))
    # Until the next `report`, the text of the tables may differ from what this release writes.
    mismatches = [line for line in stdout.splitlines() if "MISMATCH" in line]
    assert [line for line in mismatches if not TABLE_MISMATCH.search(line)] == []
    rows = read_csv(original_project / RESULTS / "runs.csv")
    finished_count = len({row["run"] for row in rows if row["status"] == "ok"})
    assert re.search(rf"predictions.*\b{finished_count}\b", stdout), stdout


def test_verify_finds_no_mismatch_after_report(reported_project):
    assert "MISMATCH" not in run_bench(reported_project, "verify", RESULTS)


def remove_dataset(directory, name):
    for path in directory.glob(f"*/{name}_*"):
        path.unlink()
    study = json.loads((path := directory / "studies/compare.json").read_text())
    study["columns"] = [column for column in study["columns"] if column["dataset"]["name"] != name]
    path.write_text(json.dumps(study))


def test_report_merges_directories_without_user_files(tmp_path):
    project = extract_project(tmp_path, relocate=False)
    sources, merged = [project / RESULTS, project / "results/variants"], project / "merged"
    # Only one source has directed edges, so the name of the graph stands for different data.
    run_bench(project, "report", *sources, "--out", merged, exit_codes=(2,))
    assert not (merged / "records").exists()
    remove_dataset(sources[1], "nodes-label")
    run_bench(project, "report", *sources, "--out", merged)

    # Both sources have runs of `constant`. Of two equivalent records, the first is kept.
    assert read_run_files(merged) == read_run_files(sources[1]) | read_run_files(sources[0])
    expected_rows = {
        (row["run"], row["study"]): row
        for source in reversed(sources)
        for row in read_csv(source / "runs.csv")
        if (source / "records" / f"{row['run']}.json").exists()
    }
    assert_rows_preserved(read_csv(merged / "runs.csv"), list(expected_rows.values()))
