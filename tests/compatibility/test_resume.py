"""Commands resume in a results directory of format 1.

Only results with a new revision in `bench/core/revisions.toml`, or on a file that now gives other
arrays, are computed again. An uncertified edit outdates other results too, so certify it before
running these tests.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.compatibility.project import (
    MANIFEST,
    RESULTS,
    extract_project,
    list_outdated_paths,
    run_in_one_process,
)

COMMANDS = MANIFEST["commands"]
TUNED_RECORD = re.compile(r"records/motif-ladder_random_mlp_[0-9a-f]{8}_quick_\d\.json")
"""Matches a run with the settings that `tune` selected, if they are not the defaults."""
REPREPARED_DATASETS = {"molecules-y", "nodes-label"}
"""The data sets whose arrays may differ from format 1.

Molecules are now normalized, and node attributes are standardized on the training subset.
"""
NETWORK_RECORD = re.compile(r"nodes-label(?:-[0-9a-f]{6})?(_random_[a-z-]+)(?:_[0-9a-f]{8})?")
"""Matches a run on the network, which has a new column and new ids since its data changed."""

STRONG_HASH = re.compile(r"(?<=_strong)_[0-9a-f]{8}")
"""`strong` has gained a setting that the stored command sets, which changes its runs' ids."""


class ResumedProject(NamedTuple):
    directory: Path
    computed_paths: set[str]


def read_modification_times(results):
    """Return when each result was last computed, by its path in `results`.

    A finished run is dated by its predictions, since restoring a displaced record rewrites only
    the record.
    """
    times = {
        path: path.stat().st_mtime_ns
        for path in results.glob("measurements/*.json")
        # Format 1 has no diagnostics, and they train nothing.
        if not path.name.startswith("diagnostics_")
    }
    for path in results.glob("**/records/*.json"):
        predictions_path = path.parent.parent / "predictions" / f"{path.stem}.npz"
        times[path] = (predictions_path if predictions_path.exists() else path).stat().st_mtime_ns
    return {path.relative_to(results).as_posix(): time for path, time in times.items()}


def run_commands(project, commands):
    """Run `commands`, and return the paths of the records and measurements that they computed."""
    previous_times = read_modification_times(project / RESULTS)
    process = run_in_one_process(project, commands)
    assert process.returncode == 0, process.stderr
    times = read_modification_times(project / RESULTS)
    assert times.keys() >= previous_times.keys()
    return {path for path, time in times.items() if time != previous_times.get(path)}


def read_dataset_options(project):
    """Return the options of each user's data set by its name. They include the arrays' checksum."""
    columns = json.loads((project / RESULTS / "studies/compare.json").read_bytes())["columns"]
    return {column["dataset"]["name"]: column["dataset"]["options"] for column in columns}


def strip_changed_hashes(paths):
    return {STRONG_HASH.sub("", NETWORK_RECORD.sub(r"nodes-label\1", path)) for path in paths}


def set_seed_count(command, seed_count):
    arguments = list(command["arguments"])
    arguments[arguments.index("--seeds") + 1] = str(seed_count)
    return command | {"arguments": arguments}


@pytest.fixture(scope="module")
def resumed_project(tmp_path_factory):
    """A project in which every original command was repeated."""
    project = extract_project(tmp_path_factory.mktemp("resumed"))
    return ResumedProject(project, run_commands(project, list(COMMANDS.values())))


@pytest.fixture(scope="module")
def changed_datasets(original_project, resumed_project):
    """The names of the data sets whose options changed, although their files did not."""
    original, current = map(read_dataset_options, (original_project, resumed_project.directory))
    return {name for name, options in original.items() if current[name] != options}


def test_only_reprepared_datasets_change(changed_datasets):
    assert changed_datasets <= REPREPARED_DATASETS


def test_repeated_commands_compute_only_outdated_results(resumed_project, changed_datasets):
    actual = resumed_project.computed_paths
    expected = list_outdated_paths() | {
        path
        for path in MANIFEST["revisions"]
        if Path(path).name.partition("_")[0] in changed_datasets
    }
    if any(map(TUNED_RECORD.fullmatch, expected)):
        # Retrained trials may select other settings, which give the tuned run another id.
        actual, expected = (
            {path for path in paths if not TUNED_RECORD.fullmatch(path)}
            for paths in (actual, expected)
        )
    assert strip_changed_hashes(actual) == strip_changed_hashes(expected)


def test_repeated_command_restores_displaced_record(original_project, resumed_project):
    (path,) = (path for path in MANIFEST["revisions"] if "edited-model" in path)
    failure = json.loads((original_project / RESULTS / path).read_bytes())
    record = json.loads((resumed_project.directory / RESULTS / path).read_bytes())
    assert (failure["status"], record["status"]) == ("failed", "ok")
    if path not in list_outdated_paths():
        assert {name: record[name] for name in failure["displaced"]} == failure["displaced"]


def test_additional_seed_trains_only_that_seed(resumed_project):
    names = ("built-in-study", "custom-row", "compare-network", "tuned-study")
    commands = [set_seed_count(COMMANDS[name], 3) for name in names]
    paths = run_commands(resumed_project.directory, commands)

    # The trials, and the settings that they select, differ between seeds.
    trial_paths = {path for path in paths if path.startswith("trials/")}
    tuned_paths = set(filter(TUNED_RECORD.fullmatch, paths))
    assert len(trial_paths) == 3
    assert all(path.endswith("_2.json") for path in trial_paths | tuned_paths)
    first_seed = re.compile(r"records/(motif-\w+_random_[a-z-]+_quick|nodes-label_.*)_0\.json")
    assert strip_changed_hashes(paths - trial_paths - tuned_paths) == strip_changed_hashes(
        path.replace("_0.json", "_2.json")
        for path in filter(first_seed.fullmatch, MANIFEST["revisions"])
    )
