"""The report of a results directory, in memory.

`bench verify` compares stored files with what this package renders. A change to the wording of a
table or of the page is therefore a mismatch in every existing directory, until `bench report`.
"""

import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.analysis.claims import ClaimResult, evaluate_claims
from bench.analysis.protocols import select_stored_columns
from bench.analysis.results import StudyResults, load_study_results
from bench.core.matrix import STUDIES
from bench.core.study import Study
from bench.report.formats import QUICK_TITLE, Table, format_markdown, to_csv, to_markdown
from bench.report.latex import to_latex
from bench.report.tables.claims import build_claim_table, build_verdict_table
from bench.report.tables.differences import build_control_table, build_difference_table
from bench.report.tables.published import build_published_table
from bench.report.tables.scores import build_score_table
from bench.report.tables.tasks import build_task_table
from bench.store.index import RecordIndex
from bench.store.tuning import load_tuned_studies

QUICK_NOTE = "Seeds, folds, epochs, rows, trees and channel subsets were cut."
OUTDATED_NOTE = "Some measurements here are outdated: the code has changed since."
OPTIONAL_TABLE_BUILDERS = {
    "differences": build_difference_table,
    "control": build_control_table,
    "verdicts": build_claim_table,
    "published": build_published_table,
    "tasks": build_task_table,
}
"""By the suffix of the table's name. Each returns None if the results are insufficient for it."""


@dataclass
class Report:
    """The tables and verdicts of `studies`, computed on demand from `index`. It writes no file."""

    studies: Sequence[Study]
    index: RecordIndex

    @cached_property
    def study_results(self) -> list[StudyResults]:
        """The results of each study, followed by those of its tuned studies, unless empty."""
        all_results = (
            load_study_results(each, self.index)
            for study in self.studies
            for each in (study, *load_tuned_studies(study, self.index.directory))
        )
        return [results for results in all_results if not results.is_empty]

    @cached_property
    def tables(self) -> dict[str, list[Table]]:
        """By study name."""
        return {results.study.name: _build_study_tables(results) for results in self.study_results}

    @cached_property
    def claim_results(self) -> list[ClaimResult]:
        return [result for results in self.study_results for result in evaluate_claims(results)]

    def find_figure_paths(self, study: Study) -> dict[str, Path]:
        """Return the existing PNG files of `study`, by figure name."""
        directory = self.index.directory
        paths = {name: directory.get_report_path(f"{name}.png") for name in study.figures}
        return {name: path for name, path in paths.items() if path.exists()}

    def build_run_rows(self) -> list[dict[str, Any]]:
        """Build `runs.csv`: one row per run and study. A run of no study gets the study `train`."""
        index, rows, study_run_ids = self.index, [], set[str]()
        has_quick_records = any(record.quick for record in index.records.values())
        studies = {study.name: study for study in self.studies}
        for results in self.study_results:
            for run_id, record in results.records.items():
                is_outdated = index.get_state(results.runs[run_id]) == "outdated"
                rows.append(record.to_row(results.study.name) | {"outdated": is_outdated})
            study_run_ids.update(results.records)
            if has_quick_records and not results.quick:
                # Quick runs that full results supersede are not listed at all.
                study = studies.get(results.study.name, results.study)
                study = select_stored_columns(study, index, quick=True)
                study_run_ids.update(StudyResults(study, index, quick=True).records)
        other_records = (each for each in index.records.values() if each.run not in study_run_ids)
        return rows + [record.to_row("train") for record in other_records]

    def render_study_files(self, study: Study) -> dict[Path, str]:
        """Return the text of the Markdown, LaTeX and CSV files of `study`, by path."""
        appendix = [f"![{x}]({path.name})" for x, path in self.find_figure_paths(study).items()]
        if study.reader_messages:
            appendix += ["## How the data was read", *map(format_markdown, study.reader_messages)]
        return self._render_files(study.name, self.tables[study.name], appendix)

    def render_verdict_files(self) -> dict[Path, str]:
        """As `render_study_files`, for the verdicts of all studies. Empty if there is no claim."""
        if not self.claim_results:
            return {}
        table = build_verdict_table(self.claim_results)
        # The claims of built-in studies have no dollar signs.
        studies = (results.study for results in self.study_results if results.study.claims)
        table.has_math = all(study.has_math or study.name in STUDIES for study in studies)
        if all(results.quick for results in self.study_results):
            table.title = f"{QUICK_TITLE}: {table.title}"
        return self._render_files(table.name, [table])

    def _render_files(
        self, stem: str, tables: Sequence[Table], appendix: Iterable[str] = ()
    ) -> dict[Path, str]:
        """`appendix` has the Markdown paragraphs that follow the tables."""
        directory = self.index.directory
        latex_texts = {directory.get_latex_path(table.name): to_latex(table) for table in tables}
        texts = {
            f"{stem}.md": "\n".join([*map(to_markdown, tables), *(f"{x}\n" for x in appendix)]),
            f"{stem}.tex": "\n".join(latex_texts.values()),
            **{f"{table.name}.csv": to_csv(table.data) for table in tables},
        }
        return {directory.get_report_path(name): text for name, text in texts.items()} | latex_texts


def _build_study_tables(results: StudyResults) -> list[Table]:
    study = results.study
    tables = [build_score_table(results)] if study.rows else []
    tables += [pkgutil.resolve_name(target)(results) for target in study.tables.values()]
    tables[0].detail_notes += study.notes
    tables += filter(None, (build(results) for build in OPTIONAL_TABLE_BUILDERS.values()))
    for table in tables:
        table.has_math = study.has_math
        table.data = [row | {"quick": results.quick} for row in table.data]
        if results.has_outdated_measurements:
            table.notes.append(OUTDATED_NOTE)
        if results.quick:
            table.title = f"{QUICK_TITLE}: {table.title}"
            table.notes.append(QUICK_NOTE)
    return tables
