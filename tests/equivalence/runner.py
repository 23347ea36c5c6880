"""Executing probes in a source tree, through its command line."""

import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from bench.core.run import Run
from bench.execution.forkserver import WORKER_VARIABLES
from bench.store.directory import ResultsDirectory
from datamodules.common.atomic import write_file
from datamodules.common.hashing import hash_file, hash_json
from datamodules.download import get_cache_directory
from tests.equivalence.commands import build_commands, write_input_files
from tests.equivalence.outputs import (
    Outputs,
    ProbeError,
    read_measurement_outputs,
    read_run_outputs,
)
from tests.equivalence.probes import Probe

PACKAGE_DIRECTORY = Path(__file__).parent
HARNESS_PATTERNS = ("startup/*.py", "custom_models/*.py", "custom_data.py", "outputs.py")
"""The files of this package that a probe's outputs depend on."""
KERNEL_VARIABLE_PREFIXES = ("ATEN_", "DNNL_", "MKL_", "NPY_", "ONEDNN_", "OPENBLAS_")
USAGE_EXIT_CODE = 2
INTERRUPT_EXIT_CODES = (128 + signal.SIGINT, -signal.SIGINT)

Results = dict[str, Outputs | ProbeError]
"""By probe id."""


@dataclass(frozen=True)
class ProbeRunner:
    source_root: Path
    work_directory: Path
    """Holds this runner's input files, data cache, results and log."""
    is_float64: bool = False
    worker_count: int | None = None
    trace_path: Path | None = None
    """If set, receives the executed lines."""

    def execute_probes(self, probes: Sequence[Probe]) -> Results:
        input_directory = self.work_directory / "inputs"
        directory = ResultsDirectory(self.work_directory / "results")
        write_input_files(input_directory)
        for probe in probes:
            if isinstance(probe.subject, Run):
                # `bench run` saves a run's weights if the file exists.
                write_file(directory.get_weights_path(probe.id), b"")
        for arguments in build_commands(probes, input_directory):
            self._run_command([*arguments, f"--out={directory.path}"])
        return {probe.id: self._read_result(directory, probe) for probe in probes}

    def execute_cached_probes(self, probes: Sequence[Probe], commit: str) -> Results:
        """As `execute_probes`, reusing the outputs of `commit` in this environment."""
        name = f"{commit}-{hash_json([_describe_environment(), self.is_float64])}"
        directory = get_cache_directory() / "equivalence" / name
        paths = {probe.id: directory / _get_cache_name(probe) for probe in probes}
        results = self.execute_probes([probe for probe in probes if not paths[probe.id].exists()])
        for probe_id, path in paths.items():
            if probe_id not in results:
                results[probe_id] = json.loads(path.read_text())
            elif not isinstance(results[probe_id], ProbeError):
                write_file(path, json.dumps(results[probe_id]))
        return results

    def _run_command(self, arguments: list[str]) -> None:
        environment = os.environ | {
            "PYTHONPATH": f"{PACKAGE_DIRECTORY / 'startup'}{os.pathsep}{self.source_root}",
            "BENCH_CACHE": str(self.work_directory / "cache"),
            "CUDA_VISIBLE_DEVICES": "",
            "EQUIVALENCE_DTYPE": "float64" if self.is_float64 else "float32",
        }
        if self.trace_path:
            environment["EQUIVALENCE_SOURCE"] = str(self.source_root)
            environment["EQUIVALENCE_TRACE"] = str(self.trace_path)
        if self.worker_count:
            arguments = [*arguments, f"--workers={self.worker_count}"]
        log_path = self.work_directory / "commands.log"
        with log_path.open("a") as log:
            print("$ bench", *arguments, file=log, flush=True)
            process = subprocess.run(
                [sys.executable, "-m", "bench", *arguments],
                cwd=self.work_directory,
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        if process.returncode in INTERRUPT_EXIT_CODES:
            # The base commit runs on a second thread, which Ctrl-C does not interrupt.
            raise KeyboardInterrupt
        if process.returncode == USAGE_EXIT_CODE:
            message = log_path.read_text().rpartition("$ bench")[2].partition("\n")[2].strip()
            print(f"{self.source_root.name} rejected a command: {message}", file=sys.stderr)

    def _read_result(self, directory: ResultsDirectory, probe: Probe) -> Outputs | ProbeError:
        try:
            if isinstance(probe.subject, Run):
                return read_run_outputs(directory, probe.id, self.is_float64)
            return read_measurement_outputs(directory, probe.id)
        except ProbeError as error:
            return ProbeError(f"{self.source_root.name}: {error}")


def _get_cache_name(probe: Probe) -> str:
    """A run's id omits the overrides that equal the working tree's defaults."""
    overrides = dict(probe.subject.overrides) if isinstance(probe.subject, Run) else {}
    return f"{probe.id}-{hash_json(overrides, 8)}.json"


@cache
def _describe_environment() -> list[object]:
    """Return what determines a probe's outputs besides the commit."""
    paths = sorted(path for pattern in HARNESS_PATTERNS for path in PACKAGE_DIRECTORY.glob(pattern))
    cpu_info = Path("/proc/cpuinfo")
    cpu_lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    variables = os.environ.keys() - WORKER_VARIABLES.keys()
    return [
        [sys.version, platform.platform(), platform.node()],
        sorted({line for line in cpu_lines if line.startswith(("model name", "flags"))}),
        sorted({f"{each.name} {each.version}" for each in distributions()}),
        {name: os.environ[name] for name in variables if name.startswith(KERNEL_VARIABLE_PREFIXES)},
        list(map(hash_file, paths)),
    ]
