"""Settings overrides for probes, derived from the settings' types."""

from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from models.settings import TrainingSettings

Overrides = dict[str, Any]
DATA_SPECIFIC_SETTINGS = ("channels", "deletion", "directed", "keep")
"""They need particular edge attributes or node classes. The matrix varies them."""
EARLY_STOPPING = {"epochs": 200, "patience": 3, "lr": 0.05}
"""Every stopping rule ends a run with these settings before its last epoch."""


def list_training_variants() -> Iterator[Overrides]:
    """Yield overrides that cover the settings that all models share."""
    fields = TrainingSettings.model_fields
    for rule in get_args(fields["stopping"].annotation):
        yield EARLY_STOPPING | {"stopping": rule}
    for parameters in get_args(fields["decay_on"].annotation):
        yield {"weight_decay": 0.01, "decay_on": parameters}
    yield {"halve_lr_every": 2, "batch_size": 17, "patience": None}
    yield {"class_weights": True}


def list_model_variants(defaults: TrainingSettings) -> Iterator[Overrides]:
    """Yield one variant per alternative of each discrete setting, and one that changes the rest."""
    # Each model defines which layer is its first.
    numeric: Overrides = {"weight_decay": 0.01, "decay_on": "first-weights"}
    for name, field in type(defaults).model_fields.items():
        if name in TrainingSettings.model_fields or name in DATA_SPECIFIC_SETTINGS:
            continue
        default = getattr(defaults, name)
        for value in _list_discrete_values(field.annotation):
            if value != default:
                yield {name: value}
        match default:
            case bool():
                pass
            case int():
                numeric[name] = 3 if default == 2 else 2
            case float():
                numeric[name] = default / 2 or 0.25
            case tuple():
                numeric[name] = (12, 6)
    yield numeric


def _list_discrete_values(annotation: Any) -> list[Any]:
    """Return all values of a literal or boolean, and None and an example for an optional number."""
    if annotation is bool:
        return [False, True]
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        return list(arguments)
    if type(None) not in arguments:
        return []
    inner = arguments[0]
    is_integer = int in (inner, *get_args(inner))
    return [None, *(_list_discrete_values(inner) or [2 if is_integer else 0.5])]
