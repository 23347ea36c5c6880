"""The stored form of records."""

import json

import pytest

from bench.core.run import Run
from bench.store.records import Record
from datamodules.catalog import DATASETS
from datamodules.common.errors import InputError
from models.catalog import MODELS

RUN = Run(DATASETS["motif-star"], "random", MODELS["gcn"])


def test_failure_uses_stored_field_names(directory):
    finished = Record.from_run(RUN, "old", scores={"val": 0.5})
    failure = Record.from_run(
        RUN, "new", status="failed", is_permanent=True, timeout_count=2, previous_record=finished
    )
    directory.write_record(failure)

    stored = json.loads(directory.get_record_path(RUN.id).read_text())
    assert (stored["will_recur"], stored["overruns"], stored["displaced"]["key"]) == (
        True,
        2,
        "old",
    )
    assert directory.read_record(RUN.id) == failure


def test_later_format_is_not_treated_as_damaged(directory):
    directory.write_record(Record.from_run(RUN, "key", scores={"val": 0.5}))
    directory.get_record_path(RUN.id).write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2, from a later gnn-bench"):
        directory.read_records()


def test_hidden_files_are_not_records(directory):
    directory.write_record(Record.from_run(RUN, "key", scores={"val": 0.5}))
    directory.get_record_path(f"._{RUN.id}").write_bytes(b"\0")
    records, damaged_paths = directory.read_records()
    assert (list(records), damaged_paths) == ([RUN.id], [])
