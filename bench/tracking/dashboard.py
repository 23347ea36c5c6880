"""A W&B workspace with a section for each study. These functions run in a worker."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
from wandb_workspaces.expr import Config, Metric, Or
from wandb_workspaces.workspaces import RunsetSettings, Section, Workspace

from bench.core.keys import compute_run_key
from bench.core.study import Study
from bench.report.report import Report
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.studies import load_studies
from bench.tracking.payloads import has_api_key
from bench.tracking.project import get_key_prefix, get_project_name, load_mirrored_studies
from datamodules.common.atomic import write_file
from datamodules.common.errors import InputError

MAX_RUNS_PER_PANEL = 1000
"""W&B's default is 10."""


def save_dashboard(directory: ResultsDirectory) -> str:
    """Create the workspace of `directory`, or replace its sections and filter. Return its URL."""
    if not has_api_key():
        raise InputError("The dashboard needs an API key: run `wandb login`, or set WANDB_API_KEY.")
    workspace, url_path = None, directory.get_dashboard_url_path(get_project_name())
    with suppress(FileNotFoundError, ValueError):
        workspace = Workspace.from_url(url_path.read_text())
    if workspace is None:
        api = wandb.Api()
        workspace = Workspace(
            entity=str(api.settings["entity"] or api.default_entity),
            project=get_project_name(),
            name="gnn-bench",
        )
    report = Report(load_studies(directory), RecordIndex(directory))
    studies = load_mirrored_studies(directory)
    workspace.sections = _build_sections(studies, report)
    # The project also holds the runs of earlier code, data and settings, under the same labels.
    is_current = Config("key").isin(_list_current_keys(studies, report))
    workspace.runset_settings = RunsetSettings(
        filters=Or(is_current, Metric("JobType") == "summary")
    )
    write_file(url_path, url := workspace.save().url)
    return str(url)


def _list_current_keys(studies: list[Study], report: Report) -> list[str]:
    """Return the current key of each run of `studies`, including those not yet trained."""
    runs = [run for study in studies for quick in (False, True) for run in study.list_runs(quick)]
    # The results can have more seeds than a study has by default.
    runs += [results.runs[run_id] for results in report.study_results for run_id in results.records]
    return sorted({compute_run_key(run, report.index.source) for run in runs})


def _build_sections(studies: list[Study], report: Report) -> list[Section]:
    """Build a section for each study. One without results is collapsed."""
    tables, sections = report.tables, []
    for study in studies:
        table_names = [table.name for table in tables.get(study.name, ())] or [study.name]
        study_panels = list(_build_panels(study, table_names))
        sections.append(Section(name=study.name, panels=study_panels, is_open=study.name in tables))
    return sections


def _build_panels(study: Study, table_names: list[str]) -> Iterator[Any]:
    """Yield the study's tables and figures, then each column's scores and curves by model."""
    for name in table_names:
        yield panels.WeavePanelSummaryTable(table_name=f"tables/{name}")
    for name in study.figures:
        yield panels.MediaBrowser(title=name, media_keys=[f"figures/{name}"])
    grouping: dict[str, Any] = dict(
        groupby=panels.Config("label"), max_runs_to_show=MAX_RUNS_PER_PANEL
    )
    for column in study.columns:
        if column.measurement:
            continue
        prefix = get_key_prefix(study.name, column.dataset.name, column.split)
        title = f"{column.label}: {column.dataset.metric.label}"
        score = panels.SummaryMetric(prefix + column.subset)
        yield panels.BarPlot(title=title, metrics=[score], **grouping)
        if column.subset == "test":
            yield panels.LinePlot(
                f"{title} on validation", "epoch", [f"{prefix}val_score"], **grouping
            )
