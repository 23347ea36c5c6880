"""The combinations of model, settings and data set that the shared tests cover."""

import pytest
import torch

from datamodules import DATASETS
from datamodules.descriptors import attach_descriptors
from models import MODELS

SMALL_SETTINGS = {"trees": 5, "members": 2, "gat_widths": (8, 8)}
DEFAULT_VARIANTS = [(name, {}) for name in MODELS]
ALL_VARIANTS = [
    *DEFAULT_VARIANTS,
    ("egnn", {"form": "A", "max_categories": 2}),
    ("egcn", {"order": 2, "merge": "sum"}),
    *(("sage-gru", {"aggregator": name}) for name in ("conv", "pooling", "lstm", None)),
    *(("strong", {"layer": name}) for name in ("gcn", "gat", "sage", "gin", "egcn")),
    ("gat-lstm-time", {"gat_widths": ()}),
]
REPRESENTATIVE_DATASETS = {
    (dataset.target, dataset.metric): name for name, dataset in reversed(DATASETS.items())
}.values()
"""The first data set for each pair of data module and metric."""


def parametrize_cases(datasets, variants):
    """Parametrize `dataset`, `name` and `settings` over the combinations that are applicable.

    Variants with settings are paired only with `REPRESENTATIVE_DATASETS`.
    """
    cases = [
        pytest.param(
            dataset, name, settings, id="-".join([dataset, name, *map(str, settings.values())])
        )
        for dataset in datasets
        for name, settings in variants
        if MODELS[name].applies_to(DATASETS[dataset].tags)
        and (dataset in REPRESENTATIVE_DATASETS or not settings)
    ]
    return pytest.mark.parametrize(("dataset", "name", "settings"), cases)


def attach_model_inputs(name, data):
    """Add the inputs that `data` computes only on demand, if the model `name` reads them."""
    if "descriptors" in MODELS[name].required_extras:
        attach_descriptors(data)
    return data


def build_small_model(name, data, **settings):
    spec = MODELS[name]
    attach_model_inputs(name, data)
    defaults = {k: v for k, v in SMALL_SETTINGS.items() if k in spec.setting_names}
    torch.manual_seed(0)
    return spec.load_class()(data.info, **defaults | settings)
