import csv

import pytest

from bench import load_results
from datamodules.common.errors import InputError
from datamodules.common.source import ROOT

REFERENCE_DIRECTORY = ROOT / "results/reference"


def test_load_results_keeps_empty_variant_as_text():
    """`groupby` drops every row that has NaN in a key column."""
    with (REFERENCE_DIRECTORY / "runs.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    runs = load_results(REFERENCE_DIRECTORY)
    assert list(runs["variant"]) == [row["variant"] for row in rows]
    assert runs.groupby(["study", "dataset", "split", "model", "variant"]).size().sum() == len(rows)
    assert (runs["error"] == "").all()


@pytest.mark.parametrize("name", ["null", "NA", "nan", "None", "007", "1e3"])
def test_load_results_parses_names_as_text_and_missing_score_as_nan(tmp_path, name):
    row = dict.fromkeys(["run", "study", "dataset", "split", "model"], name)
    row |= {"variant": "", "error": "", "val": 0.5}
    (tmp_path / "runs.csv").write_text(
        f"{','.join(row)},test\n{','.join(map(str, row.values()))},\n"
    )
    runs = load_results(tmp_path)
    assert runs.loc[0, list(row)].to_dict() == row
    assert runs["test"].dtype == float and runs["test"].isna().all()


def test_load_results_without_report_suggests_command(tmp_path):
    with pytest.raises(InputError, match="bench report --out"):
        load_results(tmp_path)
