"""The pairs of model and data set that are timed, and their target speed-ups."""

from dataclasses import dataclass

from bench.core.run import FIRST_DEVELOPMENT_SEED, Run
from datamodules.catalog import DATASETS
from models.catalog import MAIN_MODELS, MODELS

SEED = FIRST_DEVELOPMENT_SEED


@dataclass(frozen=True)
class Case:
    model: str
    dataset: str
    example_target: float
    """The target speed-up over the `example` baseline."""
    tuned_target: float | None = None
    """The target speed-up over the tuned baseline, which exists only for models that PyG has."""
    max_train_graphs: int | None = None
    """If set, the training subset is subsampled to this size, and the others in proportion."""

    @property
    def run(self) -> Run:
        dataset = DATASETS[self.dataset]
        # Denoising is disabled, since it runs once and is no part of an epoch.
        overrides = {"keep": 1} if self.model == "egcn" else {}
        return Run(dataset, dataset.resolve_split(), MODELS[self.model], SEED, overrides)


_CITATION_DATASETS = ("cora", "citeseer")
CASES = (
    *(Case("gcn", dataset, 20, 2.5) for dataset in _CITATION_DATASETS),
    *(Case("gat", dataset, 10, 2) for dataset in _CITATION_DATASETS),
    *(
        Case(model, dataset, 2.5, 2, max_train_graphs=1024)
        for model in ("gcn", "gat")
        for dataset in ("lipophilicity", "tox21")
    ),
    *(
        Case(model, dataset, 20, 10, max_train_graphs=256)
        for model in ("mpnn", "eignn")
        for dataset in ("esol", "lipophilicity")
    ),
    Case("egcn", "cora", 2),
    Case("egcn", "freesolv", 2),
    Case("egcn", "lipophilicity", 2, max_train_graphs=512),
    Case("egnn", "lipophilicity", 2, max_train_graphs=512),
    Case("rwnn", "motif-grid", 2),
    Case("rwnn", "proteins", 2),
    Case("weave", "lipophilicity", 2, max_train_graphs=256),
    Case("sage-gru", "openvaccine", 2, max_train_graphs=128),
)
MEAN_EXAMPLE_TARGET, MEAN_TUNED_TARGET = 10, 3
"""The targets of the geometric mean speed-ups, over the cases that have a tuned baseline."""

GROWTH_CASES = (*((model, "cora") for model in MAIN_MODELS), ("gcn", "tox21"))
"""Pairs of model and data set. For `cora`, a random graph with Cora's sizes is generated."""
GROWTH_FACTOR = 10
