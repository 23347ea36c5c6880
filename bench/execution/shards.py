"""Partitioning a plan into shards of about equal cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from bench.core.run import Run
from bench.execution.cost_table import look_up_cost
from bench.execution.estimates import apply_cost
from bench.execution.plan import Plan
from datamodules.common.errors import InputError


def select_shard(plan: Plan, shard: str) -> Plan:
    """Return shard `I/N`. All runs are partitioned, so it does not depend on which are done."""
    index, _, count = (text.strip() for text in shard.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {shard!r}.")
    shards = partition_plan(plan, plan.runs.values(), int(count))
    return shards[int(index) - 1] if int(index) <= len(shards) else Plan({})


def partition_plan(plan: Plan, runs: Iterable[Run], shard_count: int) -> list[Plan]:
    """Distribute `runs` over at most `shard_count` plans, each measurement with its runs."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.config_id if run.config_id in plan.measured_config_ids else run.id].append(run)
    costs = {name: sum(map(_estimate_load, group)) for name, group in groups.items()}
    assigned: list[dict[str, Run]] = [{} for _ in range(max(1, min(shard_count, len(groups))))]
    loads = [0.0] * len(assigned)
    for name in sorted(groups, key=lambda name: (-costs[name], name)):
        index = loads.index(min(loads))
        assigned[index] |= {run.id: run for run in groups[name]}
        loads[index] += costs[name]

    shards = [
        replace(
            plan,
            runs=shard_runs,
            pending=[run for run in plan.pending if run.id in shard_runs],
            permanent_failures=[run for run in plan.permanent_failures if run.id in shard_runs],
            measurements=[],
        )
        for shard_runs in assigned
    ]
    for measurement in plan.measurements:
        run_ids = {run.id for run in measurement.list_runs(plan.quick)}
        shard = next((shard for shard in shards if run_ids & shard.runs.keys()), shards[0])
        shard.measurements.append(measurement)
    return shards


def _estimate_load(run: Run) -> float:
    """Measured costs are not used, since every machine must compute the same partition."""
    return apply_cost(run, look_up_cost(run)).expected
