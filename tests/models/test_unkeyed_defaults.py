"""Code that builds a model outside a run must state every setting that the model reads.

No record key covers such a model's defaults in the catalog.
"""

import pytest

from bench.measurements import cost
from datamodules.random_graph import RandomGraph
from models import MLP
from models.denoising import CLASSIFIER_SETTINGS
from models.settings import TrainingSettings
from tests.support.samples import fit_model


@pytest.fixture
def read_names(monkeypatch):
    """The names of the settings that have been read."""
    names = set()

    def record_read(settings, name):
        if name in type(settings).model_fields:
            names.add(name)
        return object.__getattribute__(settings, name)

    monkeypatch.setattr(TrainingSettings, "__getattribute__", record_read)
    return names


def test_denoiser_states_every_setting_that_it_reads(read_names):
    data = RandomGraph(50, 100, 4)
    fit_model(MLP(data.info, **CLASSIFIER_SETTINGS, epochs=1), data)
    assert read_names == {*CLASSIFIER_SETTINGS, "epochs"}


@pytest.mark.parametrize("model_class", cost.MODEL_SETTINGS)
def test_cost_study_states_every_setting_that_it_reads(read_names, model_class):
    data, settings = RandomGraph(50, 100, 4, 2), cost.MODEL_SETTINGS[model_class]
    (batch,) = data.train_dataloader()
    model_class(data.info, widths=(8, 8), **settings).training_step(batch, 0)
    assert read_names <= {*settings, "widths"} and "dropout" in read_names
