"""Running all checks on results directories."""

from collections.abc import Sequence

from bench.execution.config import ExecutionConfig
from bench.store.directory import ResultsDirectory
from bench.verify.predictions import check_predictions
from bench.verify.reruns import compare_directories, compare_with_reruns
from bench.verify.snapshot import ReportSnapshot, VerificationResult
from bench.verify.tables import check_runs, check_tables
from bench.verify.weights import check_weights


def verify_directories(
    directories: Sequence[ResultsDirectory], rerun_count: int, seed: int, config: ExecutionConfig
) -> list[VerificationResult]:
    """Check each directory, and compare the first with the others and with `rerun_count` reruns."""
    audits = [VerificationResult(ReportSnapshot(directory)) for directory in directories]
    for audit in audits:
        check_predictions(audit)
        check_weights(audit)
        check_runs(audit)
        check_tables(audit)
    for other in audits[1:]:
        compare_directories(audits[0], other.snapshot)
    if rerun_count:
        compare_with_reruns(audits[0], rerun_count, seed, config)
    return audits
