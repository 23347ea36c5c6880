import math

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from models import GCN, MLP
from tests.support.samples import fit_model, load_sample


class FakeValidationModel(MLP):
    """Reports `val_metrics[epoch]` as its validation loss and score."""

    def __init__(self, info, val_metrics, **settings):
        super().__init__(info, **settings)
        self.val_metrics = val_metrics

    def _evaluate_outputs(self, log_prefix):
        self._outputs_and_labels.clear()
        return self.val_metrics[len(self.curve)]


@pytest.mark.parametrize(
    ("dataset", "stopping", "val_metrics", "best_epoch", "last_epoch"),
    [
        ("esol", "metric", [(3, 5), (4, 2), (1, 3), (1, 4), (1, 0)], 2, 4),
        ("tox21", "metric", [(3, 0.6), (4, 0.9), (1, 0.7), (1, 0.8), (1, 1)], 2, 4),
        ("cora", "metric", [(3, 0.5), (2, 0.5), (2.5, 0.5), (1, 0.4), (0, 1)], 2, 4),
        ("cora", "loss", [(3, 0.5), (2, 0.1), (2, 0.9), (4, 0.9), (0, 1)], 2, 4),
        ("cora", "either", [(3, 0.5), (4, 0.6), (2, 0.4), (5, 0.1), (5, 0.1), (0, 1)], 1, 5),
        ("cora", "window", [(9, 0), (5, 0), (3, 0), (3.9, 0), (3.5, 0), (0, 1)], 3, 5),
    ],
)
def test_stopping_rule_restores_best_epoch(dataset, stopping, val_metrics, best_epoch, last_epoch):
    data, weights_by_epoch = load_sample(dataset), []
    model = FakeValidationModel(data.info, val_metrics, stopping=stopping, patience=2)

    def record_weights(trainer, model):
        weights_by_epoch.append(next(model.parameters()).clone())

    fit_model(model, data, callbacks=[LambdaCallback(on_train_epoch_end=record_weights)])
    assert (model.best_epoch, len(model.curve)) == (best_epoch, last_epoch)
    final_weights = next(model.parameters())
    matching_epochs = [
        epoch
        for epoch, weights in enumerate(weights_by_epoch, 1)
        if torch.equal(weights, final_weights)
    ]
    assert matching_epochs == [best_epoch]


def test_fit_without_patience_runs_all_epochs():
    data = load_sample("esol")
    assert len(fit_model(MLP(data.info, epochs=7, patience=None, lr=0.5), data).curve) == 7


def test_resumed_fit_keeps_best_epoch(tmp_path):
    data, val_metrics = load_sample("cora"), [(3, 0), (1, 0), (2, 0), (2, 0), (2, 0), (0, 0)]
    checkpoint_path = None
    for max_epochs in (3, 10):
        model = FakeValidationModel(data.info, val_metrics, patience=3)
        trainer = Trainer(
            accelerator="cpu",
            default_root_dir=tmp_path,
            max_epochs=max_epochs,
            enable_checkpointing=False,
        )
        trainer.fit(model, data, ckpt_path=checkpoint_path)
        trainer.save_checkpoint(checkpoint_path := tmp_path / "last.ckpt")
    assert (model.best_epoch, len(model.curve)) == (2, 5)


def test_best_epoch_is_a_validated_epoch():
    data = load_sample("cora")
    model = GCN(data.info, epochs=7)
    fit_model(model, data, check_val_every_n_epoch=3, num_sanity_val_steps=1)
    assert len(model.curve) == 7
    validated_epochs = [
        epoch for epoch, metrics in enumerate(model.curve, 1) if not math.isnan(metrics.val_loss)
    ]
    assert validated_epochs == [3, 6]
    assert model.best_epoch == 6
