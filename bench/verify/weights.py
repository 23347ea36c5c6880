"""Checking saved weights against their records."""

from bench.store.integrity import find_weights_defect
from bench.verify.snapshot import VerificationResult


def check_weights(audit: VerificationResult) -> None:
    """Check that each finished run's weights file is intact, and was saved by that run."""
    directory, checked_count = audit.snapshot.directory, 0
    for record in audit.snapshot.records.values():
        if record.status == "ok" and (path := directory.get_weights_path(record.run)).exists():
            checked_count += 1
            if defect := find_weights_defect(path, record.key, read_tensors=True):
                audit.mismatches.append(f"{directory.format_path(path)} {defect}")
    audit.add_count("Weights files checked against their records", checked_count)
