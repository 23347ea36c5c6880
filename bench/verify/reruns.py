"""Comparing runs with their reruns, which are either in another directory or trained here."""

import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import stdev

from bench.core.run import Run
from bench.execution.config import ExecutionConfig
from bench.execution.executor import execute_plan
from bench.execution.plan import plan_runs
from bench.report.report import Report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.provenance import get_environment
from bench.store.records import Record
from bench.verify.snapshot import ReportSnapshot, VerificationResult
from datamodules.catalog import DATASETS
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_file
from models.catalog import MODELS

STANDARD_DEVIATION_COUNT = 4
MIN_RELATIVE_TOLERANCE = 0.02
FALLBACK_RELATIVE_TOLERANCE = 0.15
"""For a run with too few other seeds to estimate a standard deviation."""
EXACT_RELATIVE_TOLERANCE = 1e-12
"""Above 0, since a spreadsheet may have rounded a score in `runs.csv`."""


def compare_directories(audit: VerificationResult, other: ReportSnapshot) -> None:
    """Compare the runs that the audited directory has in common with `other`."""
    snapshot, other_path = audit.snapshot, other.directory.path
    if snapshot.records.keys().isdisjoint(other.records):
        raise InputError(f"{snapshot.directory.path} and {other_path} have no run in common.")
    checksums = {run_id: other.get_predictions_checksum(run_id) for run_id in other.records}
    _compare_records(audit, other.records, checksums, f"in {other_path}")
    unshared_ids = snapshot.records.keys() ^ other.records.keys()
    audit.add_count("Runs in only one of the directories", len(unshared_ids))


def compare_with_reruns(
    audit: VerificationResult, count: int, seed: int, config: ExecutionConfig
) -> None:
    """Sample `count` finished runs with `seed`, and retrain them in a temporary directory."""
    snapshot, runs = audit.snapshot, _reconstruct_runs(audit.report)
    finished_ids = sorted(run_id for run_id in runs if snapshot.records[run_id].status == "ok")
    if not finished_ids:
        raise InputError(f"{snapshot.directory.path} has no finished run that can be retrained.")
    sample_ids = random.Random(seed).sample(finished_ids, min(count, len(finished_ids)))
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = ResultsDirectory(Path(temporary_path))
        plan = plan_runs(RecordIndex(directory), [runs[run_id] for run_id in sample_ids])
        result = execute_plan(plan, directory, config)
        reruns = result.index.records
        checksums = {run_id: hash_file(directory.get_predictions_path(run_id)) for run_id in reruns}
    audit.mismatches += [
        f"{run_id} could not be retrained" for run_id in sample_ids if run_id not in reruns
    ]
    audit.messages += dict.fromkeys(result.missing_data.values())
    audit.messages.append(f"Sampled with --seed {seed}: {', '.join(sorted(sample_ids))}")
    _compare_records(audit, reruns, checksums, "in the rerun")


def compute_tolerance(score: float, other_seed_scores: Sequence[float]) -> float:
    """Return the allowed absolute difference between `score` and a rerun in another environment.

    Training can amplify a rounding difference to the size of a change of seed.
    """
    if len(other_seed_scores) < 3:
        return FALLBACK_RELATIVE_TOLERANCE * abs(score)
    return max(
        STANDARD_DEVIATION_COUNT * stdev(other_seed_scores), MIN_RELATIVE_TOLERANCE * abs(score)
    )


def _is_exact_match_expected(record: Record, rerun: Record) -> bool:
    """Return whether the key, device, software versions and `numerics` are all equal.

    The commit is ignored, since the key and `numerics` cover the code that affects a result.
    """
    first, second = (
        get_environment(each) | {"commit": None, "protocol": None} for each in (record, rerun)
    )
    return record.key == rerun.key and first == second and first["device"] is not None


def _compare_records(
    audit: VerificationResult,
    reruns: Mapping[str, Record],
    checksums: Mapping[str, str | None],
    location: str,
) -> None:
    """Compare the audited records with `reruns`, whose predictions have `checksums`.

    `location` is the phrase by which messages refer to `reruns`, such as `in results/full`.
    """
    snapshot, records_by_config = audit.snapshot, defaultdict(list)
    for record in snapshot.records.values():
        records_by_config[record.config_id].append(record)
    exact_matches_expected = []
    for run_id in sorted(snapshot.records.keys() & reruns.keys()):
        record, rerun = snapshot.records[run_id], reruns[run_id]
        if record.status != rerun.status:
            cause = f": {rerun.error}" if rerun.error else ""
            audit.mismatches.append(
                f"{run_id} has status {record.status}, but {rerun.status} {location}{cause}"
            )
        if "failed" in (record.status, rerun.status):
            continue
        audit.mismatches += [
            f"{run_id} has a different {name} checksum {location}"
            for name in ("data", "split")
            if record.provenance.get(name) != rerun.provenance.get(name)
        ]
        exact_matches_expected.append(is_exact := _is_exact_match_expected(record, rerun))
        other_seeds = [each for each in records_by_config[record.config_id] if each is not record]
        score_mismatches = list(
            _find_score_mismatches(record, rerun, other_seeds, is_exact, location)
        )
        audit.mismatches += score_mismatches
        known_checksums = {snapshot.get_predictions_checksum(run_id), checksums.get(run_id)} - {
            None
        }
        if is_exact and not score_mismatches and len(known_checksums) == 2:
            audit.mismatches.append(
                f"{run_id} has the same scores {location}, but different predictions"
            )
    audit.add_count(
        f"Runs compared exactly with those {location}", exact_matches_expected.count(True)
    )
    audit.add_count(
        f"Runs of different code, versions or hardware, compared within tolerance {location}",
        exact_matches_expected.count(False),
    )


def _find_score_mismatches(
    record: Record, rerun: Record, other_seeds: Sequence[Record], is_exact: bool, location: str
) -> Iterator[str]:
    """`other_seeds` are the other records with the config id of `record`."""
    for subset, score in record.scores.items():
        if is_exact:
            tolerance, rule = EXACT_RELATIVE_TOLERANCE * abs(score), "they should be equal"
        else:
            other_scores = [each.scores[subset] for each in other_seeds if subset in each.scores]
            tolerance = compute_tolerance(score, other_scores)
            rule = f"the tolerance is {tolerance:.3g}"
        rerun_score = rerun.scores.get(subset)
        # The negation makes NaN a mismatch.
        if rerun_score is None or not abs(rerun_score - score) <= tolerance:
            yield (
                f"{record.run} has a {subset} score of {score}, "
                f"but {rerun_score} {location}: {rule}"
            )


def _reconstruct_runs(report: Report) -> dict[str, Run]:
    """Return the recorded runs of all studies, and those of `train` on built-in data and models."""
    runs = {
        run_id: results.runs[run_id]
        for results in report.study_results
        for run_id in results.records
    }
    for record in report.index.records.values():
        if record.run not in runs and record.dataset in DATASETS and record.model in MODELS:
            dataset, model = DATASETS[record.dataset], MODELS[record.model]
            run = Run(dataset, record.split, model, record.seed, record.settings, record.quick)
            with suppress(InputError):
                if run.id == record.run:
                    runs[run.id] = run
    return runs
