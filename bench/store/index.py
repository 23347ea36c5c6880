"""The state of each run in a results directory."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Literal

from bench.core.keys import compute_measurement_key, compute_run_key
from bench.core.run import Run
from bench.core.study import Measurement
from bench.store.directory import ResultsDirectory
from bench.store.records import Record
from datamodules.common.source import SourceSnapshot

RunState = Literal["done", "failed", "outdated", "missing"]


class RecordIndex:
    """All records of `directory`, read once and checked against the source that is on disk."""

    def __init__(self, directory: ResultsDirectory) -> None:
        self.directory, self.source = directory, SourceSnapshot()
        self.records, self.damaged_paths = directory.read_records()

    def get_state(self, run: Run) -> RunState:
        if (record := self.records.get(run.id)) is None:
            return "missing"
        if record.key != compute_run_key(run, self.source):
            return "outdated"
        return "done" if record.status == "ok" else "failed"

    def find_stored_run(self, run: Run) -> Run:
        """Return `run`, with the id of its record if that was named under other default settings.

        An id omits the overrides that equal a default, so it changes when such a default does.
        """
        identity = run.dataset.name, run.split, run.model.name, run.seed, run.quick
        if not run.overrides or identity not in self._records_by_identity:
            return run
        values = run.settings.model_dump(mode="json", include=set(run.overrides))
        matching_ids = [
            record.config_id
            for record in self._records_by_identity[identity]
            if set(re.findall(r"(\w+)=", record.variant)) <= run.overrides.keys()
            and all(record.settings.get(name) == value for name, value in values.items())
        ]
        if not matching_ids or run.config_id in matching_ids:
            return run
        return replace(run, stored_config_id=matching_ids[0])

    @cached_property
    def _records_by_identity(self) -> dict[tuple[str, str, str, int, bool], list[Record]]:
        records = defaultdict(list)
        for each in self.records.values():
            records[each.dataset, each.split, each.model, each.seed, each.quick].append(each)
        return records

    def is_measurement_current(self, measurement: Measurement, quick: bool) -> bool:
        if (record := self.directory.read_measurement(measurement.get_id(quick))) is None:
            return False
        return record.key == compute_measurement_key(measurement, quick, self.source)
