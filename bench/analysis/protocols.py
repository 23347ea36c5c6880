"""Showing the results that a directory holds from the protocol of release 0.1.0.

That protocol split molecules at random, and had fewer seeds. Its runs are never pooled with or
tested against runs on other splits.
"""

from dataclasses import replace

from bench.core.study import Column, Row, Study
from bench.store.index import RecordIndex
from bench.store.records import Record


def select_stored_columns(study: Study, index: RecordIndex, quick: bool) -> Study:
    """Return `study` with each column, its `previous` one or both, according to `index`.

    Claims and measurements refer to the previous column for as long as it is shown.
    """
    selected = {each.label: _select_columns(each, study, index, quick) for each in study.columns}
    labels = [columns[-1].label for columns in selected.values()]
    return replace(
        study,
        columns=[column for columns in selected.values() for column in columns],
        measurements=[
            replace(each, column=selected[each.column.label][-1])
            if each.column and each.column in study.columns
            else each
            for each in study.measurements
        ],
        claims=[replace(claim, columns=claim.columns or labels) for claim in study.claims],
    )


def _select_columns(column: Column, study: Study, index: RecordIndex, quick: bool) -> list[Column]:
    """The previous column stays until each row that has it is complete in the current one."""
    if (previous := column.previous) is None:
        return [column]

    def list_records(column: Column, row: Row) -> list[Record | None]:
        return [index.records.get(run.id) for run in column.list_runs(row, quick)]

    previous_rows = (
        row
        for row in study.rows
        if any(each and not each.provenance.get("protocol") for each in list_records(previous, row))
    )
    if all(all(list_records(column, row)) for row in previous_rows):
        return [column]
    if previous.split != column.split and any(any(list_records(column, r)) for r in study.rows):
        return column.separate_previous_split()
    return [previous]
