"""One rank of a run that is distributed over the devices of one machine."""

import os
import sys
from pathlib import Path

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy

from models.training.trainer import build_trainer


class _PerRankSeedStrategy(DDPStrategy):
    """Reseeds each rank after the weights are initialized, so that dropout masks differ."""

    def setup(self, trainer: Trainer) -> None:
        super().setup(trainer)
        torch.manual_seed(int(torch.randint(1 << 31, (self.world_size,))[self.global_rank]))


def build_ddp_trainer(
    device: torch.device, rank: int, world_size: int, rendezvous_directory: Path
) -> Trainer:
    """Join the process group through a file in `rendezvous_directory`, which needs no port."""
    # With this set, Lightning does not launch the other ranks itself.
    os.environ["LOCAL_RANK"] = str(rank)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        (rendezvous_directory / "store").as_uri(),
        world_size=world_size,
        rank=rank,
    )
    # A user's model may leave parameters unused in a step.
    strategy = _PerRankSeedStrategy(find_unused_parameters=True)
    return build_trainer(device, devices=world_size, strategy=strategy)
