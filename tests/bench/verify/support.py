"""Invoking `verify`, and editing the files of a results directory."""

import csv
import shutil

import numpy as np
from typer.testing import CliRunner

from bench.cli.app import app
from bench.core.matrix import STUDIES
from bench.report.writer import write_report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex

RUN_ID = "motif-cycle_random_mlp_quick_0"
"""The run of the `valid_results` fixture that tests edit."""
ONE_CPU_WORKER = ("--workers", 1, "--devices", "cpu")


def run_verify(*args, status=0):
    """Return the standard output. It runs in this process, which has already imported torch."""
    result = CliRunner().invoke(app, ["verify", *map(str, args)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def list_mismatches(*args):
    return [line for line in run_verify(*args, status=1).splitlines() if "MISMATCH" in line]


def rewrite_report(path):
    write_report(STUDIES.values(), RecordIndex(ResultsDirectory(path)))


def edit_csv(path, edit, **dialect):
    """Apply `edit` to the list of rows, and save them as a spreadsheet does, with a BOM."""
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    edit(rows)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def increase_test_score(rows):
    row = next(row for row in rows if row["run"] == RUN_ID)
    row["test"] = float(row["test"]) + 0.01


def edit_predictions(path, edit):
    predictions_path = ResultsDirectory(path).get_predictions_path(RUN_ID)
    with np.load(predictions_path) as file:
        arrays = dict(file)
    edit(arrays)
    np.savez(predictions_path, **arrays)


def edit_record(path, edit):
    directory = ResultsDirectory(path)
    record = directory.read_record(RUN_ID)
    edit(record)
    directory.write_record(record)


def reduce_to_csv(path, *kept_names):
    """Delete everything except `runs.csv`, `provenance.json` and `kept_names`."""
    for child in path.iterdir():
        if child.is_dir():
            shutil.rmtree(child)
        elif child.name not in ("runs.csv", "provenance.json", *kept_names):
            child.unlink()
