"""Instrumentation that Python loads into every process of a probe, workers included.

It uses no name from the project, so that it works with any commit.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any


def trace_lines(source_root: str, trace_path: Path) -> None:
    """Append `path:line` to `trace_path` on the first execution of each line under `source_root`.

    Workers end by SIGKILL, so nothing is buffered.
    """
    monitoring, tool_id = sys.monitoring, sys.monitoring.COVERAGE_ID

    def enable_line_events(code: CodeType, offset: int) -> object:
        if code.co_filename.startswith(source_root):
            monitoring.set_local_events(tool_id, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def write_line(code: CodeType, line: int) -> object:
        with trace_path.open("ab", buffering=0) as file:
            file.write(f"{code.co_filename.removeprefix(source_root)}:{line}\n".encode())
        return monitoring.DISABLE

    monitoring.use_tool_id(tool_id, "tests.equivalence")
    monitoring.register_callback(tool_id, monitoring.events.PY_START, enable_line_events)
    monitoring.register_callback(tool_id, monitoring.events.LINE, write_line)
    monitoring.set_events(tool_id, monitoring.events.PY_START)


def enable_float64() -> None:
    """Make float64 torch's default dtype, and widen the tensors that are built from arrays."""
    import torch

    def widen_result(constructor: Callable[..., torch.Tensor]) -> Any:
        def build_tensor(*args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = constructor(*args, **kwargs)
            return tensor.double() if tensor.dtype == torch.float32 else tensor

        return build_tensor

    torch.set_default_dtype(torch.float64)
    for name in ("tensor", "as_tensor", "from_numpy"):
        setattr(torch, name, widen_result(getattr(torch, name)))


# DeepChem imports PyTorch Geometric if it can, which fails in commits without `pyg_compat`.
sys.modules["torch_geometric"] = None  # type: ignore[assignment]
if os.environ.get("EQUIVALENCE_DTYPE") == "float64":
    enable_float64()
if "EQUIVALENCE_TRACE" in os.environ:
    trace_lines(os.environ["EQUIVALENCE_SOURCE"] + os.sep, Path(os.environ["EQUIVALENCE_TRACE"]))
