"""The probes: runs and measurements whose outputs are compared between two source trees."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bench.core.keys import DDP_UNIT, get_measurement_unit, get_run_unit
from bench.core.matrix import STUDIES
from bench.core.revisions import CodeUnit
from bench.core.run import Run
from bench.core.study import Column, Measurement
from datamodules.catalog import DATASETS
from models.catalog import BASELINE, MODELS
from models.model_file import CustomModelSpec, ModelFile
from tests.equivalence.custom_data import CUSTOM_DATASETS
from tests.equivalence.trees import Catalog
from tests.equivalence.variants import list_model_variants, list_training_variants

CUSTOM_MODEL_DIRECTORY = Path(__file__).with_name("custom_models")
CUSTOM_MODULE, CUSTOM_SUBCLASS = (
    CustomModelSpec.from_file(ModelFile.parse(f"{stem}.py:Net", CUSTOM_MODEL_DIRECTORY))
    for stem in ("module", "subclass")
)
ALL_DATASETS = DATASETS | CUSTOM_DATASETS
VARIANT_DATASETS = ("motif-star", "freesolv", "openvaccine", "chickenpox")
"""A model's settings are varied on the first of these that it applies to."""
TRAINING_PAIRS = (("motif-star", "mlp"), ("nodes-active", "gcn"))
DDP_PAIRS = (("motif-star", "gin"), ("motif-star", "gat"))
"""Shared code is probed on two pairs, so that a change to one model does not mask another."""


@dataclass(frozen=True)
class Probe:
    subject: Run | Measurement
    scope: Set[str] = frozenset()
    """The names of other units that share the code path that the probe exercises."""
    controls: tuple[str, ...] = ()
    """The ids of the probes that it varies or reads. If one differs, this one is inconclusive."""
    study_name: str = ""
    """The study that declares a measurement."""

    @cached_property
    def id(self) -> str:
        return self.subject.id if isinstance(self.subject, Run) else self.subject.get_id(True)

    @cached_property
    def unit(self) -> CodeUnit:
        if isinstance(self.subject, Measurement):
            return get_measurement_unit(self.subject)
        return DDP_UNIT if self.subject.world_size > 1 else get_run_unit(self.subject)

    @property
    def _data(self) -> Run | Column | None:
        return self.subject if isinstance(self.subject, Run) else self.subject.column

    @property
    def needs_raw_files(self) -> bool:
        return bool(self._data and self._data.dataset.splits[self._data.split])

    def is_supported_by(self, catalog: Catalog) -> bool:
        """Return whether `catalog` has the probe's built-in data set, split and settings."""
        data, run = self._data, self.subject
        name = data.dataset.name if data else None
        if name in DATASETS and data.split not in catalog.splits.get(name, ()):
            return False
        if isinstance(run, Run) and run.model.name in MODELS:
            return run.overrides.keys() <= set(catalog.settings.get(run.model.name, ()))
        return True

    def covers_unit(self, name: str) -> bool:
        return name == self.unit.name or name in self.scope


def list_probes() -> dict[str, Probe]:
    """Return all probes by id."""
    default_runs = [
        Run(dataset, split, model, quick=True)
        for dataset in ALL_DATASETS.values()
        for split in dataset.splits
        for model in (*MODELS.values(), CUSTOM_MODULE)
        if model.applies_to(dataset.get_tags(split))
    ]
    probes: dict[str, Probe] = {}
    for probe in (
        *map(Probe, default_runs),
        *_list_shared_probes(default_runs),
        *_list_measurement_probes(),
    ):
        probes.setdefault(probe.id, probe)
    return probes


def list_units() -> dict[str, CodeUnit]:
    """Return all code units by name."""
    return {probe.unit.name: probe.unit for probe in list_probes().values()}


def _list_shared_probes(default_runs: list[Run]) -> Iterator[Probe]:
    """Yield the probes that vary a default run, each on behalf of all units with that code."""

    units_by_target: dict[str, set[str]] = defaultdict(set)
    for run in default_runs:
        for target in (run.dataset.target, run.model.target):
            units_by_target[target].add(get_run_unit(run).name)
    all_units = {get_run_unit(run).name for run in default_runs}

    def find_run(dataset_name: str, model_name: str) -> Run:
        names = (dataset_name, model_name)
        return next(run for run in default_runs if (run.dataset.name, run.model.name) == names)

    for control in (find_run(*pair) for pair in TRAINING_PAIRS):
        yield Probe(replace(control, seed=1), all_units, (control.id,))
        for overrides in list_training_variants():
            yield Probe(replace(control, overrides=overrides), all_units, (control.id,))
    for control in (find_run(*pair) for pair in DDP_PAIRS):
        yield Probe(replace(control, world_size=2), controls=(control.id,))

    matrix_runs = [run for study in STUDIES.values() for run in study.list_runs(True, 1)]
    for model in MODELS.values():
        name = next(name for name in VARIANT_DATASETS if model.applies_to(DATASETS[name].tags))
        control = find_run(name, model.name)
        variants = [replace(control, overrides=o) for o in list_model_variants(control.settings)]
        for run in (*variants, *(run for run in matrix_runs if run.model is model)):
            yield Probe(run, units_by_target[model.target], (replace(run, overrides={}).id,))
    control = find_run(VARIANT_DATASETS[0], CUSTOM_MODULE.name)
    scope = units_by_target[CUSTOM_SUBCLASS.target]
    yield Probe(replace(control, model=CUSTOM_SUBCLASS), scope, (control.id,))

    # A quick run's split checksum covers only a sample of the rows.
    baseline_runs = (run for run in default_runs if run.model.name == BASELINE)
    for control in (run for run in baseline_runs if run.dataset.name in DATASETS):
        scope = units_by_target[control.dataset.target]
        yield Probe(replace(control, seed=1, quick=False), scope, (control.id,))


def _list_measurement_probes() -> Iterator[Probe]:
    for study in STUDIES.values():
        for measurement in study.measurements:
            runs = measurement.list_runs(True)
            yield from map(Probe, runs)
            yield Probe(measurement, controls=tuple(run.id for run in runs), study_name=study.name)
