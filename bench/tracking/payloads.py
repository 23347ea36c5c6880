"""Writing records, tables and figures as offline W&B runs. These functions run in a worker."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb

from bench.report.formats import to_csv
from bench.report.report import Report
from bench.report.tables.claims import build_verdict_table
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.studies import load_studies
from bench.tracking.project import get_key_prefix, get_project_name
from datamodules.common.atomic import write_file
from datamodules.common.hashing import hash_file, hash_json

CLIENT_SETTINGS: dict[str, Any] = dict(
    # System metrics and metadata would describe this worker, not the process that trained.
    x_disable_stats=True,
    x_disable_meta=True,
    x_disable_machine_info=True,
    x_save_requirements=False,
    disable_git=True,
    disable_code=True,
    console="off",
    symlink=False,
)
# The fields of `Record` that go into a W&B run's config, and into its summary.
CONFIG_FIELDS = {
    *("dataset", "split", "model", "variant", "seed"),
    *("quick", "metric", "key", "provenance"),
}
SUMMARY_FIELDS = {"status", "error", "epochs", "best_epoch", "seconds", "parameters"}
MAX_TAG_LENGTH = 64


def is_offline() -> bool:
    """Return whether `WANDB_MODE` or `wandb offline` has disabled uploads."""
    return wandb.setup().settings.mode in ("offline", "dryrun", "disabled")


def has_api_key() -> bool:
    """This neither prompts the user nor contacts the server."""
    return wandb.login(prompt=False, verify=False)


def write_run(directory: ResultsDirectory, run_id: str, study_names: list[str]) -> None:
    """Write the record of `run_id` as an offline run, unless one has its key and status."""
    if (record := directory.read_record(run_id)) is None:
        return
    wandb_id = hash_json([run_id, record.key])
    if directory.get_offline_run_path(get_project_name(), wandb_id, record.status).exists():
        return
    prefixes = ["", *(get_key_prefix(name, record.dataset, record.split) for name in study_names)]
    label = f"{record.model} {record.variant}".strip()
    tags = [name[:MAX_TAG_LENGTH] for name in study_names]
    if record.quick:
        label += " (quick)"
        tags.append("quick")
    config = {
        "study": study_names[0],
        **record.model_dump(include=CONFIG_FIELDS),
        **record.settings,
        "label": label,
    }
    options = dict(name=run_id, group=study_names[0], job_type="train", tags=tags, config=config)
    with _create_offline_run(directory, wandb_id, record.status, **options) as run:
        for epoch, values in enumerate(zip(*record.curve.values(), strict=True), 1):
            metrics = dict(zip(record.curve, values, strict=True))
            val_scores = {f"{prefix}val_score": metrics["val_score"] for prefix in prefixes}
            run.log({"epoch": epoch, **metrics, **val_scores}, step=epoch)
        scores = {
            prefix + subset: score for prefix in prefixes for subset, score in record.scores.items()
        }
        run.summary.update(record.model_dump(include=SUMMARY_FIELDS) | scores)
        run.finish(exit_code=int(record.status == "failed"))


def write_summary(directory: ResultsDirectory) -> None:
    """Write all tables and figures as one offline run, which is replaced when any changes."""
    report = Report(load_studies(directory), RecordIndex(directory))
    tables = {table.name: table.data for each in report.tables.values() for table in each}
    tables["runs"] = report.build_run_rows()
    tables["verdicts"] = build_verdict_table(report.claim_results).data
    if not (tables := {name: rows for name, rows in tables.items() if rows}):
        return
    figure_paths: dict[str, Path] = {}
    for results in report.study_results:
        figure_paths |= report.find_figure_paths(results.study)
    if not directory.wandb_summary_id_path.exists():
        write_file(directory.wandb_summary_id_path, uuid.uuid4().hex[:16])
    wandb_id = directory.wandb_summary_id_path.read_text()
    content = [*map(to_csv, tables.values()), *map(hash_file, figure_paths.values())]
    # An offline run refers to its tables by absolute path, so a moved directory needs a new one.
    version = hash_json([str(directory.path.resolve()), content], 8)
    if directory.get_offline_run_path(get_project_name(), wandb_id, version).exists():
        return
    options = dict(name=f"summary of {directory.path.name}", group="summary", job_type="summary")
    with _create_offline_run(directory, wandb_id, version, **options) as run:
        run.log(
            {f"tables/{name}": _to_wandb_table(rows) for name, rows in tables.items()}
            | {f"figures/{name}": wandb.Image(str(path)) for name, path in figure_paths.items()}
        )


def _to_wandb_table(rows: list[dict[str, Any]]) -> wandb.Table:
    columns: list[Any] = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name) for name in columns] for row in rows]
    return wandb.Table(columns, cells, allow_mixed_types=True)


@contextmanager
def _create_offline_run(
    directory: ResultsDirectory, wandb_id: str, version: str, **options: Any
) -> Iterator[wandb.Run]:
    """Yield a run that, on exit, is moved into `directory` atomically and replaces other versions.

    `options` go to `wandb.init`.
    """
    project_name = get_project_name()
    project_path = directory.get_wandb_project_path(project_name)
    project_path.mkdir(parents=True, exist_ok=True)
    # The client stages tables there until the upload, which another machine may perform.
    os.environ["WANDB_DATA_DIR"] = str(directory.wandb_staging_path)
    with tempfile.TemporaryDirectory(prefix=".", dir=project_path) as temporary_path:
        with wandb.init(
            project=project_name,
            id=wandb_id,
            dir=temporary_path,
            mode="offline",
            reinit="create_new",
            settings=wandb.Settings(**CLIENT_SETTINGS),
            **options,
        ) as run:
            source_path = Path(run.dir).parent
            yield run
        target_path = directory.get_offline_run_path(project_name, wandb_id, version)
        for path in directory.list_offline_run_paths(project_name, wandb_id):
            if path != target_path:
                shutil.rmtree(path, ignore_errors=True)
        if not target_path.exists():
            source_path.rename(target_path)
