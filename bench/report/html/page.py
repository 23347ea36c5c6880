"""Rendering `report.html`, a single file without scripts or external resources."""

import base64
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench.analysis.diagnostics import load_diagnostics
from bench.core.console import format_duration
from bench.report.formats import QUICK_TITLE, Table
from bench.report.html import effects, svg
from bench.report.html.tables import get_cell_classes, split_table
from bench.report.notation import format_metric_label
from bench.report.report import Report
from bench.report.tables import claims
from bench.store.provenance import ENVIRONMENT_FIELDS, get_environment
from bench.store.records import Record


def render_page(report: Report) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["to_data_url"] = _to_data_url
    # Studies share runs, and each is counted once.
    records_by_id: dict[str, Record] = {}
    for results in report.study_results:
        records_by_id |= results.records
    records = list(records_by_id.values())
    return templates.get_template("page.html").render(
        report=report,
        records=records,
        provenance_tables=_build_provenance_tables(records),
        svg=svg,
        effects=effects,
        load_diagnostics=load_diagnostics,
        claims=claims,
        format_metric_label=format_metric_label,
        format_duration=format_duration,
        QUICK_TITLE=QUICK_TITLE,
        split_table=split_table,
        get_cell_classes=get_cell_classes,
    )


def _to_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _build_provenance_tables(records: Sequence[Record]) -> list[Table]:
    """Return the non-empty tables of environments, data checksums and failed runs."""
    finished_records = [record for record in records if record.status == "ok"]
    data_rows = (
        [record.dataset, record.split, _format_value(record.provenance.get("data"))]
        for record in finished_records
    )
    failure_rows = [[record.run, record.error] for record in records if record.status == "failed"]
    tables = [
        _build_environment_table(finished_records),
        _build_count_table("Data", ["Data set", "Split", "Checksum"], data_rows),
        Table("", "Failed runs", ["Run", "Cause"], failure_rows, []),
    ]
    return [table for table in tables if table.rows]


def _build_environment_table(records: Sequence[Record]) -> Table:
    """The column `Numerics` appears only if that number is not 0 for some record."""
    environments = list(map(get_environment, records))
    header = list(map(str.capitalize, ENVIRONMENT_FIELDS))
    rows = [[_format_value(each[name]) for name in ENVIRONMENT_FIELDS] for each in environments]
    if any("numerics" in environment for environment in environments):
        header.append("Numerics")
        for row, environment in zip(rows, environments, strict=True):
            row.append(str(environment.get("numerics", 0)))
    return _build_count_table("Code and hardware", header, rows)


def _build_count_table(title: str, header: list[str], run_rows: Iterable[list[str]]) -> Table:
    """Merge the equal rows of `run_rows`, which has one per run, and append their counts."""
    rows = [[*row, f"{count:,}"] for row, count in Counter(map(tuple, run_rows)).items()]
    return Table("", title, [*header, "Runs"], rows, [])


def _format_value(value: Any) -> str:
    """Format a value of `Record.provenance`. A dict has versions by library."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {version}" for name, version in value.items() if version)
    return str(value or "unknown")
