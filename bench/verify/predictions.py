"""Checking stored scores against stored predictions."""

import hashlib
import math
import pkgutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from zipfile import BadZipFile

import numpy as np

from bench.core.study import Measurement
from bench.store.directory import ResultsDirectory
from bench.store.records import Record
from bench.verify.snapshot import ReportSnapshot, VerificationResult
from datamodules.common.hashing import hash_file
from datamodules.task import METRICS

RELATIVE_TOLERANCE = 1e-6
"""Accuracy and ROC-AUC are computed in single precision."""
LabelChecksums = dict[tuple[Any, ...], dict[str, str]]
"""By data set, data checksum, split checksum and subset: each run's checksum of its labels."""


def check_predictions(audit: VerificationResult) -> None:
    """Recompute every score that has predictions, and check that runs agree on their labels."""
    snapshot, directory = audit.snapshot, audit.snapshot.directory
    finished_records = [record for record in snapshot.records.values() if record.status == "ok"]
    label_checksums: LabelChecksums = defaultdict(dict)
    checked_count, valid_run_ids = 0, set()
    for record in finished_records:
        if not (path := directory.get_predictions_path(record.run)).exists():
            continue
        checked_count += 1
        try:
            mismatches = list(_find_run_mismatches(record, snapshot, label_checksums))
        except (BadZipFile, EOFError, IndexError, KeyError, RuntimeError, ValueError) as error:
            mismatches = [f"cannot be scored: {error}"]
        audit.mismatches += [f"{directory.format_path(path)} {each}" for each in mismatches]
        if not mismatches:
            valid_run_ids.add(record.run)
    audit.mismatches += _find_label_mismatches(label_checksums, directory)
    _check_pooled_scores(audit, valid_run_ids)
    audit.add_count("Runs rescored from their predictions", checked_count)
    audit.add_count("Runs without predictions, not rescored", len(finished_records) - checked_count)


def _find_run_mismatches(
    record: Record, snapshot: ReportSnapshot, label_checksums: LabelChecksums
) -> Iterator[str]:
    """Check the predictions file of `record`, and add its labels to `label_checksums`."""
    # A directory without predictions can be verified without torch.
    import torch

    from datamodules.metrics import compute_score

    path = snapshot.directory.get_predictions_path(record.run)
    expected_checksum = snapshot.get_predictions_checksum(record.run)
    if expected_checksum is not None and expected_checksum != hash_file(path):
        yield "does not match its checksum"
    with path.open("rb") as file, np.load(file) as arrays:
        if str(arrays["key"]) != record.key:
            yield "has a different key than its record"
        split_id = record.dataset, record.provenance.get("data"), record.provenance.get("split")
        for subset, stored_score in record.scores.items():
            predictions, targets = arrays[subset], arrays[f"{subset}_y"]
            if all(split_id):
                checksum = hashlib.sha256(targets.tobytes()).hexdigest()
                label_checksums[*split_id, subset][record.run] = checksum
            score = compute_score(
                METRICS[record.metric],
                torch.from_numpy(predictions),
                torch.from_numpy(targets),
                tuple(arrays["scored"].tolist()),
            ).value
            if not math.isclose(score, stored_score, rel_tol=RELATIVE_TOLERANCE):
                yield f"gives a {subset} score of {score:.7g}, but the run has {stored_score:.7g}"


def _find_label_mismatches(
    label_checksums: LabelChecksums, directory: ResultsDirectory
) -> Iterator[str]:
    """Report each run whose labels differ from the most common ones on its split."""
    for (*_, subset), checksums in label_checksums.items():
        ((expected_checksum, _),) = Counter(checksums.values()).most_common(1)
        for run_id, checksum in checksums.items():
            if checksum != expected_checksum:
                name = directory.format_path(directory.get_predictions_path(run_id))
                yield f"{name} has different {subset} labels than other runs on its split"


def _check_pooled_scores(audit: VerificationResult, valid_run_ids: set[str]) -> None:
    """Recompute each measurement that a column shows, if all its runs are in `valid_run_ids`."""
    for results in audit.report.study_results:
        shown_names = {column.measurement for column in results.study.columns}
        for measurement, scores in results.list_measurements():
            run_ids = {run.id for run in measurement.list_runs(results.quick)}
            if scores and measurement.name in shown_names and run_ids and run_ids <= valid_run_ids:
                audit.mismatches += _find_pooled_mismatches(
                    measurement, results.quick, scores, audit.snapshot.directory
                )


def _find_pooled_mismatches(
    measurement: Measurement,
    quick: bool,
    stored_scores: dict[str, float],
    directory: ResultsDirectory,
) -> Iterator[str]:
    from bench.measurements.context import MeasurementContext

    context = MeasurementContext(measurement, quick, directory, None)
    name = directory.format_path(directory.get_measurement_path(measurement.get_id(quick)))
    for subset, score in pkgutil.resolve_name(measurement.target)(context).items():
        if not math.isclose(score, stored_scores.get(subset, math.nan), rel_tol=RELATIVE_TOLERANCE):
            yield (
                f"{name} has a {subset} score of {stored_scores.get(subset)}, "
                f"but the predictions give {score:.7g}"
            )
