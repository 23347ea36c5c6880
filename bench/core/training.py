"""Training and scoring of one run. Every run's key covers this module."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pytorch_lightning import Trainer
from torch import Tensor

from bench.core.run import Run
from datamodules.base import GraphDataModule
from datamodules.metrics import Score, compute_score
from models.base import GraphModel
from models.errors import DivergenceError
from models.training.trainer import build_trainer


@dataclass
class TrainingResult:
    data: GraphDataModule
    model: GraphModel
    predictions: dict[str, tuple[Tensor, Tensor]]
    """The predictions and the labels, by subset."""
    scores: dict[str, Score]


def enable_determinism() -> None:
    """Configure torch so that a run's result on one type of device depends only on the run."""
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    # Weight decay drives unused weights into the denormal range, where CPU arithmetic is slow.
    torch.set_flush_denormal(True)


def build_data_and_model(
    run: Run, data_dir: Path | None = None
) -> tuple[GraphDataModule, GraphModel]:
    """Build the data module and the untrained model of `run`."""
    data = run.dataset.load_class()(
        run.dataset,
        run.split,
        run.seed,
        batch_size=run.settings.batch_size,
        max_rows=run.max_rows,
        data_dir=data_dir,
    )
    torch.manual_seed(run.seed)
    return data, run.model.load_class()(data.info, **run.settings.model_dump())


def train_run(
    run: Run, device: torch.device, data_dir: Path | None = None, trainer: Trainer | None = None
) -> TrainingResult:
    data, model = build_data_and_model(run, data_dir)
    run.model.validate_model(model)
    (trainer or build_trainer(device)).fit(model, data)
    # On a single graph the training subset is scored too, since that costs one forward pass.
    subsets = [name for name in data.subsets if name != "train" or run.dataset.is_single_graph]
    predictions = {name: predict_subset(model.to(device), data, name) for name in subsets}
    scores = {
        name: compute_score(data.info.metric, *pair, data.info.scored)
        for name, pair in predictions.items()
    }
    return TrainingResult(data, model, predictions, scores)


@torch.no_grad()
def predict_subset(model: GraphModel, data: GraphDataModule, subset: str) -> tuple[Tensor, Tensor]:
    """Return the predictions and the labels of a whole `subset`, in order, on the CPU."""
    model.eval()
    batches = (batch.to(model.device) for batch in data.build_loader(subset))
    outputs, labels = zip(*((model.predict_step(batch), batch.y) for batch in batches), strict=True)
    predictions = torch.cat(outputs).cpu()
    if not predictions.isfinite().all():
        raise DivergenceError(f"some predictions for the {subset} subset are not finite")
    return predictions, torch.cat(labels).cpu()
