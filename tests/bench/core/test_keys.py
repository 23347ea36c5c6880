"""Which changes to code, settings and data outdate a run."""

import ast
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.core.run import Run
from datamodules import DATASETS
from datamodules.common.source import LOADED_SOURCE, PACKAGES, ROOT
from models import MODELS
from tests.support.commands import build_environment

RUNS = {run.id: run for study in STUDIES.values() for run in study.list_runs(seed_count=1)}
PRINT_KEYS_SCRIPT = """
import json
from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from datamodules.common.source import LOADED_SOURCE

runs = (run for study in STUDIES.values() for run in study.list_runs(seed_count=1))
print(json.dumps({run.id: compute_run_key(run, LOADED_SOURCE) for run in runs}))
"""


@pytest.fixture
def source_root(tmp_path):
    """A copy of the three packages that a test may edit."""
    root = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, root / package, ignore=shutil.ignore_patterns("*.pyc"))
    return root


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def append_statement(path):
    path.write_text(f"{path.read_text()}\nEDITED = True\n")


def find_outdated_ids(source_root):
    """Return the ids of the `RUNS` that have another key in `source_root`.

    A subprocess imports that copy, so the runs are built from its catalogs.
    """
    output = subprocess.check_output(
        [sys.executable, "-c", PRINT_KEYS_SCRIPT],
        cwd=source_root,
        env=build_environment(source_root),
    )
    keys = json.loads(output)
    assert keys.keys() == RUNS.keys()
    return {run.id for run in RUNS.values() if keys[run.id] != compute_run_key(run, LOADED_SOURCE)}


def select_run_ids(predicate):
    run_ids = {run.id for run in RUNS.values() if predicate(run)}
    assert run_ids
    return run_ids


def parse_status_table(output):
    """Return the numbers of done, failed, outdated and missing runs, by study name."""
    rows = re.findall(r"^ *([a-z-]+) +(\d+) +(\d+) +(\d+) +(\d+) ", output, re.MULTILINE)
    return {name: tuple(map(int, counts)) for name, *counts in rows}


@pytest.mark.parametrize("file_name", ["models/rwnn.py", "models/base.py"])
def test_comments_docstrings_and_formatting_outdate_no_run(source_root, file_name):
    tree = ast.parse((path := source_root / file_name).read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = "An edited docstring."
    path.write_text(f"# An added comment.\n{ast.unparse(tree)}\n")
    assert find_outdated_ids(source_root) == set()


@pytest.mark.parametrize(
    ("file_name", "is_keyed"),
    [
        ("bench/core/training.py", True),
        # Training imports these two, but they set `FINGERPRINTED = False`.
        ("bench/core/run.py", False),
        ("datamodules/catalog.py", False),
        ("bench/execution/scheduler.py", False),
        ("bench/report/writer.py", False),
    ],
)
def test_added_statement_outdates_runs_only_in_keyed_module(source_root, file_name, is_keyed):
    append_statement(source_root / file_name)
    assert find_outdated_ids(source_root) == (RUNS.keys() if is_keyed else set())


def test_catalog_label_edit_outdates_no_run(source_root):
    replace_text(source_root / "models/catalog.py", '"Strong default"', '"Baseline"')
    assert find_outdated_ids(source_root) == set()


def test_catalog_setting_edit_outdates_runs_with_that_setting(source_root):
    replace_text(source_root / "models/catalog.py", "head=(2000, 100)", "head=(1000, 100)")
    assert find_outdated_ids(source_root) == select_run_ids(lambda run: run.model.name == "weave")


def test_model_edit_outdates_runs_of_that_model(source_root):
    replace_text(source_root / "models/rwnn.py", ".sigmoid()", ".tanh()")
    assert find_outdated_ids(source_root) == select_run_ids(lambda run: run.model.name == "rwnn")


def test_data_module_edit_outdates_runs_on_its_datasets(source_root):
    replace_text(source_root / "datamodules/motifs.py", "= 0.2", "= 0.3")
    assert find_outdated_ids(source_root) == select_run_ids(lambda run: "motifs" in run.tags)


def test_loss_edit_outdates_all_runs(source_root):
    replace_text(source_root / "models/base.py", "F.mse_loss", "F.l1_loss")
    assert find_outdated_ids(source_root) == RUNS.keys()


def test_status_after_model_edit_shows_only_its_runs_as_outdated(bench, source_root, fake_results):
    runs_by_study = {
        name: {run.id: run for run in study.list_runs()}.values() for name, study in STUDIES.items()
    }
    for runs in runs_by_study.values():
        for run in runs:
            fake_results.add_run(run, 0.5)

    def read_counts(*arguments):
        process = bench(*arguments, "--out", fake_results.path, root=source_root)
        return parse_status_table(process.stdout)

    run_counts = {name: len(runs) for name, runs in runs_by_study.items()}
    assert read_counts("status") == {name: (count, 0, 0, 0) for name, count in run_counts.items()}

    replace_text(source_root / "models/rwnn.py", ".sigmoid()", ".tanh()")
    rwnn_counts = {
        name: sum(run.model.name == "rwnn" for run in runs) for name, runs in runs_by_study.items()
    }
    assert read_counts("status") == {
        name: (run_counts[name] - count, 0, count, 0) for name, count in rwnn_counts.items()
    }
    # All of RWNN's runs are outdated, so the counts above include no other run.
    assert read_counts("all", "--model", "rwnn", "--dry-run") == {
        name: (0, 0, count, 0) for name, count in rwnn_counts.items() if count
    }


def test_run_key_depends_on_seed_settings_and_checksums():
    run = Run(DATASETS["esol"], "random", MODELS["gcn"])
    edited_splits = {"random": (replace(run.dataset.splits["random"][0], sha256="0"),)}
    runs = [
        run,
        replace(run, seed=1),
        replace(run, overrides={"lr": 0.5}),
        replace(run, quick=True),
        replace(run, dataset=replace(run.dataset, splits=edited_splits)),
        replace(run, model=replace(run.model, presets={"*": {"lr": 0.1}})),
    ]
    assert len({compute_run_key(each, LOADED_SOURCE) for each in runs}) == len(runs)
