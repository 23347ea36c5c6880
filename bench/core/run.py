"""A run: one model, trained once, on one split of one data set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from datamodules.catalog import DatasetSpec
from datamodules.common.hashing import hash_json
from models.catalog import ModelSpec
from models.settings import TrainingSettings

FINGERPRINTED = False
FIRST_DEVELOPMENT_SEED = 100
"""Runs with this seed or a higher one are for development, and appear in no study's table."""

QUICK_SEED_COUNT = 2
QUICK_TREES = 20
QUICK_EPOCHS = {"citation": 30, "molecules": 6, "graphs": 10, "rna": 2, "series": 3, "network": 30}
"""The epoch limit of a quick run, by data tag."""
QUICK_ROWS = {"molecules": 192, "graphs": 256, "rna": 48, "series": 96}
"""The limit on graphs in each subset of a quick run, by data tag."""


@dataclass(frozen=True, eq=False)
class Run:
    dataset: DatasetSpec
    split: str
    model: ModelSpec
    seed: int = 0
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Settings that replace the model's defaults for this data."""
    quick: bool = False
    world_size: int = 1
    """The number of DDP ranks. Dropout and batch norm act per rank, so it identifies the run."""
    stored_config_id: str = ""
    """Replaces `config_id`, to read a record that was named under other default settings."""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.dataset.get_tags(self.split)

    @cached_property
    def settings(self) -> TrainingSettings:
        settings = self.model.resolve_settings(self.tags, self.overrides)
        if not self.quick:
            return settings
        limits = _get_quick_limits(settings, self.tags)
        return self.model.resolve_settings(self.tags, {**limits, **self.overrides})

    @property
    def max_rows(self) -> int | None:
        return _get_by_tag(QUICK_ROWS, self.tags) if self.quick else None

    @cached_property
    def changed_settings(self) -> dict[str, Any]:
        """The overrides that differ from the defaults, so that equal runs have equal ids."""
        changed = {}
        if self.overrides:
            values = self.settings.model_dump(mode="json")
            default_run = Run(self.dataset, self.split, self.model, quick=self.quick)
            defaults = default_run.settings.model_dump(mode="json")
            names = (k for k in sorted(self.overrides) if values.get(k) != defaults.get(k))
            changed = {name: values.get(name) for name in names}
        return changed | {"ranks": self.world_size} if self.world_size > 1 else changed

    @property
    def variant(self) -> str:
        """`changed_settings` in the syntax of `--set`."""
        return format_settings(self.changed_settings)

    @cached_property
    def config_id(self) -> str:
        """The run's id without its seed. It is a valid file name."""
        if self.stored_config_id:
            return self.stored_config_id
        names = [self.dataset.name, self.split, self.model.name]
        components = [re.sub(r"[^a-z0-9-]+", "-", name.lower())[:40] for name in names]
        if self.changed_settings or components != names:
            components.append(hash_json([names, self.changed_settings], 8))
        if self.quick:
            components.append("quick")
        return "_".join(components)

    @property
    def id(self) -> str:
        return f"{self.config_id}_{self.seed}"


def get_config_id(run_id: str) -> str:
    """Return the `Run.config_id` of the run with this `Run.id`."""
    return run_id.rpartition("_")[0]


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format `settings` as space-separated `name=value` pairs, in the syntax of `--set`."""
    return " ".join(f"{name}={_format_value(value)}" for name, value in settings.items())


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _get_quick_limits(settings: TrainingSettings, tags: tuple[str, ...]) -> dict[str, int]:
    # One epoch of EGNN(A) costs as much as a whole quick run of another model.
    epochs = 3 if getattr(settings, "form", "") == "A" else _get_by_tag(QUICK_EPOCHS, tags) or 5
    return {
        name: min(limit, getattr(settings, name))
        for name, limit in (("epochs", epochs), ("trees", QUICK_TREES))
        if hasattr(settings, name)
    }


def _get_by_tag(values: Mapping[str, int], tags: tuple[str, ...]) -> int | None:
    return next((values[tag] for tag in tags if tag in values), None)
