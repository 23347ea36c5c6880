"""The committed reference results, and the tables in the docs that quote them."""

import csv
import re
import subprocess

import pytest

from bench.analysis.claims import UNDECIDED
from datamodules.common.source import ROOT

REFERENCE_DIRECTORY = ROOT / "results/reference"
MAX_COMMITTED_BYTES = 20_000_000


def read_reference_csv(file_name):
    with (REFERENCE_DIRECTORY / file_name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_markdown_table(page_path, first_header):
    """Return the first table that starts with `first_header`, as {row label: {header: text}}."""
    page = (ROOT / page_path).read_text(encoding="utf-8")
    lines = re.search(rf"^\| {first_header} \|.*\n(\|.*\n)+", page, re.MULTILINE)[0].splitlines()
    headers, _, *rows = ([text.strip() for text in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(headers, row, strict=True)) for row in rows}


def format_score(cell):
    """Format a row of a study's CSV file as `mean ± std`."""
    mean, std = float(cell["mean"]), float(cell["std"])
    if cell["metric"] == "accuracy":
        return f"{100 * mean:.1f} ± {100 * std:.1f}"
    return f"{mean:.3f} ± {std:.3f}"


def test_reference_tables_match_records(bench):
    """After a change to the report's code, run `bench report --out results/reference`."""
    assert "No mismatch." in bench("verify", REFERENCE_DIRECTORY).stdout


def test_reference_has_no_failed_or_quick_runs():
    runs = read_reference_csv("runs.csv")
    assert {(run["status"], run["quick"]) for run in runs} == {("ok", "False")}


def test_reference_tuned_table_is_complete():
    cells = read_reference_csv("overview-tuned-4.csv")
    # Six models, with default and tuned settings, on two data sets.
    assert len(cells) == 6 * 2 * 2
    assert {cell["missing"] for cell in cells} == {"0"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a Git clone")
def test_reference_has_no_large_committed_files():
    file_names = subprocess.check_output(["git", "ls-files"], cwd=REFERENCE_DIRECTORY, text=True)
    paths = [REFERENCE_DIRECTORY / file_name for file_name in file_names.splitlines()]
    assert not {path.suffix for path in paths} & {".npz", ".safetensors", ".log"}
    assert 0 < sum(path.stat().st_size for path in paths) < MAX_COMMITTED_BYTES


def test_readme_scores_match_overview_study():
    table = read_markdown_table("README.md", "Data")
    cells = read_reference_csv("overview.csv")
    assert set(table) == {cell["column"] for cell in cells}
    for cell in cells:
        expected = format_score(cell)
        if cell["outside_paper"] == "True":
            expected += "†"
        if cell["best"] == "True":
            expected = f"**{expected}**"
        elif cell["tied_with_best"] == "True":
            expected += " ≈"
        assert table[cell["column"]][cell["row"]] == expected


def test_readme_verdicts_match_reference():
    table = read_markdown_table("README.md", "Claim")
    rows = read_reference_csv("verdicts.csv")
    expected = {row["claim"]: row["verdict"] for row in rows if row["verdict"] != UNDECIDED}
    assert {claim: row["Verdict"] for claim, row in table.items()} == expected


@pytest.mark.parametrize("dataset_label", ["FreeSolv", "ESOL", "Lipophilicity"])
def test_chemprop_comparison_matches_molecules_study(dataset_label):
    table = read_markdown_table("docs/own-data.md", "Data")
    cells = {(cell["row"], cell["column"]): cell for cell in read_reference_csv("molecules.csv")}
    expected = format_score(cells["Strong default", dataset_label])
    assert table[dataset_label]["RMSE, `strong`"] == expected
