import json

import pytest

from datamodules.common.errors import InputError
from tests.bench.verify.support import edit_csv, rewrite_report, run_verify


def test_verify_ignores_later_code_changes(valid_results, monkeypatch):
    monkeypatch.setattr("bench.store.index.compute_run_key", lambda *_: "changed")
    assert "No mismatch" in run_verify(valid_results)
    rewrite_report(valid_results)
    assert "outdated" in (valid_results / "motifs.md").read_text(encoding="utf-8")
    assert "No mismatch" in run_verify(valid_results)


def test_verify_without_provenance_file(fake_results, bench):
    assert "provenance.json is missing" in bench("verify", fake_results.path, status=2).stderr


def test_verify_with_semicolon_separated_runs_csv(valid_results):
    edit_csv(valid_results / "runs.csv", lambda rows: None, delimiter=";")
    with pytest.raises(InputError, match="comma-separated"):
        run_verify(valid_results)


def test_verify_with_later_format_version(valid_results):
    (valid_results / "provenance.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        run_verify(valid_results)
