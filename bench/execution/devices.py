"""Parsing `--devices`, and assigning devices to workers."""

import os
from dataclasses import replace
from itertools import cycle, islice

from bench.core.console import stderr
from bench.core.run import Run
from bench.execution.pool import call_in_worker
from datamodules.common.errors import InputError

CPU = ""
"""A worker's device is its `CUDA_VISIBLE_DEVICES`, so it cannot use another worker's GPU."""
WORKERS_PER_GPU = 4


def parse_devices(devices: str) -> list[str]:
    """Split and validate the value of `--devices`."""
    items = [item.strip().lower() for item in devices.split(",")]
    if items == ["auto"] or set(items) == {"cpu"}:
        return items
    if not all(item.isdecimal() for item in items):
        raise InputError(f"--devices takes auto, cpu or GPU indices such as 0,1, not {devices!r}.")
    if len(set(map(int, items))) < len(items):
        raise InputError(
            f"--devices {devices} names a GPU twice. Use --workers for more runs on each GPU."
        )
    return items


def resolve_gpu_ids(devices: str) -> list[str]:
    """Return the `CUDA_VISIBLE_DEVICES` entries that `devices` selects among the visible GPUs."""
    if (items := parse_devices(devices))[0] == "cpu":
        return []
    gpu_count, inherited = count_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    entries = inherited.split(",") if inherited else map(str, range(gpu_count))
    visible = [entry.strip() for entry in entries][:gpu_count]
    if items == ["auto"]:
        if inherited and not visible:
            stderr.print(
                f"CUDA_VISIBLE_DEVICES is {inherited}, but torch finds no GPU. Using the CPU."
            )
        return visible
    if max(map(int, items)) >= len(visible):
        raise InputError(
            f"--devices {devices} names a GPU that does not exist: torch finds {len(visible)}. "
            "Indices start at 0 among the visible GPUs."
        )
    return [visible[int(item)] for item in items]


def count_gpus() -> int:
    return int(call_in_worker("torch.cuda:device_count"))


def assign_devices(gpu_ids: list[str], worker_count: int, workers_per_gpu: int) -> list[str]:
    """Return each worker's device: the GPUs round-robin until they are full, then the CPU."""
    devices = list(islice(cycle(gpu_ids), min(worker_count, workers_per_gpu * len(gpu_ids))))
    return devices + [CPU] * (worker_count - len(devices))


def distribute_run(run: Run, devices: str) -> Run:
    """Give `run` one DDP rank for each item of `devices`, if it has batches to distribute."""
    if (world_size := len(parse_devices(devices))) == 1:
        return run
    if not run.model.is_iterative:
        stderr.print(f"{run.model.name} is fitted without gradient steps, so it runs on the CPU.")
    elif run.dataset.is_single_graph:
        stderr.print(f"{run.dataset.name} is a single graph, so it is trained on one device.")
    else:
        return replace(run, world_size=world_size)
    return run
