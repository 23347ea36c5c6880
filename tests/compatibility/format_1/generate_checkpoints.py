"""Lightning checkpoints, written through the Python API, and the predictions of their models."""

from dataclasses import replace

import torch
from custom_models import ModuleNet
from pytorch_lightning import Trainer, seed_everything

import datamodules
import models
from models.own import OwnModel

SAVED_EPOCHS, RESUMED_EPOCHS = 2, 4
MOLECULES = {"path": "molecules.csv", "targets": ["y"], "split": "assignment"}
RNAS = {"path": "rnas.json"}
RNA_LENGTH = 12
CASES = {
    "GCN": ({"name": "motif-star"}, dict(widths=(6, 6), head=(6,), dropout=0.0, halve_lr_every=1)),
    "EGCN": (MOLECULES, dict(widths=(4,), head=(6,), pool_width=4, dropout=0.0, lr=0.01)),
    "Strong": (MOLECULES, dict(width=6, layers=1, epochs=RESUMED_EPOCHS)),
    "OwnModel": (MOLECULES, dict(lr=0.01)),
    "GATLSTM": (RNAS, dict(gat_widths=(4,), width=4, head_width=6, dropout=0.0, lr=0.01)),
    "TimeGATLSTM": (RNAS, dict(gat_widths=(4,), width=4, head_width=6, lr=0.01)),
}
"""The arguments of `load` or `load_file`, and the model's settings, by class name."""


def create_trainer(max_epochs):
    return Trainer(
        accelerator="cpu",
        max_epochs=max_epochs,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def create_model(class_name, info, settings):
    if class_name == "OwnModel":
        return OwnModel(info, ModuleNet(info), **settings)
    if class_name.endswith("GATLSTM"):
        # No file format holds a time series. Graphs of equal size with node targets have its shape.
        info = replace(info, tags=("series",), variables=RNA_LENGTH)
    return getattr(models, class_name)(info, **settings)


def write_checkpoint(class_name, path):
    """Save a checkpoint of the case `class_name` to `path`, and return its manifest entry."""
    data_arguments, settings = CASES[class_name]
    load_data = datamodules.load if "name" in data_arguments else datamodules.load_file
    data = load_data(**data_arguments)
    entry = {"data": data_arguments, "data_module": data.dataset.target}
    for stage, max_epochs in (("saved", SAVED_EPOCHS), ("resumed", RESUMED_EPOCHS)):
        seed_everything(0, verbose=False)
        model, trainer = create_model(class_name, data.info, settings), create_trainer(max_epochs)
        trainer.fit(model, data, ckpt_path=path if stage == "resumed" else None)
        if stage == "saved":
            trainer.save_checkpoint(path)
        entry[stage] = {
            "epochs": trainer.current_epoch,
            "steps": trainer.global_step,
            "predictions": torch.cat(trainer.predict(model, data)).tolist(),
        }
    return entry | {"model": f"{type(model).__module__}:{class_name}"}
