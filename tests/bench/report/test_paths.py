"""No file that the suite did not write is replaced or deleted."""

import os
import shutil
import stat
import threading
from pathlib import Path

import pandas as pd
import pytest

from bench.core.matrix import STUDIES
from bench.core.study import Study
from bench.predict.export import write_table
from bench.report.paths import list_reported_studies, list_study_paths, reserve_report_paths
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from datamodules.common.atomic import remove_stale_temporary_files
from datamodules.common.errors import InputError
from tests.support.commands import ROOT

USER_TEXT = "smiles,y\nCCO,1\n"
FORECAST = STUDIES["forecast"]


def test_compare_does_not_overwrite_its_input(bench, tmp_path, molecule_file):
    content = (path := molecule_file.rename(tmp_path / "runs.csv")).read_text()
    process = bench("compare", path, "--out", ".", "--model", "constant", status=2)
    assert "would overwrite runs.csv" in process.stderr
    assert path.read_text() == content
    assert not ResultsDirectory(tmp_path).has_results()


@pytest.mark.parametrize(
    "name",
    [
        *("molecules.csv", "molecules-differences.csv", "report.html", "provenance.json"),
        # These belong to other studies that share runs with `molecules`.
        *("overview.tex", "channels.png", "verdicts.md"),
        *("latex/molecules.tex", "latex/verdicts.tex", "latex"),
    ],
)
def test_user_file_is_detected_before_training(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(USER_TEXT)
    index, study = RecordIndex(ResultsDirectory(tmp_path)), STUDIES["molecules"]
    with pytest.raises(InputError, match=f"would overwrite {name} in"):
        reserve_report_paths(index, list_reported_studies(index, [study], study.list_runs()))


def test_file_of_unrelated_study_is_accepted_and_kept(fake_results):
    (path := fake_results.path / "molecules.csv").write_text(USER_TEXT)
    fake_results.add_studies([FORECAST])
    fake_results.write_report(*STUDIES.values())
    assert path.read_text() == USER_TEXT
    assert (fake_results.path / "forecast.csv").exists()


def test_user_file_in_latex_directory_is_kept(fake_results):
    (path := fake_results.directory.get_latex_path("appendix")).parent.mkdir()
    path.write_text(USER_TEXT)
    fake_results.add_studies([FORECAST])
    fake_results.write_report(FORECAST)
    assert path.read_text() == USER_TEXT


def test_edited_table_is_not_overwritten(fake_results):
    fake_results.add_studies([FORECAST])
    fake_results.write_report(FORECAST)
    (path := fake_results.path / "forecast.tex").write_text("edited for the paper")
    with pytest.raises(InputError, match=r"forecast\.tex .* changed since"):
        fake_results.write_report(FORECAST)
    assert path.read_text() == "edited for the paper"


@pytest.mark.parametrize("has_manifest", [True, False])
def test_generated_files_are_replaced(fake_results, has_manifest):
    fake_results.add_studies([FORECAST])
    fake_results.write_report(FORECAST)
    if not has_manifest:
        fake_results.directory.manifest_path.unlink()
    fake_results.add_cell(FORECAST.columns[0], FORECAST.rows[0], [7.0] * 5)
    fake_results.write_report(FORECAST)
    assert "7.000 ± 0.000" in (fake_results.path / "forecast.md").read_text()


def test_directory_without_manifest_does_not_adopt_user_table(fake_results):
    fake_results.add_studies([FORECAST])
    (fake_results.path / "forecast.csv").write_text(USER_TEXT)
    with pytest.raises(InputError, match=r"would overwrite forecast\.csv"):
        fake_results.write_report(FORECAST)


def test_study_paths_cover_reference_report():
    directory = ResultsDirectory(ROOT / "results/reference")
    studies = [*STUDIES.values(), Study("overview-tuned-4", "")]
    listed = {path for study in studies for path in list_study_paths(study, directory)}
    suffixes = (".csv", ".md", ".tex", ".png", ".pdf", ".html")
    report_paths = {path for path in directory.path.iterdir() if path.suffix in suffixes}
    assert report_paths - listed == {directory.runs_path}


def test_reference_report_without_manifest_is_adopted(tmp_path):
    directory = ResultsDirectory(shutil.copytree(ROOT / "results/reference", tmp_path / "copy"))
    directory.manifest_path.unlink()
    reserve_report_paths(RecordIndex(directory), STUDIES.values())
    assert " datasets.csv" in directory.manifest_path.read_text()


def test_user_file_with_temporary_suffix_is_kept(tmp_path):
    (path := tmp_path / ".download.partial").write_text(USER_TEXT)
    os.utime(path, (0, 0))
    remove_stale_temporary_files(tmp_path)
    assert path.exists()


TABLE = pd.DataFrame({"smiles": ["CCO"], "y": [1]})


def test_output_follows_symbolic_link_and_keeps_mode(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_table(TABLE, link)
    assert link.is_symlink() and target.read_text() == USER_TEXT
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_output_is_written_to_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write_table, args=(TABLE, pipe)).start()
    assert pipe.read_text() == USER_TEXT
    assert pipe.is_fifo()


def test_output_to_open_descriptor_keeps_earlier_content(tmp_path):
    (log_path := tmp_path / "log.txt").write_text("earlier\n")
    with log_path.open("a") as log:
        write_table(TABLE, Path(f"/dev/fd/{log.fileno()}"))
    assert log_path.read_text() == f"earlier\n{USER_TEXT}"
