"""Resolving model names to specifications and table rows."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.core.run import format_settings
from bench.core.study import Row
from datamodules.common.errors import InputError, check_names, look_up_name
from models.catalog import MODELS, ModelSpec
from models.model_file import CustomModelSpec, ModelFile

Settings = Mapping[str, Any]


class RowRequest(NamedTuple):
    model: ModelSpec
    label: str = ""
    """Empty selects the model's label, followed by `settings`."""
    settings: Settings | None = None


def is_model_file(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def resolve_model(name: str, directory: Path = Path()) -> ModelSpec:
    """Return a built-in model, or the one in `FILE.py:Class` relative to `directory`."""
    if is_model_file(name):
        return CustomModelSpec.from_file(ModelFile.parse(name, directory))
    return look_up_name("model", name, MODELS)


def find_row_label(name: str, rows: Sequence[Row]) -> str:
    """Return the label of the row that `name` identifies: by its label, or else by its model."""
    model_name = name.rpartition(":")[2].lower()
    for labels in (
        [row.label for row in rows if row.label == name],
        [row.label for row in rows if row.label.lower() == name.lower()],
        [row.label for row in rows if model_name in (row.model.name, row.model.label.lower())],
    ):
        if len(labels) == 1:
            return labels[0]
        if labels:
            raise InputError(f"{name!r} matches several rows. Name one: {'; '.join(labels)}.")
    labels = [row.label for row in rows]
    raise InputError(f"No row is {name!r}. Add that model, or name one of: {'; '.join(labels)}.")


def build_rows(
    requests: Iterable[RowRequest], shared_settings: Settings | None = None
) -> list[Row]:
    """Build distinct rows. Each of `shared_settings` applies to the models that have it."""
    rows: dict[str, Row] = {}
    setting_names: dict[str, None] = {}
    shared_settings = shared_settings or {}
    for model, label, settings in requests:
        setting_names |= dict.fromkeys(model.setting_names)
        shared = {k: v for k, v in shared_settings.items() if k in model.setting_names}
        if not label:
            label = f"{model.label}, {format_settings(settings)}" if settings else model.label
        row = Row(label, model, ({**shared, **(settings or {})},))
        if rows.setdefault(label, row) != row:
            raise InputError(f"Two models would have the label {label!r}. Rename one.")
    check_names("setting", shared_settings, setting_names)
    return list(rows.values())
