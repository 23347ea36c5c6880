"""Checking `runs.csv`, the tables and `report.html` against the records."""

import math
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path

from bench.analysis.diagnostics import select_models
from bench.analysis.results import load_study_results
from bench.core.study import Study
from bench.report.formats import to_csv
from bench.report.html.page import render_page
from bench.store.provenance import hash_row
from bench.verify.snapshot import ReportSnapshot, VerificationResult, parse_csv, read_text

EXCERPT_LENGTH = 60
_IMAGE_LINE = re.compile(r"<img [^>]*>|!\[[^]]*]\([^)]*\)")


def check_runs(audit: VerificationResult) -> None:
    """Check `runs.csv` against the records or, without those, against its checksums."""
    snapshot, directory = audit.snapshot, audit.snapshot.directory
    name, row_count = directory.format_path(directory.runs_path), len(snapshot.run_rows)
    if snapshot.is_csv_only:
        audit.mismatches += _find_checksum_mismatches(name, snapshot)
        audit.add_count(f"Rows of {name} checked against their checksums", row_count)
    else:
        audit.mismatches += _find_record_mismatches(snapshot)
        expected_rows = parse_csv(to_csv(audit.report.build_run_rows()))
        audit.mismatches += _find_run_row_mismatches(name, snapshot.run_rows, expected_rows)
        audit.add_count(f"Rows of {name} checked against their records", row_count)


def check_tables(audit: VerificationResult) -> None:
    """Compare each table file and `report.html`, where they exist, with a new rendering."""
    snapshot, report, directory = audit.snapshot, audit.report, audit.snapshot.directory
    expected_texts: dict[Path, str] = {}
    skipped_names = []
    studies = [*report.studies, *(results.study for results in report.study_results)]
    for study in {study.name: study for study in studies}.values():
        if snapshot.is_csv_only and _lacks_measurements(snapshot, study):
            skipped_names.append(study.name)
        elif study.name in report.tables:
            expected_texts |= report.render_study_files(study)
        elif (path := directory.get_report_path(f"{study.name}.md")).exists():
            audit.mismatches.append(
                f"{directory.format_path(path)} belongs to a study that has no results"
            )
    if skipped_names:
        audit.messages.append(
            f"Studies with missing measurements, not checked: {', '.join(skipped_names)}"
        )
    else:
        expected_texts |= report.render_verdict_files()
    # The page has learning curves, which are only in the full records.
    if not snapshot.is_csv_only and report.study_results:
        expected_texts[directory.page_path] = render_page(report)

    existing_paths = list(filter(Path.exists, expected_texts))
    for path in existing_paths:
        find_mismatches = _find_csv_mismatches if path.suffix == ".csv" else _find_text_mismatches
        name = directory.format_path(path)
        audit.mismatches += find_mismatches(name, read_text(path), expected_texts[path])
    audit.add_count("Table files recomputed", len(existing_paths))
    audit.add_count("Table files missing, not checked", len(expected_texts) - len(existing_paths))


def _lacks_measurements(snapshot: ReportSnapshot, study: Study) -> bool:
    """Return whether `provenance.json` lists a measurement of `study` that cannot be read."""
    ids = {each.get_id(quick) for each in study.measurements for quick in (False, True)}
    for model in select_models(load_study_results(study, snapshot)):
        ids.add(model.measurement.get_id(model.quick))
    listed_ids = ids & snapshot.provenance.measurements.keys()
    return not all(map(snapshot.directory.read_measurement, listed_ids))


def _find_checksum_mismatches(name: str, snapshot: ReportSnapshot) -> Iterator[str]:
    """Compare the rows of `runs.csv`, which is called `name`, with `provenance.json`."""
    runs, listed_ids = snapshot.provenance.runs, {row["run"] for row in snapshot.run_rows}
    yield from (f"{name} lacks {run_id}" for run_id in runs if run_id not in listed_ids)
    for row in snapshot.run_rows:
        record = snapshot.parse_record(row)
        if record is None or hash_row(record) != runs[record.run].row:
            yield f"{name}: {row['run']} in {row['study']} does not match its checksum"


def _find_record_mismatches(snapshot: ReportSnapshot) -> Iterator[str]:
    """Compare the record files with `provenance.json`."""
    runs, records = snapshot.provenance.runs, snapshot.records
    for path in snapshot.damaged_paths:
        yield f"{snapshot.directory.format_path(path)} is damaged"
    yield from (f"the record of {run_id} is missing" for run_id in runs if run_id not in records)
    for run_id, record in records.items():
        if run_id in runs and hash_row(record) != runs[run_id].row:
            yield f"the record of {run_id} has changed since the report was written"


def _find_run_row_mismatches(
    name: str, actual_rows: list[dict[str, str]], expected_rows: list[dict[str, str]]
) -> Iterator[str]:
    """Rows are matched by run and study, so their order does not matter."""
    unmatched_rows = {(row["run"], row["study"]): row for row in expected_rows}
    for row in actual_rows:
        location = f"{name}: {row['run']} in {row['study']}"
        if (expected := unmatched_rows.pop((row["run"], row["study"]), None)) is None:
            yield f"{location} has no record, or is listed twice"
        else:
            yield from _find_field_mismatches(location, row, expected)
    yield from (f"{name} lacks {run_id} in {study_name}" for run_id, study_name in unmatched_rows)


def _find_csv_mismatches(name: str, actual_text: str, expected_text: str) -> Iterator[str]:
    actual_rows, expected_rows = parse_csv(actual_text), parse_csv(expected_text)
    if len(actual_rows) != len(expected_rows):
        yield f"{name} has {len(actual_rows)} rows, expected {len(expected_rows)}"
        return
    pairs = zip(actual_rows, expected_rows, strict=True)
    for line_number, (actual, expected) in enumerate(pairs, 2):
        location = f"{name}: line {line_number}"
        if {"row", "column"} <= expected.keys():
            location += f" ({expected['row']}, {expected['column']})"
        yield from _find_field_mismatches(location, actual, expected)


def _find_field_mismatches(
    location: str, actual_row: dict[str, str], expected_row: dict[str, str]
) -> Iterator[str]:
    for name, actual in actual_row.items():
        if not _is_field_equal(str(actual), expected := expected_row.get(name, "")):
            yield f"{location} has {name} {actual!r}, expected {expected!r}"


def _is_field_equal(actual: str, expected: str) -> bool:
    """Allow for a spreadsheet, which rounds the last digits and writes TRUE for True."""
    try:
        return actual == expected or math.isclose(float(actual), float(expected), rel_tol=1e-9)
    except ValueError:
        return expected in ("True", "False") and actual.lower() == expected.lower()


def _find_text_mismatches(name: str, actual_text: str, expected_text: str) -> Iterator[str]:
    """Yield one message per block of differing lines, with excerpts around its first change."""
    actual_by_number = _select_compared_lines(actual_text)
    line_numbers, actual_lines = list(actual_by_number), list(actual_by_number.values())
    expected_lines = list(_select_compared_lines(expected_text).values())
    if actual_lines == expected_lines:
        return
    opcodes = SequenceMatcher(None, actual_lines, expected_lines).get_opcodes()
    for tag, start, end, expected_start, expected_end in opcodes:
        if tag == "equal":
            continue
        actual = "\n".join(actual_lines[start:end])
        expected = "\n".join(expected_lines[expected_start:expected_end])
        first_change = next(k for k, (a, b) in enumerate(zip_longest(actual, expected)) if a != b)
        offset = max(0, first_change - EXCERPT_LENGTH // 2)
        excerpt = slice(offset, offset + EXCERPT_LENGTH)
        location = f"line {line_numbers[start]}" if start < len(line_numbers) else "the end"
        yield f"{name}: {location} has {actual[excerpt]!r}, expected {expected[excerpt]!r}"


def _select_compared_lines(text: str) -> dict[int, str]:
    """Return the lines by number, except blank lines and images.

    The bytes of an image depend on the fonts and on Matplotlib's version.
    """
    return {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not _IMAGE_LINE.fullmatch(line)
    }
