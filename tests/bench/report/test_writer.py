import re
import subprocess
import sys
from dataclasses import replace

import pytest

from bench.cli.output import write_and_print_report
from bench.core.matrix import STUDIES
from bench.selection.study_file import read_study_file
from bench.store.index import RecordIndex
from bench.store.studies import load_stored_studies, save_study
from tests.bench.report.support import ESCAPING_STUDY, read_csv
from tests.support.commands import ROOT, build_environment


def test_verdicts_csv_has_every_claim(report_path):
    rows = read_csv(report_path / "verdicts.csv")
    expected = [claim.text for study in STUDIES.values() for claim in study.claims]
    assert list(dict.fromkeys(row["claim"] for row in rows)) == expected
    for row in rows:
        assert row["verdict"] in ("supported", "contradicted", "negligible", "inconclusive")
        assert float(row["low"]) < float(row["gain"]) < float(row["high"])


def test_runs_csv_has_one_row_per_run_and_study(report_path):
    studies = [*STUDIES.values(), ESCAPING_STUDY]
    expected = {(run.id, study.name) for study in studies for run in study.list_runs()}
    actual = [(row["run"], row["study"]) for row in read_csv(report_path / "runs.csv")]
    assert sorted(actual) == sorted(expected)


def test_quick_report_is_labeled_and_has_no_verdicts(fake_results):
    study = STUDIES["planetoid"]
    for run in study.list_runs(quick=True):
        fake_results.add_run(run, 0.9 if run.model.name == "gat" else 0.5)
    fake_results.write_report(study)
    for name in ("planetoid.md", "planetoid.tex", "verdicts.md", "report.html"):
        assert "QUICK RUN" in (fake_results.path / name).read_text(encoding="utf-8")
    verdicts = {row["verdict"] for row in read_csv(fake_results.path / "verdicts.csv")}
    assert verdicts == {"no verdict"}


def test_write_report_removes_stale_table(fake_results):
    study = STUDIES["planetoid"]
    names = ("planetoid-verdicts.csv", "latex/planetoid-verdicts.tex")
    table_paths = [fake_results.path / name for name in names]
    fake_results.add_studies([study])
    fake_results.write_report(study)
    assert all(path.exists() for path in table_paths)
    for record_path in fake_results.path.glob("records/*_gat_9.json"):
        record_path.unlink()
    fake_results.write_report(study)
    assert not any(path.exists() for path in table_paths)


def test_study_latex_file_concatenates_single_table_files(report_path):
    suffixes = ("", "-differences", "-control", "-verdicts", "-published")
    names = [f"planetoid{suffix}" for suffix in suffixes]
    texts = [(report_path / f"latex/{name}.tex").read_text(encoding="utf-8") for name in names]
    for name, text in zip(names, texts, strict=True):
        assert re.findall(r"\\label\{(.*)}", text) == [f"tab:{name}"]
    assert (report_path / "planetoid.tex").read_text(encoding="utf-8") == "\n".join(texts)


def test_reader_messages_are_only_in_markdown_and_page(fake_results, capsys):
    study = replace(ESCAPING_STUDY, reader_messages=["Dropped 3 rows."])
    fake_results.add_studies([study])
    save_study(study, fake_results.directory)
    write_and_print_report(RecordIndex(fake_results.directory), [study.name])
    paths = (path for path in fake_results.path.rglob("*.*") if path.suffix != ".json")
    names = {path.name for path in paths if b"Dropped 3 rows." in path.read_bytes()}
    assert names == {"escaping.md", "report.html"}
    assert "Dropped" not in capsys.readouterr().out


@pytest.mark.parametrize(("line", "expected"), [("", r"\$k\_1\$"), ("math = true", "$k_1$")])
def test_study_file_keeps_math_only_on_request(fake_results, tmp_path, line, expected):
    (path := tmp_path / "orders.toml").write_text(
        f"{line}\ndatasets = ['esol']\nmodels = [{{ name = 'gcn', label = 'GCN, $k_1$' }}]"
    )
    fake_results.add_studies([study := read_study_file(path)])
    save_study(study, fake_results.directory)
    fake_results.write_report(*load_stored_studies(fake_results.directory))
    assert f"GCN, {expected} &" in (fake_results.path / "latex/orders.tex").read_text()


def test_report_command_without_torch_or_data(fake_results):
    fake_results.add_studies([STUDIES["planetoid"]])
    rna = {
        "id": "rna",
        "target": "reactivity",
        "sequence": "GGAAACC",
        "structure": "((...))",
        "measured": [0.5] * 5,
        "predicted": [0.4] * 7,
    }
    *_, submission = (m for m in STUDIES["openvaccine"].measurements if m.name == "submission")
    fake_results.add_measurement(submission, rna)
    script = "import sys; sys.modules['torch'] = None; from bench.cli.app import run_app; run_app()"
    process = subprocess.run(
        [sys.executable, "-c", script, "report", "--out", fake_results.path],
        cwd=fake_results.path,
        env=build_environment(ROOT) | {"BENCH_DATA": "missing"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "GAT beats GCN on the public split" in process.stdout
    assert (fake_results.path / "report.html").exists()
    assert (fake_results.path / "openvaccine-structure.png").exists()


def test_terminal_shows_control_table_only_for_custom_study(fake_results, capsys):
    planetoid = STUDIES["planetoid"]
    fake_results.add_studies([planetoid])
    save_study(replace(planetoid, name="custom", claims=()), fake_results.directory)
    for name, has_control_table in (("planetoid", False), ("custom", True)):
        write_and_print_report(RecordIndex(fake_results.directory), [name])
        stdout = capsys.readouterr().out
        assert ("Differences from GCN" in stdout) == has_control_table
        assert "ChebNet" in stdout and "Differences from the best" not in stdout
