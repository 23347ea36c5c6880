"""Whether a built-in model's source is certified, for checkpoints that have no probe outputs."""

from collections.abc import Iterable
from typing import Literal

from bench.core.keys import get_run_unit
from bench.core.revisions import get_revision, load_revisions
from bench.core.run import Run
from datamodules.catalog import DATASETS
from datamodules.common.source import LOADED_SOURCE
from models.catalog import MODELS, ModelSpec
from models.model_file import CustomModelSpec


def get_source_state(spec: ModelSpec) -> Literal["certified", "edited", "unknown"]:
    """Return the state of the built-in model that `spec` is or extends.

    A unit's fingerprint also covers training and data preparation. An edit is therefore attributed
    to the model only if another model is certified on the same data, and is otherwise `unknown`.
    """
    model = MODELS.get(spec.file.base if isinstance(spec, CustomModelSpec) else spec.name)
    if model is None:
        return "certified"
    datasets = [dataset for dataset in DATASETS.values() if model.applies_to(dataset.tags)]

    def has_certified_unit(models: Iterable[ModelSpec]) -> bool:
        runs = (Run(each, each.resolve_split(), other) for other in models for each in datasets)
        revisions = load_revisions(LOADED_SOURCE)
        return any(
            get_revision(unit, LOADED_SOURCE) == revisions.get(unit.name)
            for unit in map(get_run_unit, runs)
        )

    if has_certified_unit([model]):
        return "certified"
    return "edited" if has_certified_unit(MODELS.values()) else "unknown"
