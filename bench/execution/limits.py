"""The CPU and memory limits of this process, from affinity, cgroups and job schedulers."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

WORKER_GIGABYTES = 2
"""The peak memory of the largest runs in the matrix. Most use a quarter of it."""
CPU_LIMIT_VARIABLES = (
    *("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"),
    *("NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC"),
)
CGROUP_ROOT, PROCESS_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def get_default_worker_count() -> int:
    return max(1, min(get_cpu_limit(), round(get_memory_limit() / (WORKER_GIGABYTES << 30))))


def get_cpu_limit() -> int:
    # `os.process_cpu_count` needs Python 3.13, and CUDA images have 3.12.
    process = psutil.Process()
    available = len(process.cpu_affinity()) if psutil.LINUX else os.cpu_count() or 1
    quotas = [
        *_read_cgroup_limits("cpu", "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    quota_cpus = (max(1, quota // period) for quota, period in quotas)
    return min([available, *quota_cpus, *_read_variables(*CPU_LIMIT_VARIABLES)])


def get_memory_limit() -> int:
    """Return the limit in bytes."""
    cgroup_limits = [
        *_read_cgroup_limits("memory", "memory.max"),
        *_read_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    slurm_megabytes = [
        *_read_variables("SLURM_MEM_PER_NODE"),
        *(per_cpu * get_cpu_limit() for per_cpu in _read_variables("SLURM_MEM_PER_CPU")),
    ]
    return min(
        [
            psutil.virtual_memory().total,
            *(limit for (limit,) in cgroup_limits),
            *(megabytes << 20 for megabytes in slurm_megabytes),
        ]
    )


def _read_variables(*names: str) -> list[int]:
    """Return the values of those environment variables that hold a positive integer."""
    values = (os.environ.get(name, "") for name in names)
    return [int(value) for value in values if value.isdecimal() and int(value)]


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names`, for this process's cgroup and each ancestor."""
    for line in PROCESS_CGROUPS.read_text().splitlines() if PROCESS_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            leaf = Path(path.lstrip("/"))
            for group in (leaf, *leaf.parents):
                with suppress(OSError):
                    directory = CGROUP_ROOT / controllers / group
                    values = " ".join((directory / name).read_text() for name in file_names).split()
                    if all(value.isdecimal() for value in values):
                        yield list(map(int, values))
