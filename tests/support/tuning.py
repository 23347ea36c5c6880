"""A replacement for `execute_plan` in the tests of searches."""

import numpy as np

from bench.core.keys import compute_run_key
from bench.execution.executor import ExecutionResult
from bench.store.index import RecordIndex
from bench.store.records import Record
from datamodules.common.source import LOADED_SOURCE


class FakeExecutor:
    """Writes records without training. Their RMSE is lowest at a learning rate of 0.01."""

    def __init__(self):
        self.trial_runs = []
        self.should_fail = lambda run: False
        self.is_failure_permanent = False

    def execute_plan(self, plan, directory, config, on_records=None):
        failures = {}
        if directory.path.name == "trials":
            self.trial_runs += plan.pending
        for run in plan.pending:
            if self.should_fail(run):
                fields = {"status": "failed", "is_permanent": self.is_failure_permanent}
                failures[run.id] = "injected failure"
            else:
                rmse = 1 + abs(np.log10(run.settings.lr) + 2)
                fields = {"scores": {"val": rmse, "test": rmse}}
            key = compute_run_key(run, LOADED_SOURCE)
            directory.write_record(Record.from_run(run, key, **fields))
        return ExecutionResult(RecordIndex(directory), failures=failures)
