import shutil

import pytest

from bench.core.matrix import STUDIES
from bench.verify.reruns import compute_tolerance
from datamodules.common.errors import InputError
from tests.bench.verify.support import (
    ONE_CPU_WORKER,
    RUN_ID,
    edit_record,
    list_mismatches,
    reduce_to_csv,
    rewrite_report,
    run_verify,
)

with_different_environment = pytest.mark.parametrize(
    "environment", [{"device": "another device"}, {"numerics": 99}], ids=["device", "numerics"]
)


def shift_test_score(path, shift, **environment):
    """Edit one record, and leave a directory that is consistent with itself."""

    def edit(record):
        record.scores["test"] += shift
        record.provenance |= environment

    shutil.rmtree(path / "predictions")
    edit_record(path, edit)
    rewrite_report(path)


def test_identical_directories_are_compared_exactly(valid_results, original_results):
    stdout = run_verify(valid_results, original_results)
    assert f"Runs compared exactly with those in {original_results}: 5" in stdout


def test_consistent_edit_is_detected_by_other_directory_or_rerun(valid_results, original_results):
    shift_test_score(valid_results, 0.01)
    assert "No mismatch" in run_verify(valid_results)
    for arguments in ([original_results], ["--rerun", 5, *ONE_CPU_WORKER]):
        (mismatch,) = list_mismatches(valid_results, *arguments)
        assert f"{RUN_ID} has a test score" in mismatch
        assert "should be equal" in mismatch


@with_different_environment
@pytest.mark.parametrize("is_csv_only", [False, True])
def test_different_environment_within_tolerance(
    valid_results, original_results, environment, is_csv_only
):
    shift_test_score(valid_results, 0.01, **environment)
    if is_csv_only:
        reduce_to_csv(valid_results)
    stdout = run_verify(original_results, valid_results)
    assert f"compared exactly with those in {valid_results}: 4" in stdout
    assert f"compared within tolerance in {valid_results}: 1" in stdout


@with_different_environment
def test_different_environment_beyond_tolerance(valid_results, original_results, environment):
    shift_test_score(valid_results, 0.2, **environment)
    (mismatch,) = list_mismatches(original_results, valid_results)
    assert f"{RUN_ID} has a test score" in mismatch
    assert "the tolerance is" in mismatch


def test_equal_numerics_are_compared_exactly(valid_results, tmp_path):
    other_results = shutil.copytree(valid_results, tmp_path / "other")
    shift_test_score(valid_results, 0, numerics=99)
    shift_test_score(other_results, 0.01, numerics=99)
    (mismatch,) = list_mismatches(valid_results, other_results)
    assert "should be equal" in mismatch


def test_directories_without_common_runs(valid_results, fake_results):
    fake_results.add_studies([STUDIES["forecast"]])
    rewrite_report(fake_results.path)
    with pytest.raises(InputError, match="no run in common"):
        run_verify(valid_results, fake_results.path)


@pytest.mark.parametrize(
    ("other_seed_scores", "expected"), [([0.7, 0.8, 0.9], 0.4), ([0.8] * 4, 0.016), ([0.8], 0.12)]
)
def test_compute_tolerance(other_seed_scores, expected):
    assert compute_tolerance(0.8, other_seed_scores) == pytest.approx(expected)
