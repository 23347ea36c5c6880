"""The certifier: its parts, and the command on a temporary git repository."""

import math
import os
import shutil
import subprocess
import sys
from typing import get_args

import pytest

from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.core.revisions import Revision, load_revisions
from bench.core.run import Run
from bench.store.directory import ResultsDirectory
from bench.store.records import Record
from datamodules.catalog import DATASETS
from datamodules.common.source import ROOT, SourceSnapshot
from models.catalog import MODELS
from models.settings import TrainingSettings
from tests.equivalence.lines import find_changed_lines, format_lines
from tests.equivalence.outputs import ProbeError
from tests.equivalence.probes import Probe, list_probes, list_units
from tests.equivalence.reference import (
    REFERENCE,
    list_outdated_ids,
    read_patterns,
    update_rerun_list,
)
from tests.equivalence.runner import ProbeRunner
from tests.equivalence.trees import copy_working_tree, read_catalog, write_revisions
from tests.equivalence.verdicts import Comparison, Verdict, classify_unit, compare_outputs

# Appended to a model's module, so that the edits below do not depend on how that is written.
LOSS_TEMPLATE = """

def compute_loss(self, z, y):
    if z.isnan().any():
        raise ValueError(z)
    logits = (0.1 * z + 0.2 * z) + 0.7 * z
    return super({class_name}, self).loss(logits, y)


{class_name}.loss = compute_loss
"""
RENAME = ("logits", "outputs")
CHANGED_CONSTANT = ("0.7 * z", "0.7001 * z")
REASSOCIATION = ("(0.1 * z + 0.2 * z) + 0.7 * z", "0.1 * z + (0.2 * z + 0.7 * z)")
FLOAT32_CONSTANT = (
    "    return super",
    "    if z.element_size() == 4:\n        logits = 2 * logits\n    return super",
)
EDITED_MODELS = ("mlp", "gin", "chebnet")
ONLY_STAR_MOTIF = (
    *(f"--unit=*:Motifs {MODELS[name].target}" for name in EDITED_MODELS),
    *("--skip=motif-[!s]*", "--skip=nodes-*", "--skip=*_public_*", "--skip=*_constant_1"),
)
"""Limits the probes to one command on generated data."""


def get_unit_name(model_name):
    return f"{DATASETS['motif-star'].target} {MODELS[model_name].target}"


class Repository:
    """A git repository whose first commit is a certified copy of the project."""

    def __init__(self, root):
        self.root = root
        copy_working_tree(root)
        shutil.copytree(ROOT / "tests/equivalence", root / "tests/equivalence")
        for model_name in EDITED_MODELS:
            self.edit_model(model_name)
        source = SourceSnapshot(root)
        self.base_revisions = {
            name: Revision(source.compute_fingerprint(*unit.targets), "base")
            for name, unit in list_units().items()
        }
        write_revisions(root, self.base_revisions)
        reference, source = ResultsDirectory(root / "results/reference"), SourceSnapshot(root)
        for model_name in ("mlp", "gcn"):
            run = Run(DATASETS["motif-star"], "random", MODELS[model_name])
            key = compute_run_key(run, source)
            reference.write_record(Record.from_run(run, key, scores={"test": 0.5}))
        self.run_git("init")
        self.commit_files()

    def run_git(self, *arguments):
        options = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *options, *arguments]
        subprocess.run(command, cwd=self.root, env=environment, check=True, capture_output=True)

    def commit_files(self):
        self.run_git("add", ".")
        self.run_git("commit", "-m", "Update")

    def edit_model(self, model_name, *replacements):
        module, _, class_name = MODELS[model_name].target.partition(":")
        path = f"{module.replace('.', '/')}.py"
        code = LOSS_TEMPLATE.format(class_name=class_name)
        for old, new in replacements:
            code = code.replace(old, new)
        (self.root / path).write_text((ROOT / path).read_text("utf-8") + code, "utf-8")

    def run_certifier(self, *arguments, exit_code=0):
        environment = {k: v for k, v in os.environ.items() if k not in ("BENCH_DATA", "PYTHONPATH")}
        process = subprocess.run(
            [sys.executable, "-m", "tests.equivalence", *arguments],
            cwd=self.root,
            env=environment | {"TMPDIR": str(self.root.parent)},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert process.returncode == exit_code, process.stdout + process.stderr
        return process.stdout + process.stderr

    def read_changed_revisions(self):
        revisions = load_revisions(SourceSnapshot(self.root))
        return {k: v for k, v in revisions.items() if v != self.base_revisions.get(k)}

    def compute_fingerprint(self, model_name):
        unit = list_units()[get_unit_name(model_name)]
        return SourceSnapshot(self.root).compute_fingerprint(*unit.targets)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


def test_certifier_with_rename_and_changed_equation(repository):
    repository.edit_model("gin", RENAME, ("ValueError", "ArithmeticError"))
    repository.edit_model("mlp", CHANGED_CONSTANT)
    output = repository.run_certifier("HEAD", *ONLY_STAR_MOTIF)

    gin, mlp = map(repository.compute_fingerprint, ("gin", "mlp"))
    assert repository.read_changed_revisions() == {
        get_unit_name("gin"): Revision(gin, "base"),
        get_unit_name("mlp"): Revision(mlp, mlp),
    }
    rerun_list_path = repository.root / "results/reference/awaiting-rerun.txt"
    assert read_patterns(rerun_list_path) == ["motif-star_random_mlp_0"]
    assert get_unit_name("mlp") in output and "motif-star_random_mlp_0" in output
    lines = (repository.root / "models/gin.py").read_text("utf-8").splitlines()
    line_number = lines.index("        raise ArithmeticError(z)") + 1
    assert f"no probe executed:\n  models/gin.py: {line_number}\n\n" in output


def test_certifier_with_rounding_option(repository):
    repository.edit_model("mlp", REASSOCIATION)
    repository.edit_model("gin", CHANGED_CONSTANT)
    repository.edit_model("chebnet", FLOAT32_CONSTANT)
    only_default_runs = "--skip=motif-star_random_*_*_quick_0"
    output = repository.run_certifier("HEAD", "--rounding", *ONLY_STAR_MOTIF, only_default_runs)

    mlp, gin, chebnet = map(repository.compute_fingerprint, EDITED_MODELS)
    assert repository.read_changed_revisions() == {
        get_unit_name("mlp"): Revision(mlp, "base", numerics=1),
        get_unit_name("gin"): Revision(gin, gin),
        get_unit_name("chebnet"): Revision(chebnet, chebnet),
    }
    assert "not executed in float64: models/chebnet.py" in output


def test_certifier_with_uncertified_base_and_failing_probe(repository):
    repository.edit_model("chebnet", CHANGED_CONSTANT)
    repository.commit_files()
    repository.edit_model("gin", ("z.isnan()", "z.isfinite()"))
    output = repository.run_certifier("HEAD", *ONLY_STAR_MOTIF, "--skip=*_mlp_*", exit_code=1)

    assert repository.read_changed_revisions() == {}
    assert f"last certified:\n  {get_unit_name('chebnet')} (" in output
    assert f"a probe failed:\n  {get_unit_name('gin')} (" in output


def test_certifier_with_new_and_obsolete_units(repository):
    revisions = repository.base_revisions | {"obsolete": Revision("a", "b")}
    fingerprint = revisions.pop("karate").source
    write_revisions(repository.root, revisions)
    assert "Executing 0 probes" in repository.run_certifier("HEAD")
    assert repository.read_changed_revisions() == {"karate": Revision(fingerprint, fingerprint)}


def test_certifier_with_bad_input(repository):
    assert "'absent' is not a commit" in repository.run_certifier("absent", exit_code=2)
    repository.edit_model("gin", RENAME)
    assert "Set BENCH_DATA" in repository.run_certifier("HEAD", exit_code=2)
    assert repository.read_changed_revisions() == {}


def test_probes_include_quick_runs_of_matrix():
    run_ids = {run.id for study in STUDIES.values() for run in study.list_runs(True, 1)}
    assert run_ids <= list_probes().keys()


def test_probe_is_unsupported_without_its_dataset_split_or_setting():
    catalog, probes = read_catalog(ROOT), list_probes()
    assert all(probe.is_supported_by(catalog) for probe in probes.values())
    del catalog.splits["pubmed"]
    catalog.splits["cora"].remove("dense")
    catalog.settings["egnn"].remove("form")
    unsupported_ids = {k for k, probe in probes.items() if not probe.is_supported_by(catalog)}
    form_a_run = Run(DATASETS["cora"], "sparse", MODELS["egnn"], 0, {"form": "A"}, quick=True)
    assert unsupported_ids >= {
        *("pubmed_public_gcn_quick_0", "sizes_pubmed_public_quick"),
        *("cora_dense_gcn_quick_0", form_a_run.id),
    }
    assert "cora_sparse_egnn_quick_0" not in unsupported_ids


def test_probes_trigger_every_stopping_rule(tmp_path):
    probes = [
        probe
        for probe in list_probes().values()
        if isinstance(probe.subject, Run) and "stopping" in probe.subject.overrides
        if not probe.needs_raw_files
    ]
    stopped_rules = {
        outputs["settings"]["stopping"]
        for outputs in ProbeRunner(ROOT, tmp_path).execute_probes(probes).values()
        if outputs["epochs"] < outputs["settings"]["epochs"]
    }
    assert stopped_rules == set(get_args(TrainingSettings.model_fields["stopping"].annotation))


@pytest.mark.parametrize(
    ("changes", "tolerance", "expected"),
    [
        ({}, 0, Comparison(Verdict.EQUAL)),
        ({"curve": [1 + 1e-15, math.nan]}, 0, Comparison(Verdict.DIFFERENT, "curve")),
        ({"curve": [1 + 1e-10, math.nan]}, 1e-9, Comparison(Verdict.EQUAL)),
        ({"curve": [1 + 1e-8, math.nan]}, 1e-9, Comparison(Verdict.DIFFERENT, "curve")),
        ({"curve": [1.0]}, 1e-9, Comparison(Verdict.DIFFERENT, "curve")),
        ({"key": "b"}, 0, Comparison(Verdict.EQUAL, "", has_key_mismatch=True)),
        ({"key": "b", "settings": {"lr": 1.0}}, 0, Comparison(Verdict.DIFFERENT, "settings")),
    ],
)
def test_compare_outputs(changes, tolerance, expected):
    base = {"key": "a", "settings": {}, "curve": [1.0, math.nan]}
    assert compare_outputs(base, base | changes, tolerance) == expected


def test_compare_outputs_with_same_failure_in_both_trees():
    assert compare_outputs(ProbeError("diverged"), ProbeError("diverged")).verdict == Verdict.FAILED


@pytest.mark.parametrize(
    ("control_verdict", "variant_verdict", "expected"),
    [
        (Verdict.EQUAL, Verdict.EQUAL, Verdict.EQUAL),
        (Verdict.EQUAL, Verdict.DIFFERENT, Verdict.DIFFERENT),
        (Verdict.DIFFERENT, Verdict.DIFFERENT, Verdict.EQUAL),
        (Verdict.FAILED, Verdict.EQUAL, Verdict.FAILED),
    ],
)
def test_judge_unit_with_probe_of_another_model(control_verdict, variant_verdict, expected):
    dataset, name = DATASETS["motif-star"], get_unit_name("gin")
    default, control = (Probe(Run(dataset, "random", MODELS[each])) for each in ("gin", "mlp"))
    variant = Probe(Run(dataset, "random", MODELS["mlp"], seed=1), {name}, (control.id,))
    comparisons = {
        default.id: Comparison(Verdict.EQUAL),
        control.id: Comparison(control_verdict),
        variant.id: Comparison(variant_verdict),
    }
    assert classify_unit(name, [default, control, variant], comparisons).verdict == expected


def test_judge_unit_without_probes():
    assert classify_unit("karate", [], {}).verdict == Verdict.FAILED


def test_find_changed_lines_with_renamed_file(tmp_path):
    statements = "".join(f"value_{index} = {index}\n" for index in range(20))
    files = {"base/old.py": statements, "working/new.py": f"{statements}# Comment\na = 1\nb = 2\n"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(content)
    lines = find_changed_lines(tmp_path / "base", tmp_path / "working", ["new.py"])
    assert list(format_lines(lines)) == ["new.py: 22-23"]


def test_list_outdated_ids_includes_tuned_runs_and_measurements(tmp_path):
    copy_working_tree(tmp_path)
    with (tmp_path / "datamodules/base.py").open("a") as file:
        file.write("EDITED = True\n")
    outdated_ids = list_outdated_ids(REFERENCE, SourceSnapshot(tmp_path))
    assert outdated_ids == sorted(
        path.stem
        for name in ("records", "measurements")
        for path in (REFERENCE.path / name).glob("*.json")
    )


def test_update_rerun_list(tmp_path):
    path = tmp_path / "awaiting-rerun.txt"
    path.write_text("# Header\ncora_*  # Reason\nesol_random_gcn_0\n")
    update_rerun_list(path, ["cora_sparse_gcn_0", "karate"])
    assert path.read_text() == "# Header\ncora_*  # Reason\nkarate\n"
    update_rerun_list(path, [])
    assert not path.exists() and read_patterns(path) == []
