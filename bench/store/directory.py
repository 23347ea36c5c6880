"""The layout of a results directory. No other module builds a path inside one."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from bench.store.records import MeasurementRecord, Record
from datamodules.common.atomic import write_file

FINGERPRINTED = False


@dataclass(frozen=True)
class ResultsDirectory:
    path: Path

    def format_path(self, path: Path) -> str:
        """Format `path`, which is inside this directory, relative to it."""
        return path.relative_to(self.path).as_posix()

    # Runs and measurements

    def get_record_path(self, run_id: str) -> Path:
        return self.path / "records" / f"{run_id}.json"

    def get_predictions_path(self, run_id: str) -> Path:
        return self.path / "predictions" / f"{run_id}.npz"

    def get_weights_path(self, run_id: str) -> Path:
        return self.path / "weights" / f"{run_id}.safetensors"

    def get_log_path(self, run_id: str) -> Path:
        return self.path / "logs" / f"{run_id}.log"

    def get_lock_path(self, run_id: str) -> Path:
        return self.path / "locks" / f"{run_id}.lock"

    def get_measurement_path(self, measurement_id: str) -> Path:
        return self.path / "measurements" / f"{measurement_id}.json"

    def get_submission_path(self, quick: bool) -> Path:
        return self.path / ("submission-quick.csv" if quick else "submission.csv")

    def list_run_paths(self, run_id: str) -> list[Path]:
        """Return the paths of all files of a run. The record, its commit marker, is last."""
        return [
            self.get_predictions_path(run_id),
            self.get_weights_path(run_id),
            self.get_log_path(run_id),
            self.get_record_path(run_id),
        ]

    # Custom studies and tuning

    def get_study_path(self, study_name: str) -> Path:
        return self.path / "studies" / f"{study_name}.json"

    def get_search_path(self, study_name: str, run_id: str, trial_count: int | str) -> Path:
        return self.path / "tuned" / study_name / f"{run_id}.{trial_count}.json"

    @property
    def trials(self) -> Self:
        """The nested directory for tuning trials, which no report reads."""
        return type(self)(self.path / "trials")

    # Reports

    def get_report_path(self, file_name: str) -> Path:
        """Return the path of a table or figure."""
        return self.path / file_name

    def get_latex_path(self, table_name: str) -> Path:
        """Return the path of the LaTeX file that has only this table."""
        return self.path / "latex" / f"{table_name}.tex"

    @property
    def runs_path(self) -> Path:
        return self.get_report_path("runs.csv")

    @property
    def page_path(self) -> Path:
        return self.get_report_path("report.html")

    @property
    def provenance_path(self) -> Path:
        return self.get_report_path("provenance.json")

    @property
    def manifest_path(self) -> Path:
        """The hashes of the report files that the suite has written."""
        return self.path / ".gnn-bench-files"

    # SLURM and W&B

    def get_slurm_path(self, array_name: str) -> Path:
        """Return the directory with the inputs and logs of one job array."""
        return self.path.absolute() / "slurm" / array_name

    @property
    def wandb_path(self) -> Path:
        return self.path / "wandb"

    @property
    def wandb_summary_id_path(self) -> Path:
        """The file with the id of the W&B run that holds this directory's tables and figures."""
        return self.wandb_path / "summary-id"

    @property
    def wandb_staging_path(self) -> Path:
        return self.wandb_path / ".staged"

    def get_wandb_project_path(self, project_name: str) -> Path:
        return self.wandb_path / project_name

    def get_offline_run_path(self, project_name: str, wandb_id: str, version: str) -> Path:
        return self.get_wandb_project_path(project_name) / f"offline-run-{version}-{wandb_id}"

    def get_sync_log_path(self, project_name: str) -> Path:
        return self.get_wandb_project_path(project_name) / "sync.log"

    def get_dashboard_url_path(self, project_name: str) -> Path:
        return self.get_wandb_project_path(project_name) / "dashboard-url"

    # Listings

    def list_record_paths(self) -> list[Path]:
        return _glob(self.get_record_path("*"))

    def list_study_paths(self) -> list[Path]:
        return _glob(self.get_study_path("*"))

    def list_latex_paths(self) -> list[Path]:
        return _glob(self.get_latex_path("*"))

    def list_search_paths(self, study_name: str = "*") -> list[Path]:
        pattern = self.get_search_path(study_name, "[!.]*", "*").relative_to(self.path)
        return sorted(self.path.glob(str(pattern)))

    def list_offline_run_paths(self, project_name: str, wandb_id: str = "*") -> list[Path]:
        pattern = self.get_offline_run_path(project_name, wandb_id, "*")
        return sorted(pattern.parent.glob(pattern.name))

    def list_auxiliary_paths(self) -> list[Path]:
        """Return the stored studies, diagnostics, search results and trial records."""
        return [
            *self.path.glob(self.format_path(self.get_measurement_path("diagnostics_*"))),
            *self.list_study_paths(),
            *self.list_search_paths(),
            *self.trials.list_record_paths(),
        ]

    def has_results(self) -> bool:
        return bool(self.list_record_paths() or _glob(self.get_measurement_path("*")))

    # Reading and writing

    def read_record(self, run_id: str) -> Record | None:
        """Return None if the record is missing or damaged."""
        record = Record.read_file(self.get_record_path(run_id))
        is_valid = record and record.run == run_id and (record.status == "failed" or record.scores)
        return record if is_valid else None

    def read_records(self) -> tuple[dict[str, Record], list[Path]]:
        """Return the records by run id, and the paths of the damaged ones."""
        paths = self.list_record_paths()
        records = {path.stem: record for path in paths if (record := self.read_record(path.stem))}
        return records, [path for path in paths if path.stem not in records]

    def write_record(self, record: Record) -> None:
        write_file(self.get_record_path(record.run), record.to_json())

    def read_measurement(self, measurement_id: str) -> MeasurementRecord | None:
        """Return None if the measurement is missing or damaged."""
        return MeasurementRecord.read_file(self.get_measurement_path(measurement_id))

    def write_measurement(self, measurement_id: str, record: MeasurementRecord) -> None:
        write_file(self.get_measurement_path(measurement_id), record.to_json())

    def open_log(self, run_id: str) -> IO[str]:
        """Open the run's log for appending."""
        path = self.get_log_path(run_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a", encoding="utf-8")


def _glob(pattern: Path) -> list[Path]:
    """Return the files that match the last component of `pattern`, without hidden ones."""
    return sorted(pattern.parent.glob(f"[!.]{pattern.name}"))
