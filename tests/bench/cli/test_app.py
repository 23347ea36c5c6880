"""The application as a whole: usage errors, imports and packaging."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from bench import load_results
from bench.core.matrix import STUDIES
from datamodules.common.source import PACKAGES, ROOT

TRAIN_GCN = ("train", "--dataset", "motif-star", "--model", "gcn")
PROFILE_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}
HEAVY_PACKAGES = {"torch", "pandas", "matplotlib", "wandb"}


def parse_imported_packages(stderr):
    """Return the top-level packages in the output of `python -X importtime`."""
    lines = (line for line in stderr.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "citatoin"), "Did you mean 'citation'"),
        (("run", "planetoid", "--model", "rf"), "no run matches --dataset and --model"),
        (("train", "--dataset", "cora", "--model", "weave"), "applies only to"),
        (
            ("train", "--dataset", "cora", "--model", "gcn", "--split", "scaffold"),
            "sparse, dense, public",
        ),
        ((*TRAIN_GCN, "--set", "lr"), "KEY=VALUE"),
        ((*TRAIN_GCN, "--set", "lr=fast"), "lr='fast'"),
        (("tune", "karate"), "none of the models has settings to tune"),
        (("report",), "has no results"),
    ],
)
def test_invalid_usage_exits_with_code_2(bench, arguments, message):
    assert message in bench(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "expected_words"),
    [
        (("--help",), ["run", "train", "report"]),
        (("list",), list(STUDIES)),
        (("status", "--out", ROOT / "results/reference"), list(STUDIES)),
        (("all", "--dry-run"), list(STUDIES)),
        (("run", "motifs", "--model", "my_model.py:MyNet", "--dry-run"), ["motifs"]),
        ((*TRAIN_GCN, "--dry-run"), ['"settings":']),
    ],
)
@pytest.mark.usefixtures("model_file")
def test_planning_imports_no_heavy_package(bench, tmp_path, arguments, expected_words):
    """The cache is empty, since a dry run may profile a model on cached data in a worker."""
    process = bench(*arguments, env=PROFILE_IMPORTS | {"BENCH_CACHE": str(tmp_path / "cache")})
    packages = parse_imported_packages(process.stderr)
    assert "typer" in packages and not packages & HEAVY_PACKAGES
    assert set(expected_words) <= set(process.stdout.split())


def test_report_imports_no_torch(bench, tmp_path):
    """The reference results have records for every figure."""
    for name in ("records", "measurements", "tuned"):
        shutil.copytree(ROOT / "results/reference" / name, tmp_path / "out" / name)
    packages = parse_imported_packages(bench("report", "out", env=PROFILE_IMPORTS).stderr)
    assert "matplotlib" in packages and "torch" not in packages
    expected = {path.name for path in (ROOT / "results/reference").glob("*.md")}
    assert {path.name for path in (tmp_path / "out").glob("*.md")} == expected
    figure_names = {name for study in STUDIES.values() for name in study.figures}
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == figure_names


def test_wheel_runs_with_models_file_in_working_directory(bench, tmp_path):
    source_directory, site_directory = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source_directory / package)
    for file_name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file_name, source_directory)
    script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run(
        [sys.executable, "-c", script], cwd=source_directory, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source_directory.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site_directory)
    (tmp_path / "models.py").write_text("raise SystemExit('models.py shadows the package')")
    filters = ("--dataset", "motif-star", "--model", "gcn")
    bench("run", "motifs", "--quick", *filters, root=site_directory)
    assert set(load_results(tmp_path / "results/quick")["status"]) == {"ok"}
