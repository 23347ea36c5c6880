"""The results of the speed benchmarks. Workers return them to a parent that has no torch."""

from dataclasses import dataclass

from bench.core.run import Run
from bench.speed.cases import Case


@dataclass(frozen=True)
class EpochTiming:
    """The median seconds of an epoch with validation, for a model and its baselines."""

    suite_seconds: float
    baseline_seconds: dict[str, float]
    """By the baseline's form: `example`, `tuned` or `compiled`."""
    matmul_seconds: float
    """A lower bound: the model's dense matrix products at the device's peak throughput."""
    output_difference: float
    """The largest difference of any baseline's outputs, relative to the model's largest output."""
    device_name: str


@dataclass(frozen=True)
class CaseResult:
    case: Case
    timing: EpochTiming
    suite_megabytes: float
    example_megabytes: float
    """The peak memory of the `example` baseline."""


@dataclass(frozen=True)
class EpochCost:
    seconds: float
    megabytes: float
    """The peak memory that the data and training add to that of an idle worker."""


@dataclass(frozen=True)
class GrowthResult:
    model: str
    dataset: str
    original: EpochCost
    grown: EpochCost


@dataclass(frozen=True)
class PreparationTiming:
    """The CPU seconds to load one data set of molecules."""

    uncached_seconds: float
    cached_seconds: float
    deepchem_seconds: float


@dataclass(frozen=True)
class RunEstimate:
    run: Run
    seconds: float
    """The CPU time of `run` if it trains to its epoch limit."""
