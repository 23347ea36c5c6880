"""Options for executing a plan. On one type of device, none of them affects a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.execution.limits import get_default_worker_count
from datamodules.common.errors import InputError


@dataclass(frozen=True)
class SlurmConfig:
    """The request for a job array. All fields except `jobs` apply to each job."""

    jobs: int = 8
    cpus: int = 4
    gpus: str | None = None
    time: str = "4:00:00"
    partition: str | None = None
    account: str | None = None
    sbatch: Sequence[str] = ()
    """Additional `sbatch` options, in shell syntax."""

    def __post_init__(self) -> None:
        self.parse_time_limit()

    def parse_time_limit(self) -> int:
        """Convert `time` to seconds, as `sbatch --time` does."""
        days, _, time_fields = self.time.rpartition("-")
        numbers = time_fields.split(":")
        if len(numbers) > 3 or not all(number.isdecimal() for number in (days or "0", *numbers)):
            raise InputError(
                f"--time takes minutes, HH:MM:SS or D-HH:MM:SS, such as 90, not {self.time!r}."
            )
        units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
        seconds = sum(int(number) * unit for number, unit in zip(numbers, units, strict=False))
        return 86400 * int(days or 0) + seconds


@dataclass(frozen=True)
class ExecutionConfig:
    data_dir: Path | None = None
    workers: int | None = None
    """None selects the number that the CPU and memory limits allow."""
    devices: str = "auto"
    step_timeout_minutes: float = 30.0
    """The longest interval between two training steps."""
    retry_failed: bool = False
    """Whether to retry permanent failures too."""
    slurm: SlurmConfig | None = None
    """None executes the plan on this machine."""

    @property
    def worker_count(self) -> int:
        return self.workers or get_default_worker_count()

    @property
    def time_limit_seconds(self) -> int:
        """The time limit of the enclosing job, or 0 if it is unknown."""
        return self.slurm.parse_time_limit() if self.slurm else 0
