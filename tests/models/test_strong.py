import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Trainer
from rdkit import Chem
from rdkit.Chem import Crippen, rdMolDescriptors
from torch_geometric import nn as pyg

import datamodules
from bench.core.training import predict_subset
from datamodules import featurization
from datamodules.base import to_graph_batch
from datamodules.common.errors import InputError
from models import Strong
from models.strong import PROPERTY_SCALES, build_atom_features
from tests.models.helpers import (
    assert_close_with_gradients,
    build_double_model,
    fit_on_sample,
    get_edge_categories,
    load_double_sample,
    normalize_symmetrically,
    to_dense_adjacency,
)
from tests.support.custom_files import format_molecule_table
from tests.support.samples import fit_model, get_full_batch, load_sample

LAYERS = ("gcn", "gat", "sage", "gin", "egcn")


def apply_linear(linear, x):
    return x @ linear.weight + linear.bias


def apply_norm(norm, x):
    if isinstance(norm, torch.nn.BatchNorm1d):
        return F.batch_norm(x, None, None, norm.weight, norm.bias, training=True)
    return norm(x)


def apply_reference_layer(name, layer, x, graphs):
    """Compute `layer` with PyG's module on its parameters, or densely for EGCN."""
    edge_index, width = graphs.edge_index, layer.out_channels * layer.num_branches
    if name == "egcn":
        sizes = (graphs.categories[0] + 1).tolist()
        blocks = (x @ layer.linear.weight).split(-(-width // len(sizes)), 1)
        outputs = []
        for k, (w, z) in enumerate(zip(layer.edge_weights.split(sizes), blocks, strict=True)):
            a = to_dense_adjacency(graphs, w[get_edge_categories(graphs)[:, k]].sigmoid())
            a = a + w[-1].sigmoid() * torch.eye(len(x)).double()
            outputs.append(normalize_symmetrically(a) @ z)
        return torch.cat(outputs, 1) + layer.bias
    if name == "gin":
        x = apply_linear(layer.narrow, x) if getattr(layer, "narrow", None) else x
        edge_features = apply_linear(layer.edge, graphs.edge_attr.double())
        # With ε = -1, PyG's layer is the sum of the messages alone.
        messages = pyg.GINEConv(torch.nn.Identity(), eps=-1.0)(x, edge_index, edge_features)
        return layer.mlp(messages + (1 + layer.eps) * x) if hasattr(layer, "mlp") else messages
    weight = layer.linear.weight.T
    if name == "gcn":
        conv, parameters = pyg.GCNConv(x.shape[1], width), {"bias": layer.bias}
        parameters["lin.weight"] = weight
    elif name == "gat":
        conv = pyg.GATConv(x.shape[1], layer.out_channels, layer.num_branches, bias=False)
        parameters = {"att_dst": layer.a[None, :, :, 0], "att_src": layer.a[None, :, :, 1]}
        parameters["lin.weight"] = weight
    else:
        conv, parameters = pyg.SAGEConv(x.shape[1], width), {"lin_l.bias": layer.bias}
        parameters |= {"lin_l.weight": weight, "lin_r.weight": layer.root.weight.T}
        edge_index = torch.cat([edge_index, torch.arange(len(x)).repeat(2, 1)], 1)
    return torch.func.functional_call(conv, parameters, (x, edge_index), strict=True)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("residual", "norm", "projection"),
    [("none", "none", False), ("linear", "layer", False), ("linear", "batch", True)],
)
def test_post_norm_network_matches_pyg(layer, residual, norm, projection):
    data = load_double_sample("cora")
    settings = dict(layer=layer, residual=residual, norm=norm, projection=projection)
    model = build_double_model(Strong, data, width=6, heads=2, layers=3, **settings)
    graphs = data.graphs
    h = apply_linear(model.embed, graphs.x) if projection else graphs.x
    for block in model.blocks:
        out = apply_reference_layer(layer, block.layer, h, graphs)
        if residual == "linear":
            out = out + apply_linear(block.residual, h)
        h = apply_norm(block.norm, out).relu()
    expected, rows = apply_linear(model.head.layers[0], h), torch.tensor([7, 3, 59])
    assert_close_with_gradients(model(graphs), expected, *model.parameters())
    selected_outputs, _ = model.forward_rows(graphs, rows)
    assert_close_with_gradients(selected_outputs, expected[rows], *model.parameters())


@pytest.mark.parametrize("layer", LAYERS)
def test_pre_norm_network_matches_pyg(layer):
    data = load_double_sample("esol")
    model, graphs = build_double_model(Strong, data, layer=layer, width=14), get_full_batch(data)
    graphs.extras["atom_stereo"] = flags = torch.rand(graphs.num_nodes, 6) < 0.2
    h = apply_linear(model.embed, build_atom_features(graphs))
    h = h + flags.double() @ model.stereo.weight
    for block in model.blocks:
        z = block.norm(h)
        h = h + block.mlp(z + apply_reference_layer(layer, block.layer, z, graphs))
    h, batch = model.norm(h), graphs.batch
    readout = torch.cat([pyg.global_add_pool(h, batch) / 20, pyg.global_mean_pool(h, batch)], 1)
    assert_close_with_gradients(model(graphs), model.head(readout), *model.parameters())


@pytest.mark.parametrize("layer", LAYERS)
def test_pre_norm_network_on_selected_rows_matches_all_rows(layer):
    data, rows = load_double_sample("cora"), torch.tensor([7, 3, 59])
    model = build_double_model(Strong, data, layer=layer, residual="identity", norm="layer")
    selected_outputs, _ = model.forward_rows(data.graphs, rows)
    assert_close_with_gradients(selected_outputs, model(data.graphs)[rows], *model.parameters())


@pytest.mark.parametrize("dataset", ["cora", "esol"])
def test_untrained_egcn_layer_equals_gcn_layer(dataset):
    data, outputs = load_sample(dataset), []
    for layer in ("gcn", "egcn"):
        torch.manual_seed(0)
        outputs.append(Strong(data.info, layer=layer).eval()(get_full_batch(data)))
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_edge_weights_train_at_edge_lr(optimizer):
    distances = []
    for edge_lr in (1e-5, 0.05):
        model, _ = fit_on_sample(Strong, "cora", layer="egcn", optimizer=optimizer, edge_lr=edge_lr)
        distances.append(model.blocks[0].layer.edge_weights.abs().max())
    assert distances[0] < 1e-4 and distances[1] > 0.04


def test_muon_trains_network_without_square_matrices():
    model, _ = fit_on_sample(Strong, "cora", optimizer="muon", layers=1, dropout=0)
    assert model.curve[-1].train_loss < model.curve[0].train_loss


def test_heads_must_divide_width():
    with pytest.raises(InputError, match=r"width \(10\) must be a multiple of heads \(4\)"):
        Strong(load_sample("cora").info, layer="gat", width=10, heads=4)


def test_strong_learns_to_distinguish_enantiomers(tmp_path):
    smiles = [f"{'C' * length}[C{tag}H](N)O" for length in range(1, 21) for tag in ("@", "@@")]
    (path := tmp_path / "enantiomers.csv").write_text(
        format_molecule_table(smiles, y=[-1.5, 2.5] * 20)
    )
    data = datamodules.load_file(path, task="regression")
    torch.manual_seed(0)
    model = Strong(data.info, width=16, layers=1, lr=0.03, epochs=40)
    outputs = model(get_full_batch(data)).view(20, 2)
    torch.testing.assert_close(outputs[:, 0], outputs[:, 1])
    predictions, y = predict_subset(fit_model(model, data), data, "test")
    assert (predictions - y).abs().max() < 1


def test_atom_properties_sum_to_rdkit_descriptors_in_shuffled_batch():
    smiles = ["[Hg+2]", "O=c1ccoc2ccccc12", "ClC(Cl)(Cl)C#N", "C1CO1"]
    molecules = list(map(Chem.MolFromSmiles, smiles))
    packed = featurization.pack_molecules(molecules, np.zeros((4, 1)), {})
    graphs = to_graph_batch(packed, ("atom_properties", "atom_ptr"))
    graphs = graphs.index_select(torch.tensor([3, 2, 0, 1]))
    assert packed.node_table.shape[1] == 75
    properties = build_atom_features(graphs)[:, 75:] / torch.tensor(PROPERTY_SCALES)
    oxirane, nitrile, mercury, chromone = properties.split(graphs.ptr.diff().tolist())
    assert mercury.isfinite().all()
    expected = [Crippen.MolLogP(molecules[2]), Crippen.MolMR(molecules[2])]
    assert nitrile.sum(0)[:2].tolist() == pytest.approx(expected)
    assert float(chromone[:, 2].sum()) == pytest.approx(rdMolDescriptors.CalcTPSA(molecules[1]))
    assert oxirane[:, 4:].sum(0).tolist() == [3, 0, 0, 0, 0]
    assert chromone[:, 4:].sum(0).tolist() == [0, 0, 10, 0, 0]


@pytest.mark.parametrize(("epochs", "max_epochs"), [(20, -1), (500, 20)])
def test_learning_rate_reaches_zero_at_last_step(molecule_file, tmp_path, epochs, max_epochs):
    data = datamodules.load_file(molecule_file)
    torch.manual_seed(0)
    model = Strong(data.info, epochs=epochs, width=32)
    trainer = Trainer(max_epochs=max_epochs, devices=1, default_root_dir=tmp_path, logger=False)
    trainer.fit(model, data)
    assert [group["lr"] for group in trainer.optimizers[0].param_groups] == [0, 0]
    assert model.curve[-1].train_loss < model.curve[0].train_loss / 2
