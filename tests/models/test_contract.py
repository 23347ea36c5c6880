"""The properties that every registered model must have on every registered data set."""

from dataclasses import replace

import numpy as np
import torch
from pytorch_lightning.callbacks import LambdaCallback
from rdkit import Chem
from safetensors.torch import load, save

from bench.core.training import predict_subset
from datamodules import DATASETS, featurization, structures
from datamodules.graph.source_rows import attach_source_rows
from datamodules.graph.sparsity import SparsityPattern
from models import MODELS
from models.base import FittedModel
from tests.models.cases import (
    ALL_VARIANTS,
    DEFAULT_VARIANTS,
    REPRESENTATIVE_DATASETS,
    attach_model_inputs,
    build_small_model,
    parametrize_cases,
)
from tests.support.samples import (
    SMILES,
    fit_model,
    get_full_batch,
    get_zero_dropout_settings,
    load_sample,
    read_sample_arrays,
)

ORDER_DEPENDENT_MODELS = {"sage-gru", "gat-lstm"}


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=2e-4)


def permute_nodes(graphs):
    """Shuffle the nodes of each graph. Return the graphs, and each new node's original index."""
    old_index = (graphs.batch + torch.rand(graphs.num_nodes) / 2).argsort()
    new_index, pattern, n = old_index.argsort(), graphs.pattern, graphs.num_nodes
    row, col = new_index[pattern.row], new_index[pattern.col]
    order = (row * n + col).argsort()
    reverse = order.argsort()[pattern.reverse[order]]
    permuted = replace(
        graphs,
        pattern=SparsityPattern(row[order], col[order], (n, n), reverse),
        edge_type=graphs.edge_type[order],
        node_type=graphs.node_type[old_index],
    )
    return permuted, old_index


def load_with_random_atom_order(dataset, name):
    smiles = tuple(Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(s), 1, 7)[0] for s in SMILES)
    data = load_sample(dataset, arrays=read_sample_arrays(dataset, smiles=smiles))
    return get_full_batch(attach_model_inputs(name, data))


def assert_finite_outputs_and_gradients(model, graphs):
    model.train().zero_grad()
    outputs, auxiliary_loss = model.forward_rows(graphs, None)
    assert outputs.isfinite().all()
    if outputs.requires_grad:
        (outputs.square().sum() + (0 if auxiliary_loss is None else auxiliary_loss)).backward()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    model.eval()


@parametrize_cases(DATASETS, ALL_VARIANTS)
def test_trained_model_invariants(dataset, name, settings):
    data = load_sample(dataset)
    model = fit_model(build_small_model(name, data, epochs=2, **settings), data)
    graphs, is_node_level = get_full_batch(data), data.info.level == "node"
    original_x = graphs.x.clone()
    with torch.no_grad():
        outputs = model(graphs)
        num_rows = graphs.num_nodes if is_node_level else graphs.num_graphs
        assert outputs.shape == (num_rows, data.info.outputs)
        assert torch.equal(graphs.x, original_x)

        # An output depends neither on the batch's other graphs nor on which rows are requested.
        for k in {0, graphs.num_graphs - 1}:
            rows = slice(*graphs.ptr[k : k + 2]) if is_node_level else slice(k, k + 1)
            assert_close(model(graphs.index_select(torch.tensor([k]))), outputs[rows])
        if graphs.num_graphs == 1:
            assert_close(predict_subset(model, data, "val")[0], outputs[data.subsets["val"]])

        # Nor does it depend on the order of the nodes.
        if "molecules" in data.info.tags:
            assert_close(model(load_with_random_atom_order(dataset, name)), outputs)
        elif name not in ORDER_DEPENDENT_MODELS and (name, dataset) != ("strong", "openvaccine"):
            permuted, old_index = permute_nodes(graphs)
            assert_close(model(permuted), outputs[old_index] if is_node_level else outputs)

        checkpoint = save({key: value.contiguous() for key, value in model.state_dict().items()})
        restored = build_small_model(name, data, **settings).eval()
        restored.load_state_dict(load(checkpoint))
        assert torch.equal(restored(graphs), outputs)

    assert_finite_outputs_and_gradients(model, graphs.filter_entries(~graphs.is_edge))


@parametrize_cases(REPRESENTATIVE_DATASETS, DEFAULT_VARIANTS)
def test_model_overfits_six_samples(dataset, name, settings):
    data = load_sample(dataset)
    rows = data.subsets["train"][:6]
    if data.info.level == "node" and data.graphs.num_graphs > 1:
        # Keep one label for each graph, on nodes of distinct types, so that an MLP can fit them.
        first_nodes = data.packed.ptr[:-1]
        rows = rows[np.unique(data.packed.node_type[first_nodes[rows]], return_index=True)[1]]
        data.y[~np.isin(np.arange(len(data.y)), first_nodes)] = torch.nan
    data.subsets = dict.fromkeys(("train", "val"), rows)
    data.info = data.build_info()
    constant_loss = fit_model(build_small_model("constant", data), data).curve[-1].val_loss
    assert constant_loss > 0.2
    if name == "constant":
        return
    overrides = dict(weight_decay=0, stopping="loss", patience=None, epochs=400, lr=0.005)
    overrides |= get_zero_dropout_settings(MODELS[name])
    model = build_small_model(name, data, **settings | overrides)
    # A bootstrap sample omits a third of the rows, so a forest cannot fit them all.
    target_loss = constant_loss * (0.7 if isinstance(model, FittedModel) else 0.1)

    def stop_at_target_loss(trainer, model):
        trainer.should_stop |= bool(model.curve) and model.curve[-1].val_loss < target_loss

    fit_model(model, data, callbacks=[LambdaCallback(on_train_epoch_end=stop_at_target_loss)])
    assert min(epoch.val_loss for epoch in model.curve) < target_loss


@parametrize_cases(["esol"], ALL_VARIANTS)
def test_model_with_molecules_without_bonds(dataset, name, settings):
    smiles = ["C", "[Hg+2]", "[I-].[K+]", *SMILES]
    molecules = map(structures.parse_smiles, smiles)
    arrays = featurization.pack_molecules(molecules, np.zeros((len(smiles), 1)), {})
    data = load_sample(dataset, arrays=attach_source_rows(arrays, range(len(smiles)), smiles))
    model = build_small_model(name, data, **settings)
    for k in range(3):
        molecule = data.graphs.index_select(torch.tensor([k]))
        assert_finite_outputs_and_gradients(model, molecule)
        assert_close(model(molecule)[0], model(get_full_batch(data))[k])


@parametrize_cases(["esol"], DEFAULT_VARIANTS)
def test_model_with_last_batch_of_one_graph(dataset, name, settings):
    data = load_sample(dataset, batch_size=5)
    assert [batch.graphs.num_graphs for batch in data.train_dataloader()] == [5, 5, 5, 1]
    model = fit_model(build_small_model(name, data, epochs=1, **settings), data)
    predictions, y = predict_subset(model, data, "train")
    assert len(predictions) == len(y) == 16
