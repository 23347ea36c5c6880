"""Timing the epochs of a model and of its baselines. This runs in a worker."""

import logging
import math
import resource
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.core.training import build_data_and_model
from bench.execution.environment import get_device_name
from bench.execution.profiling import read_clock, subsample_graphs, time_suite_epochs
from bench.execution.worker import initialize_worker
from bench.speed.cases import Case
from bench.speed.results import EpochTiming
from datamodules.base import GraphDataModule
from models.base import GraphModel
from models.ops.dense import affine

if TYPE_CHECKING:
    from bench.speed.baselines.training import Baseline

ROUND_SECONDS = 0.3
"""Each implementation runs for at least this long in a round, so that its data is in the cache."""
WARMUP_SECONDS = 3.0
OUTPUT_TOLERANCE = 1e-4


def time_case(
    case: Case, forms: Sequence[str], round_count: int, device: str, data_dir: Path | None
) -> EpochTiming:
    """Time the model of `case` and its baselines in `forms`, in turn, for `round_count` rounds."""
    from bench.speed.baselines.training import Baseline

    data, model = _set_up_case(case, data_dir)
    baselines = {form: Baseline(model, data, form, device) for form in forms}
    output_difference = compare_outputs(model, baselines.values(), data, device)

    time_suite_epochs(model.train(), data, WARMUP_SECONDS, device)
    for form, baseline in baselines.items():
        _time_calls(baseline.run_epoch, WARMUP_SECONDS if form == "compiled" else 0, device)
    suite_seconds: list[float] = []
    baseline_seconds: dict[str, list[float]] = {form: [] for form in forms}
    for _ in range(round_count):
        suite_seconds += time_suite_epochs(model, data, ROUND_SECONDS, device)
        for form, baseline in baselines.items():
            baseline_seconds[form] += _time_calls(baseline.run_epoch, ROUND_SECONDS, device)
    return EpochTiming(
        suite_seconds=median(suite_seconds),
        baseline_seconds={form: median(seconds) for form, seconds in baseline_seconds.items()},
        matmul_seconds=_count_matmul_flops(model.to(device), data) / _measure_peak_flops(device),
        output_difference=output_difference,
        device_name=get_device_name(torch.device(device)),
    )


@torch.no_grad()
def compare_outputs(
    model: GraphModel, baselines: Iterable["Baseline"], data: GraphDataModule, device: str
) -> float:
    """Return the largest relative difference of the baselines' validation outputs from `model`'s.

    Raises:
        AssertionError: If a difference is NaN, or not below `OUTPUT_TOLERANCE`.
    """
    model.to(device).eval()
    batches = (batch.to(torch.device(device)) for batch in data.build_loader("val"))
    expected = torch.cat([model.forward_rows(batch.graphs, batch.rows)[0] for batch in batches])
    actual = torch.stack([baseline.predict_validation()[0] for baseline in baselines])
    difference = float((actual - expected).abs().max() / expected.abs().max())
    if not difference < OUTPUT_TOLERANCE:
        raise AssertionError(
            f"The outputs of {model.name} and a baseline differ by {difference:.1e} on "
            f"{data.dataset.name}; the tolerance is {OUTPUT_TOLERANCE:.0e}."
        )
    return difference


def measure_peak_megabytes(
    case: Case, baseline_form: str | None, device: str, data_dir: Path | None
) -> float:
    """Train a baseline, or the suite's model if `baseline_form` is None. Return the peak memory.

    That is the peak resident size of the process on a CPU, and of its tensors on a GPU.
    """
    data, model = _set_up_case(case, data_dir)
    if baseline_form is None:
        time_suite_epochs(model, data, 0, device)
    else:
        # PyG is imported only here, so that it does not count toward the suite's memory.
        from bench.speed.baselines.training import Baseline

        _time_calls(Baseline(model, data, baseline_form, device).run_epoch, 0, device)
    if device == "cpu":
        return get_peak_rss_megabytes()
    return torch.cuda.max_memory_allocated() / (1 << 20)


def get_peak_rss_megabytes() -> float:
    """Return the peak resident set size of this process."""
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return max_rss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def _time_calls(function: Callable[[], object], min_seconds: float, device: str) -> list[float]:
    """Call `function` at least once and for at least `min_seconds`. Return each call's seconds."""
    # Typical PyG code does not enable deterministic kernels, which can be slower.
    torch.use_deterministic_algorithms(False)
    times = [read_clock(device)]
    while len(times) < 2 or times[-1] - times[0] < min_seconds:
        function()
        times.append(read_clock(device))
    return [end - start for start, end in pairwise(times)]


def _set_up_case(case: Case, data_dir: Path | None) -> tuple[GraphDataModule, GraphModel]:
    initialize_worker()
    warnings.simplefilter("ignore")
    logging.getLogger("torch._dynamo").setLevel(logging.ERROR)
    data, model = build_data_and_model(case.run, data_dir)
    if case.max_train_graphs:
        subsample_graphs(data, case.max_train_graphs)
    return data, model


def _count_matmul_flops(model: GraphModel, data: GraphDataModule) -> int:
    """Count the floating-point operations of the dense matrix products in one epoch."""

    def count_onednn_flops(x_shape: Any, weight_shape: Any, *args: Any, **kwargs: Any) -> int:
        return 2 * math.prod(x_shape) * weight_shape[0]

    formulas = {
        torch.ops.mkldnn._linear_pointwise: count_onednn_flops,
        torch.ops.aten.sparse_sampled_addmm: lambda *args, **kwargs: 0,
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        for batch in data.build_loader("train"):
            loss = model.training_step(batch, 0)
            assert loss is not None
            loss.backward()
        with torch.no_grad():
            for batch in data.build_loader("val"):
                model.predict_step(batch)
    return counter.get_total_flops()


def _measure_peak_flops(device: str) -> float:
    """Return the floating-point operations per second of a large matrix product."""
    size = 512 if device == "cpu" else 4096
    x, weight = torch.randn(4 * size, size, device=device), torch.randn(size, size, device=device)
    seconds = _time_calls(lambda: affine(x, weight), ROUND_SECONDS, device)
    return 2 * len(x) * weight.numel() / median(seconds)
