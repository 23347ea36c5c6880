import shutil
from dataclasses import replace

from bench.core.matrix import STUDIES
from bench.execution.worker import execute_run
from bench.store.directory import ResultsDirectory
from tests.bench.verify.support import (
    ONE_CPU_WORKER,
    RUN_ID,
    edit_csv,
    increase_test_score,
    list_mismatches,
    reduce_to_csv,
    rewrite_report,
    run_verify,
)


def read_files(path):
    return {each: each.read_bytes() for each in path.rglob("*") if each.is_file()}


def test_verify_accepts_valid_directory_without_modifying_it(valid_results):
    contents = read_files(valid_results)
    stdout = run_verify(valid_results, "--rerun", 9, *ONE_CPU_WORKER)
    assert "Runs rescored from their predictions: 5" in stdout
    assert "Runs compared exactly with those in the rerun: 5" in stdout
    assert "No mismatch" in stdout
    assert read_files(valid_results) == contents


def test_verify_with_damaged_files(valid_results):
    directory, other_id = ResultsDirectory(valid_results), RUN_ID.removesuffix("0") + "1"
    directory.get_predictions_path(RUN_ID).write_bytes(b"PK\x03\x04 truncated")
    directory.get_record_path(other_id).write_text("{")
    mismatches = "\n".join(list_mismatches(valid_results))
    assert f"predictions/{RUN_ID}.npz cannot be scored" in mismatches
    assert f"records/{other_id}.json is damaged" in mismatches


def test_verify_checks_weights_against_records(directory):
    run = next(iter(STUDIES["motifs"].filter_by_names(["motif-cycle"], ["mlp"]).list_runs(True)))
    runs = [replace(run, seed=seed, overrides={"epochs": 1}) for seed in range(4)]
    for each in runs:
        execute_run(each, directory, "cpu", save_weights=True)
    rewrite_report(directory.path)
    assert "Weights files checked against their records: 4" in run_verify(directory.path)

    intact, replaced, truncated, corrupted = (directory.get_weights_path(each.id) for each in runs)
    shutil.copy(intact, replaced)
    truncated.write_bytes(truncated.read_bytes()[:-8])
    corrupted.write_bytes(corrupted.read_bytes()[:-8] + bytes(8))
    first, second, third = list_mismatches(directory.path)
    assert f"{replaced.name} belongs to a different run" in first
    assert f"{truncated.name} is damaged" in second
    assert f"{corrupted.name} does not match its checksum" in third


def test_verify_with_csv_only_directory(valid_results):
    reduce_to_csv(valid_results, "motifs.csv", "motifs.md")
    stdout = run_verify(valid_results, "--rerun", 1, *ONE_CPU_WORKER)
    assert "Table files recomputed: 2" in stdout
    assert "Runs compared exactly with those in the rerun: 1" in stdout
    edit_csv(valid_results / "runs.csv", increase_test_score)
    mismatches = "\n".join(list_mismatches(valid_results))
    assert f"{RUN_ID} in motifs does not match its checksum" in mismatches
    assert "motifs.md: line" in mismatches
