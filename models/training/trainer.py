"""The factory of Lightning Trainers, and isolation of random streams."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning import Trainer


def build_trainer(device: torch.device, **options: Any) -> Trainer:
    """Build a Trainer for `device` that writes no files, prints nothing and ignores SLURM.

    `options` are further arguments of `Trainer`, and override the defaults.
    """
    defaults: dict[str, Any] = dict(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        max_epochs=-1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        plugins=[LightningEnvironment()],
        # Under SLURM, Lightning would resume from any checkpoint in this directory.
        default_root_dir=Path(tempfile.gettempdir(), uuid.uuid4().hex),
    )
    return Trainer(**(defaults | options))


@contextmanager
def fork_rng() -> Iterator[None]:
    """Fork and reseed torch's random generators, and restore them on exit.

    An optional submodule that is built inside does not change the other modules' initial weights.
    """
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        # Before CUDA is initialized, `torch.manual_seed` would replace its seed permanently.
        torch.default_generator.manual_seed(seed := int(torch.randint(1 << 62, ())))
        if devices:
            torch.cuda.manual_seed(seed)
        yield
