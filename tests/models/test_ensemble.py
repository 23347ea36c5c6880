import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from datamodules.common.errors import InputError
from datamodules.custom.loading import load_file
from datamodules.descriptors import DESCRIPTOR_NAMES
from models import Ensemble, Strong, descriptor_models, ensemble
from models.descriptor_models import DescriptorModels
from models.training.trainer import build_trainer
from tests.support.custom_files import format_molecule_table
from tests.support.samples import fit_model, get_full_batch, load_sample


@pytest.fixture(params=["regression", "binary", "multiclass"])
def data(request, smiles, tmp_path):
    """The first two have two targets, with missing labels."""
    columns = {
        "regression": dict(a=[0.5, -1.5, 2.25, "", 7.0], b=[1.5, "", 0.25]),
        "binary": dict(a=[0, 1, 1, "", 0], b=[0, 1]),
        "multiclass": dict(a="xyz"),
    }[request.param]
    (path := tmp_path / "data.csv").write_text(format_molecule_table(smiles, **columns))
    data = load_file(path, targets=tuple(columns))
    assert data.info.task == request.param
    return data


def predict_with_scikit_learn(data, y, seed, **tree_options):
    """Return the estimates of extra trees and of kernel ridge for `y` [molecules, outputs]."""
    train = data.subsets["train"]
    train = train[torch.randperm(len(train), generator=torch.Generator().manual_seed(seed))]
    x = data.graphs.extras["descriptors"].double().numpy()
    scaler = StandardScaler().fit(x[train])
    z = np.nan_to_num(scaler.transform(x)).clip(-5, 5) * (scaler.var_ > 1e-12)
    bits = np.unpackbits(data.packed.extras["fingerprints"], axis=1).astype(bool)
    kernel = rbf_kernel(z, gamma=descriptor_models.RBF_GAMMA / z.shape[1])
    kernel += descriptor_models.TANIMOTO_WEIGHT * (1 - cdist(bits, bits, "jaccard"))
    by_trees, by_kernel = [], []
    for index, target in enumerate(y.T):
        rows = train[~np.isnan(target[train])]
        trees = ExtraTreesRegressor(random_state=seed + index, **tree_options)
        by_trees.append(trees.fit(z[rows], target[rows]).predict(z))
        ridge = KernelRidge(descriptor_models.RIDGE_PENALTY, kernel="precomputed")
        ridge.fit(kernel[rows][:, rows], target[rows] - (mean := target[rows].mean()))
        by_kernel.append(ridge.predict(kernel[:, rows]) + mean)
    return np.transpose(by_trees), np.transpose(by_kernel)


def test_ensemble_matches_scikit_learn(data):
    model = fit_model(Ensemble(data.info, epochs=2, members=2, trees=10), data)
    graphs, task = get_full_batch(data), data.info.task
    with torch.no_grad():
        actual = model(graphs).numpy()
        outputs = np.array([network(graphs).numpy() for network in model.networks])
    y, max_features = data.packed.y, "sqrt"
    if task == "regression":
        y, max_features = (y - model.mean.numpy()) / model.std.numpy(), 0.3
    elif task == "multiclass":
        y, outputs, actual = np.eye(3)[y], softmax(outputs, 2), np.exp(actual)
    else:
        outputs, actual = expit(outputs), expit(actual)
    by_trees, by_kernel = predict_with_scikit_learn(
        data, y, model.descriptor_seed, n_estimators=10, max_features=max_features
    )
    weights = ensemble.NETWORK_WEIGHT, ensemble.TREE_WEIGHT, ensemble.KERNEL_WEIGHT
    estimates = (
        outputs.mean(0),
        by_trees,
        by_kernel.clip(0, 1) if task != "regression" else by_kernel,
    )
    assert sum(weights) == pytest.approx(1)
    np.testing.assert_allclose(actual, np.average(estimates, 0, weights), atol=1e-4)


def test_each_network_trains_as_strong_alone():
    model = Ensemble(load_sample("esol").info, epochs=3, members=2, trees=2)
    references = [Strong(model.info, epochs=3) for _ in model.networks]
    for reference, network in zip(references, model.networks, strict=True):
        reference.load_state_dict(network.state_dict())
    for each in (model, *references):
        fit_model(each, load_sample("esol", batch_size=5), limit_val_batches=0)
    for reference, network in zip(references, model.networks, strict=True):
        torch.testing.assert_close(network.state_dict(), reference.state_dict())
    assert not torch.equal(*(network.embed.weight for network in model.networks))


def test_held_out_labels_do_not_affect_descriptor_models():
    states = []
    for offset in (0, 5):
        data = load_sample("esol")
        data.y[np.hstack([data.subsets["val"], data.subsets["test"]])] += offset
        torch.manual_seed(0)
        model = fit_model(Ensemble(data.info, epochs=1, members=1, trees=2), data)
        states.append(model.descriptor_models.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_descriptor_models_have_bounded_size(monkeypatch):
    monkeypatch.setattr(descriptor_models, "MAX_KERNEL_ROWS", 30)
    monkeypatch.setattr(descriptor_models, "MAX_TREE_ROWS", 50)
    x, y = torch.randn(500, len(DESCRIPTOR_NAMES)), torch.randn(500, 3)
    fingerprints = torch.randint(256, (500, 128), dtype=torch.uint8)
    y[20:, 1], y[:, 2], x[:, 0] = torch.nan, torch.nan, torch.nan
    (models := DescriptorModels(3)).fit(x, fingerprints, y, seed=0, n_estimators=1)
    assert len(models.kernel_ridge.z) == 30
    assert [len(forest.value) for forest in models.forests] == [2 * 50 - 1, 2 * 20 - 1, 1]
    assert all(estimates.isfinite().all() for estimates in models(x, fingerprints))


def test_lightning_checkpoint_restores_descriptor_models(tmp_path):
    data, callback = load_sample("esol"), ModelCheckpoint(tmp_path)
    options = dict(callbacks=[callback], enable_checkpointing=True, num_sanity_val_steps=1)
    model = fit_model(Ensemble(data.info, epochs=2, members=2, trees=3), data, **options)
    restored, graphs = Ensemble.load_from_checkpoint(callback.best_model_path), get_full_batch(data)
    assert torch.equal(restored.eval()(graphs), model(graphs))
    best = model.curve[model.best_epoch - 1]
    (metrics,) = build_trainer(torch.device("cpu")).validate(restored, data, verbose=False)
    assert metrics["val_loss"] == pytest.approx(best.val_loss)


def test_training_without_descriptors_is_rejected():
    data = load_sample("esol")
    with pytest.raises(InputError, match="attach_descriptors"):
        fit_model(Ensemble(data.info, members=1), data.train_dataloader())
