"""Lightning checkpoints of commit 399d8e0 load, predict and resume."""

import runpy

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

import datamodules
import models
from models.own import OwnModel
from tests.compatibility.project import FLOAT32_TOLERANCE, MANIFEST, has_new_revision

CASES = MANIFEST["checkpoints"]

pytestmark = pytest.mark.parametrize("class_name", CASES)


@pytest.fixture(autouse=True)
def enter_project(original_project, monkeypatch):
    monkeypatch.chdir(original_project)


def load_data(class_name):
    arguments = CASES[class_name]["data"]
    return (datamodules.load if "name" in arguments else datamodules.load_file)(**arguments)


def load_model(class_name, data):
    path = f"checkpoints/{class_name}.ckpt"
    if class_name == "OwnModel":
        net = runpy.run_path("custom_models.py")["ModuleNet"](data.info)
        return OwnModel.load_from_checkpoint(path, map_location="cpu", weights_only=True, net=net)
    model_class = getattr(models, class_name)
    return model_class.load_from_checkpoint(path, map_location="cpu", weights_only=True)


def create_trainer(max_epochs=None):
    return Trainer(
        accelerator="cpu",
        max_epochs=max_epochs,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def assert_predictions_match(model, data, expected):
    actual = torch.cat(create_trainer().predict(model, data)).numpy()
    assert actual == pytest.approx(np.array(expected), **FLOAT32_TOLERANCE)


def test_load_from_checkpoint_reproduces_predictions(class_name):
    data = load_data(class_name)
    expected = CASES[class_name]["saved"]["predictions"]
    assert_predictions_match(load_model(class_name, data), data, expected)


def test_fit_resumes_from_checkpoint(class_name):
    data, expected = load_data(class_name), CASES[class_name]["resumed"]
    model, trainer = load_model(class_name, data), create_trainer(expected["epochs"])
    trainer.fit(model, data, ckpt_path=f"checkpoints/{class_name}.ckpt")
    assert (trainer.current_epoch, trainer.global_step) == (expected["epochs"], expected["steps"])
    # These depend on the restored optimizer, schedule and best epoch, and on the training code.
    if not has_new_revision(CASES[class_name]["revisions"]):
        assert_predictions_match(model, data, expected["predictions"])
