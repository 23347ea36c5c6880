"""The fork server, which imports torch once so that the parent process never does."""

import atexit
import multiprocessing
import os
import resource
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from multiprocessing import forkserver, resource_tracker
from multiprocessing.context import ForkServerContext

import psutil

PRELOADED_MODULES = ["torch", "torch._dynamo", "pytorch_lightning", "torchmetrics", "pebble"]
OPEN_FILE_LIMIT = 8192
WORKER_VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    # Counting GPUs must not initialize CUDA, which is unusable after a fork.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # Otherwise glibc returns each large tensor to the kernel, and the next step faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # Keeps the working directory, which may hold a user's `models.py`, off `sys.path`.
    "PYTHONSAFEPATH": "1",
}
RANK_VARIABLES = ("SLURM_NTASKS", "SLURM_PROCID", "RANK", "LOCAL_RANK", "JSM_NAMESPACE_RANK")
"""Lightning reads these on import, and would treat a worker as one rank of a distributed job."""


@cache
def start_fork_server() -> ForkServerContext:
    """Start the server and wait for its imports. Call this on the main thread, for Ctrl-C."""
    # Each worker takes six file descriptors of the parent, and the soft limit is often 1,024.
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft_limit < OPEN_FILE_LIMIT:
        limit = OPEN_FILE_LIMIT if hard_limit < 0 else min(OPEN_FILE_LIMIT, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    resource_tracker.ensure_running()
    other_children, parent_environment = set(psutil.Process().children()), dict(os.environ)
    # The server and its workers inherit the mask, so only the parent handles Ctrl-C.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        replace_environment(build_worker_environment())
        forkserver.ensure_running()
        atexit.register(_stop_fork_server, set(psutil.Process().children()) - other_children)
    finally:
        replace_environment(parent_environment)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    probe = context.Process(target=int)
    probe.start()
    probe.join()
    return context


def build_worker_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in RANK_VARIABLES}
    return inherited | WORKER_VARIABLES


def replace_environment(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def kill_process_trees(processes: Iterable[psutil.Process]) -> None:
    """Send SIGKILL to `processes` and their descendants."""
    for process in processes:
        with suppress(psutil.Error):
            children = process.children()
            process.kill()
            kill_process_trees(children)


def _stop_fork_server(processes: set[psutil.Process]) -> None:
    """Without this, the server outlives the parent while it loads or unloads torch."""
    kill_process_trees(processes)
    psutil.wait_procs(processes, timeout=5)
