import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping

from bench.core.training import predict_subset
from datamodules.base import get_node_mask
from datamodules.common.errors import InputError
from datamodules.metrics import compute_score
from models import EGCN, GAT, GCN, MLP, MODELS
from models.base import cross_entropy
from models.errors import DivergenceError
from models.training.trainer import build_trainer
from tests.models.helpers import assert_float32_close_with_gradients
from tests.support.samples import fit_model, load_sample, read_sample_arrays


@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 5.0, 0.2])])
def test_cross_entropy_matches_torch(weight):
    logits, y = torch.randn(30, 3, requires_grad=True), torch.randint(3, (30,))
    expected = F.cross_entropy(logits, y, weight)
    assert_float32_close_with_gradients(cross_entropy(logits, y, weight), expected, logits)


def test_loss_with_class_weights_uses_inverse_frequencies():
    data = load_sample("cora", "sparse", seed=4)
    data.subsets["train"] = np.array([0, 1, 2, 3, 6, 9, 4])
    logits, y = torch.randn(7, 3), data.y[data.subsets["train"]]
    model = GCN(data.build_info(), class_weights=True)
    expected = F.cross_entropy(logits, y, weight=7 / (3 * y.bincount()), reduction="sum") / 7
    torch.testing.assert_close(model.loss(logits, y), expected)


def test_loss_ignores_missing_labels():
    data = load_sample("tox21")
    logits, label_mask = torch.randn_like(data.y), ~data.y.isnan()
    expected = F.binary_cross_entropy_with_logits(logits[label_mask], data.y[label_mask])
    torch.testing.assert_close(GCN(data.info).loss(logits, data.y), expected)


def test_batch_without_labels_has_finite_gradients():
    data = load_sample("tox21")
    model, (batch,) = GCN(data.info, class_weights=True), data.val_dataloader()
    model.training_step(batch._replace(y=batch.y * torch.nan), 0).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())


def test_nonfinite_loss_raises_divergence_error():
    data = load_sample("esol")
    with pytest.raises(DivergenceError, match=r"loss became (nan|inf)"):
        fit_model(MLP(data.info, lr=1e30), data)


def test_predictions_and_scores_are_in_target_units():
    original, scores = read_sample_arrays("esol"), []
    for scale, shift in ((1, 0), (10, 1000)):
        data = load_sample("esol", arrays=replace(original, y=original.y * scale + shift))
        torch.manual_seed(0)
        predictions, y = predict_subset(fit_model(MLP(data.info, epochs=3), data), data, "test")
        assert abs(predictions.mean() - shift) < 5 * scale
        scores.append(compute_score(data.info.metric, predictions, y).value)
    assert scores[1] == pytest.approx(10 * scores[0], rel=1e-3)


def test_validation_score_is_independent_of_batch_size():
    model, scores = GAT(load_sample("esol").info), []
    for batch_size in (1, 4, 5):
        data = load_sample("esol", batch_size=batch_size)
        data.subsets["val"] = data.subsets["train"][:5]
        trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
        scores.append(trainer.validate(model, data, verbose=False)[0]["val_rmse"])
    predictions, y = predict_subset(model, data, "val")
    assert len(y) == 5
    assert scores == pytest.approx([math.sqrt((predictions - y).square().mean())] * 3, rel=1e-5)


@pytest.mark.parametrize(
    ("dataset", "name"),
    [
        ("cora", "egcn"),
        ("esol", "egcn"),
        ("tox21", "rf"),
        ("enzymes", "gin"),
        ("openvaccine", "gcn"),
        ("chickenpox", "constant"),
    ],
)
def test_predictions_are_independent_of_test_labels(dataset, name):
    original, arrays = load_sample(dataset), read_sample_arrays(dataset)
    y, test_rows = arrays.y.copy(), original.subsets["test"]
    if original.info.level == "node" and original.graphs.num_graphs > 1:
        test_rows = get_node_mask(original.packed, test_rows)
    y[test_rows] = 1 - y[test_rows].clip(0, 1)
    assert not np.array_equal(y, arrays.y, equal_nan=True)
    relabeled = load_sample(dataset, arrays=replace(arrays, y=y))
    # Stratified folds depend on the labels, so the original split is reused.
    relabeled.subsets = original.subsets
    relabeled.graphs, relabeled.info = original.graphs, relabeled.build_info()
    settings, predictions = {"trees": 3} if name == "rf" else {"epochs": 4}, []
    for data in (original, relabeled):
        torch.manual_seed(0)
        model = fit_model(MODELS[name].load_class()(data.info, **settings), data)
        predictions.append(predict_subset(model, data, "test")[0])
    assert torch.equal(*predictions)


@pytest.mark.parametrize(("name", "matrices_per_layer"), [("gcn", 1), ("chebnet", 4)])
def test_weight_decay_on_public_split_applies_to_first_layer(name, matrices_per_layer):
    info = replace(load_sample("cora").info, tags=("citation", "public"))
    decayed, undecayed = MODELS[name].load_class()(info).configure_optimizers().param_groups
    assert [p.shape for p in decayed["params"]] == [(300, 16)] * matrices_per_layer
    assert [p.shape for p in undecayed["params"]] == [(16, 3)] * matrices_per_layer
    assert (decayed["weight_decay"], undecayed["weight_decay"], decayed["lr"]) == (5e-4, 0, 0.01)


def test_default_trainer_fits_tests_and_predicts(tmp_path):
    data = load_sample("cora")
    model = GCN(data.info, epochs=20)
    callbacks = [EarlyStopping("val_loss", patience=50)]
    trainer = Trainer(accelerator="cpu", default_root_dir=tmp_path, callbacks=callbacks)
    trainer.validate(model, data)
    trainer.fit(model, data)
    (result,) = trainer.test(model, data)
    predictions, y = predict_subset(model, data, "test")
    assert result["test_accuracy"] == pytest.approx((predictions.argmax(1) == y).float().mean())
    assert torch.equal(torch.cat(trainer.predict(model, data)), predictions)
    assert len(model.curve) == 20


def test_checkpoint_and_pickle_restore_best_epoch_and_settings(tmp_path):
    data = load_sample("cora")
    model = EGCN(data.info, activation="relu", keep=0.8, lr=0.3, epochs=30, patience=3)
    trainer = Trainer(accelerator="cpu", default_root_dir=tmp_path)
    trainer.fit(model, data)
    assert model.best_epoch < len(model.curve)
    expected, _ = predict_subset(model, data, "test")
    from_checkpoint = EGCN.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    for restored in (from_checkpoint, pickle.loads(pickle.dumps(model))):
        assert torch.equal(predict_subset(restored, data, "test")[0], expected)


def test_checkpoint_keys_are_stable(tmp_path):
    data = load_sample("cora")
    trainer = Trainer(accelerator="cpu", default_root_dir=tmp_path, logger=False)
    trainer.fit(GCN(data.info, epochs=1), data)
    checkpoint = torch.load(trainer.checkpoint_callback.best_model_path)
    assert {"curve", "hyper_parameters"} <= checkpoint.keys()
    expected = {"best_loss", "best_score", "loss_at_best", "progressed_at", "weights"}
    assert checkpoint["callbacks"]["BestEpoch"].keys() == expected


def test_fit_rejects_mixed_precision():
    data = load_sample("cora")
    with pytest.raises(InputError, match="float32"):
        fit_model(GCN(data.info), data, precision="bf16-mixed")


def test_losses_are_logged_only_if_something_reads_them():
    data, device = load_sample("cora"), torch.device("cpu")
    (trainer := build_trainer(device)).fit(GCN(data.info, epochs=2), data)
    assert not trainer.callback_metrics

    trainer = build_trainer(device, callbacks=[EarlyStopping("train_loss")])
    trainer.fit(model := GCN(data.info, epochs=2), data)
    logged = [float(trainer.callback_metrics[name]) for name in ("train_loss", "val_loss")]
    assert logged == pytest.approx(model.curve[-1][:2])
