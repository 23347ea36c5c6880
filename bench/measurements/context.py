"""The argument of every measurement function."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from bench.core import training
from bench.core.run import Run
from bench.core.study import Measurement
from bench.store.directory import ResultsDirectory
from datamodules.base import GraphDataModule
from models.base import GraphModel


@dataclass(frozen=True)
class MeasurementContext:
    """Loads the data, predictions and models that `measurement` depends on."""

    measurement: Measurement
    quick: bool
    directory: ResultsDirectory
    data_dir: Path | None

    @property
    def runs(self) -> list[Run]:
        return self.measurement.list_runs(self.quick)

    def load_data(self, seed: int = 0) -> GraphDataModule:
        """Load the data set of the measurement's column, split with `seed`."""
        column = self.measurement.column
        assert column is not None
        return column.dataset.load_class()(
            column.dataset, column.split, seed, data_dir=self.data_dir
        )

    def load_predictions(self, run: Run, subset: str) -> tuple[Tensor, Tensor]:
        """Return the stored predictions and targets of `run` on `subset`."""
        with np.load(self.directory.get_predictions_path(run.id)) as arrays:
            return torch.from_numpy(arrays[subset]), torch.from_numpy(arrays[f"{subset}_y"])

    def load_model(self, run: Run, trained: bool = True) -> GraphModel:
        """Return the model of `run` in evaluation mode, with its stored or its initial weights."""
        _, model = training.build_data_and_model(run, self.data_dir)
        if trained:
            model.load_state_dict(load_file(self.directory.get_weights_path(run.id)))
        return model.eval()
