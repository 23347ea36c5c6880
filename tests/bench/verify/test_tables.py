import pytest

from bench.core.matrix import STUDIES
from tests.bench.verify.support import (
    RUN_ID,
    edit_csv,
    increase_test_score,
    list_mismatches,
    reduce_to_csv,
    run_verify,
)


def test_edited_score_in_runs_csv(valid_results):
    edit_csv(valid_results / "runs.csv", increase_test_score)
    (mismatch,) = list_mismatches(valid_results)
    assert f"runs.csv: {RUN_ID} in motifs has test" in mismatch


@pytest.mark.parametrize("is_csv_only", [False, True])
def test_deleted_row_in_runs_csv(valid_results, is_csv_only):
    def delete_row(rows):
        rows[:] = [row for row in rows if row["run"] != RUN_ID]

    edit_csv(valid_results / "runs.csv", delete_row)
    if is_csv_only:
        reduce_to_csv(valid_results)
    (mismatch,) = list_mismatches(valid_results)
    assert f"runs.csv lacks {RUN_ID}" in mismatch


def test_edited_model_in_csv_only_directory(valid_results):
    reduce_to_csv(valid_results)
    edit_csv(valid_results / "runs.csv", lambda rows: rows[0].update(model="gat"))
    (mismatch,) = list_mismatches(valid_results)
    assert "does not match its checksum" in mismatch


@pytest.mark.parametrize("name", ["motifs.md", "motifs.tex", "latex/motifs.tex", "report.html"])
def test_edited_text_file(valid_results, name):
    path = valid_results / name
    text = path.read_text(encoding="utf-8")
    path.write_text(text.replace("Cycle motif", "Wheel motif", 1), encoding="utf-8")
    (mismatch,) = list_mismatches(valid_results)
    assert f"{name}: line" in mismatch
    assert "Wheel" in mismatch


def test_edited_mean_and_verdict(valid_results):
    edit_csv(valid_results / "motifs.csv", lambda rows: rows[1].update(mean=0.99))
    edit_csv(valid_results / "verdicts.csv", lambda rows: rows[0].update(verdict="supported"))
    mean_mismatch, verdict_mismatch = list_mismatches(valid_results)
    assert "motifs.csv: line 3 (GCN, Cycle motif) has mean '0.99'" in mean_mismatch
    assert "verdicts.csv: line 2" in verdict_mismatch


def test_spreadsheet_formatting_and_crlf_are_accepted(valid_results):
    def format_as_spreadsheet(rows):
        for row in rows:
            row.update(test=f"{float(row['test']):.15g}", quick=row["quick"].upper())

    edit_csv(valid_results / "runs.csv", format_as_spreadsheet)
    markdown_path = valid_results / "motifs.md"
    markdown_path.write_bytes(markdown_path.read_bytes().replace(b"\n", b"\r\n"))
    assert "No mismatch" in run_verify(valid_results)
    reduce_to_csv(valid_results)
    assert "No mismatch" in run_verify(valid_results)


def test_unconverged_cell_in_csv_only_directory(fake_results):
    study = STUDIES["planetoid"]
    curve = {"val_score": [0.5] * 199 + [0.8]}
    fake_results.add_cell(study.columns[0], study.rows[0], [0.8] * 3, epochs=200, curve=curve)
    fake_results.write_report(study)
    assert "Not converged" in (fake_results.path / "planetoid.md").read_text()
    reduce_to_csv(fake_results.path, "planetoid.csv", "planetoid.md")
    assert "Table files recomputed: 2" in run_verify(fake_results.path)
