"""Revision lookup, and the state of `revisions.toml` and of the reference results."""

import pytest

from bench.core.revisions import CodeUnit, Revision, get_revision, load_revisions
from datamodules.common.source import SourceSnapshot
from tests.equivalence.probes import list_units
from tests.equivalence.reference import (
    REFERENCE,
    RERUN_LIST_PATH,
    list_outdated_ids,
    list_unmatched_ids,
    list_unused_patterns,
    read_patterns,
)
from tests.equivalence.trees import write_revisions

HINT = "Run `python -m tests.equivalence BASE_COMMIT`. See docs/revisions.md."
UNIT = CodeUnit("example", ("models.example",))


@pytest.fixture
def module_path(tmp_path):
    """The only module of `UNIT`, certified in the source tree `tmp_path`."""
    (path := tmp_path / "models/example.py").parent.mkdir()
    path.write_text("width = 1\n")
    fingerprint = SourceSnapshot(tmp_path).compute_fingerprint(*UNIT.targets)
    write_revisions(tmp_path, {UNIT.name: Revision(fingerprint, "certified", 2)})
    return path


@pytest.fixture(scope="module")
def outdated_ids():
    return list_outdated_ids(REFERENCE, SourceSnapshot())


def test_get_revision_with_certified_source(tmp_path, module_path):
    revision = get_revision(UNIT, SourceSnapshot(tmp_path))
    assert (revision.revision, revision.numerics) == ("certified", 2)


def test_get_revision_with_edited_source(tmp_path, module_path):
    module_path.write_text("width = 2\n")
    source = SourceSnapshot(tmp_path)
    fingerprint = source.compute_fingerprint(*UNIT.targets)
    assert get_revision(UNIT, source) == Revision(fingerprint, fingerprint, 0)


def test_get_revision_with_unlisted_unit(tmp_path, module_path):
    source = SourceSnapshot(tmp_path)
    revision = get_revision(UNIT._replace(name="unlisted"), source)
    assert revision.revision == source.compute_fingerprint(*UNIT.targets)


def test_revisions_list_every_unit():
    assert load_revisions(SourceSnapshot()).keys() == list_units().keys(), HINT


def test_every_unit_is_certified():
    source = SourceSnapshot()
    revisions = load_revisions(source)
    uncertified_names = [
        name for name, unit in list_units().items() if get_revision(unit, source) != revisions[name]
    ]
    assert uncertified_names == [], HINT


def test_outdated_reference_results_are_in_rerun_list(outdated_ids):
    assert list_unmatched_ids(outdated_ids, read_patterns(RERUN_LIST_PATH)) == [], HINT


def test_rerun_list_has_no_unused_pattern(outdated_ids):
    assert list_unused_patterns(outdated_ids, read_patterns(RERUN_LIST_PATH)) == [], HINT
