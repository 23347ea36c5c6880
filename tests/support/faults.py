"""Fault injection and simulated GPUs. Worker processes import this module."""

import ctypes
import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from bench.core.run import Run
from bench.execution.worker import execute_run
from datamodules.catalog import DATASETS
from models.catalog import MODELS, ModelSpec
from models.mlp import MLP


@dataclass(frozen=True)
class FaultyModelSpec(ModelSpec):
    code_version: int = 0
    """Changing it simulates an edit to the model's code."""

    @property
    def import_paths(self):
        return (MODELS["mlp"].target,)

    @property
    def external_fingerprint(self):
        return str(self.code_version)


class FiveGraphRun(Run):
    max_rows = 5


def make_fault_injection_run(seed, code_version=0, epochs=2):
    fields = vars(MODELS["mlp"]) | {"target": f"{__name__}:FaultInjectingModel"}
    model = FaultyModelSpec(**fields, code_version=code_version)
    return Run(DATASETS["motif-star"], "random", model, seed, {"epochs": epochs}, quick=True)


class FaultInjectingModel(MLP):
    """Produces the fault that `$FAULTS` has for its seed, and logs its start to `$START_EVENTS`."""

    def on_train_start(self):
        log_start_event(seed=torch.initial_seed())

    def training_step(self, batch, index):
        loss = super().training_step(batch, index)
        match json.loads(os.environ.get("FAULTS", "{}")).get(str(torch.initial_seed())):
            case "raise":
                raise RuntimeError("injected fault")
            case "diverge":
                for parameter in self.parameters():
                    parameter.data.fill_(torch.nan)
            case "hang":
                time.sleep(1000)
            case "slow":
                time.sleep(0.15)
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                raise SystemExit(0)
            case "sigkill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "sigterm":
                os.kill(os.getpid(), signal.SIGTERM)
            case "oom-if-shared" if is_device_shared():
                raise torch.OutOfMemoryError("CUDA out of memory.")
            case "oom":
                raise torch.OutOfMemoryError("CUDA out of memory.")
        return loss


def log_start_event(**fields):
    fields |= {"pid": os.getpid(), "gpu": os.environ["CUDA_VISIBLE_DEVICES"]}
    with Path(os.environ["START_EVENTS"]).open("a") as file:
        print(json.dumps(fields), file=file)


def read_start_events():
    path = Path(os.environ["START_EVENTS"])
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def is_device_shared():
    """Return whether another live process has started a run on this worker's device."""
    gpu = os.environ["CUDA_VISIBLE_DEVICES"]
    pids = {event["pid"] for event in read_start_events() if event["gpu"] == gpu} - {os.getpid()}
    return any(map(psutil.pid_exists, pids))


def execute_on_simulated_gpu(run, directory, device_type, *args):
    """Train on the CPU, after `$WORKER_COUNT` workers have each received a run."""
    log_start_event(run=run.id, device=device_type)
    deadline = time.monotonic() + 120
    while len({event["pid"] for event in read_start_events()}) < int(os.environ["WORKER_COUNT"]):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return execute_run(run, directory, "cpu", *args)
