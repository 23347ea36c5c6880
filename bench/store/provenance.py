"""`provenance.json`: the environment of each run, and the checksums that `verify` checks."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from bench.store.directory import ResultsDirectory
from bench.store.format import StoredDocument
from bench.store.index import RecordIndex
from bench.store.records import COST_COLUMNS, IDENTITY_COLUMNS, SCORE_COLUMNS, Record
from datamodules.common.hashing import hash_file, hash_json

ENVIRONMENT_FIELDS = ("commit", "python", "libraries", "device")


class RunProvenance(BaseModel):
    key: str
    environment: int
    """An index into `Provenance.environments`."""
    data: str | None
    split: str | None
    row: str
    """The checksum of the run's row in `runs.csv`."""
    predictions: str | None
    """The checksum of its predictions file when the run was first listed."""
    late_gain: Annotated[float | None, Field(exclude_if=lambda gain: gain is None)] = None


class Provenance(StoredDocument):
    environments: list[dict[str, Any]] = Field(default_factory=list)
    runs: dict[str, RunProvenance] = Field(default_factory=dict)
    measurements: dict[str, bool] = Field(default_factory=dict)
    """Whether each stored measurement was current, by id."""

    def get_record_provenance(self, run_id: str) -> dict[str, Any]:
        """Return the value of `Record.provenance` for this run."""
        run = self.runs[run_id]
        return self.environments[run.environment] | run.model_dump(include={"data", "split"})


def read_provenance(directory: ResultsDirectory) -> Provenance | None:
    """Return None if the file is missing or damaged."""
    if (provenance := Provenance.read_file(directory.provenance_path)) is None:
        return None
    indices = range(len(provenance.environments))
    is_valid = all(run.environment in indices for run in provenance.runs.values())
    return provenance if is_valid else None


def build_provenance(index: RecordIndex, measurements: Mapping[str, bool]) -> Provenance:
    """Describe all records of `index`. `measurements` becomes `Provenance.measurements`."""
    provenance = Provenance(measurements=dict(measurements))
    previous_runs = (read_provenance(index.directory) or Provenance()).runs
    for run_id, record in index.records.items():
        if (environment := get_environment(record)) not in provenance.environments:
            provenance.environments.append(environment)
        row_hash, previous, predictions_hash = hash_row(record), previous_runs.get(run_id), None
        if previous and (previous.row, previous.key) == (row_hash, record.key):
            # Hashing again would read every file, and would accept one that has been altered.
            predictions_hash = previous.predictions
        provenance.runs[run_id] = RunProvenance(
            key=record.key,
            environment=provenance.environments.index(environment),
            data=record.provenance.get("data"),
            split=record.provenance.get("split"),
            row=row_hash,
            late_gain=record.late_gain,
            predictions=predictions_hash or hash_file(index.directory.get_predictions_path(run_id)),
        )
    return provenance


def get_environment(record: Record) -> dict[str, Any]:
    """Return what can affect the rounding of a run, and `numerics` and `protocol` if set."""
    environment = {name: record.provenance.get(name) for name in ENVIRONMENT_FIELDS}
    optional = {name: record.provenance.get(name) for name in ("numerics", "protocol")}
    return environment | {name: value for name, value in optional.items() if value}


def hash_row(record: Record) -> str:
    """Hash the record's row of `runs.csv`, with floats at 9 digits, which a spreadsheet keeps."""
    row = record.to_row("")
    values = (row[name] for name in (*IDENTITY_COLUMNS, *SCORE_COLUMNS, *COST_COLUMNS))
    return hash_json([f"{value:.9g}" if isinstance(value, float) else value for value in values])
