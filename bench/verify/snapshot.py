"""What every check takes: a results directory as of its last report, and the findings so far."""

import csv
import io
from pathlib import Path

from pydantic import ValidationError

from bench.core.run import Run
from bench.core.study import Measurement
from bench.report.report import Report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex, RunState
from bench.store.provenance import read_provenance
from bench.store.records import COST_COLUMNS, IDENTITY_COLUMNS, SCORE_COLUMNS, Record
from bench.store.studies import load_studies
from datamodules.common.errors import InputError

REQUIRED_COLUMNS = ("study", *IDENTITY_COLUMNS, *SCORE_COLUMNS, *COST_COLUMNS)


class _RowRecord(Record):
    """A record that was rebuilt from `runs.csv`, and so has no settings and no curve."""

    stored_late_gain: float | None

    @property
    def late_gain(self) -> float | None:
        return self.stored_late_gain


class ReportSnapshot(RecordIndex):
    """An index that takes what is outdated from the stored report, not from the current source.

    If the directory has no record files, `is_csv_only` is set, and `records` is rebuilt from
    `runs.csv` and `provenance.json`.
    """

    def __init__(self, directory: ResultsDirectory) -> None:
        if (provenance := read_provenance(directory)) is None:
            raise InputError(
                f"{directory.provenance_path} is missing or damaged. Name a results directory; "
                "if it has its records, `bench report --out DIR` writes that file again."
            )
        super().__init__(directory)
        self.provenance = provenance
        self.run_rows = _read_run_rows(directory.runs_path)
        self._outdated_ids = {
            row["run"] for row in self.run_rows if row.get("outdated", "").lower() == "true"
        }
        self.is_csv_only = not self.records and not self.damaged_paths and bool(provenance.runs)
        if self.is_csv_only:
            # A run has one row per study. The reversal makes its first row win.
            records = map(self.parse_record, reversed(self.run_rows))
            self.records = {record.run: record for record in records if record}

    def get_state(self, run: Run) -> RunState:
        if (record := self.records.get(run.id)) is None:
            return "missing"
        if run.id in self._outdated_ids:
            return "outdated"
        return "done" if record.status == "ok" else "failed"

    def is_measurement_current(self, measurement: Measurement, quick: bool) -> bool:
        return self.provenance.measurements.get(measurement.get_id(quick), False)

    def get_predictions_checksum(self, run_id: str) -> str | None:
        """Return the checksum that `provenance.json` has for the run's predictions, if any."""
        run = self.provenance.runs.get(run_id)
        return run.predictions if run else None

    def parse_record(self, row: dict[str, str]) -> Record | None:
        """Convert a row of `runs.csv`. Return None if it is malformed or has no provenance."""
        if (run_id := row["run"]) not in self.provenance.runs:
            return None
        try:
            return _RowRecord.model_validate(
                {name: row[name] for name in IDENTITY_COLUMNS}
                | {name: row[name] for name in COST_COLUMNS if row[name]}
                | {
                    "key": self.provenance.runs[run_id].key,
                    "settings": {},
                    "stored_late_gain": self.provenance.runs[run_id].late_gain,
                    "scores": {subset: row[subset] for subset in SCORE_COLUMNS if row[subset]},
                    "provenance": self.provenance.get_record_provenance(run_id),
                }
            )
        except ValidationError:
            return None


class VerificationResult:
    """The verification of one directory. Each check appends to `messages` and `mismatches`."""

    def __init__(self, snapshot: ReportSnapshot) -> None:
        self.snapshot = snapshot
        self.report = Report(load_studies(snapshot.directory), snapshot)
        """The report that the directory should contain."""
        self.messages: list[str] = []
        """What was checked, and what could not be checked."""
        self.mismatches: list[str] = []

    def add_count(self, description: str, count: int) -> None:
        """Append a message, unless `count` is 0."""
        if count:
            self.messages.append(f"{description}: {count:,}")


def read_text(path: Path) -> str:
    """Read a report file, which a spreadsheet may have saved with a BOM or in another encoding."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def parse_csv(text: str) -> list[dict[str, str]]:
    """Return the non-blank rows of `text`, by column name."""
    # An unclosed quote turns the rest into one field, which must be a mismatch and not an error.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = csv.DictReader(io.StringIO(text), restval="")
    return [row for row in rows if any(str(value).strip() for value in row.values())]


def _read_run_rows(path: Path) -> list[dict[str, str]]:
    rows = parse_csv(read_text(path)) if path.exists() else []
    if rows and (missing_columns := [name for name in REQUIRED_COLUMNS if name not in rows[0]]):
        raise InputError(
            f"{path} has no column {missing_columns[0]!r}. It must be as `bench` wrote it: "
            "comma-separated, with the header on its first line."
        )
    return rows
