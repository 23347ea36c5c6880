from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from bench.core.run import Run
from datamodules import DATASETS
from datamodules.common.errors import InputError
from models import EGCN, GCN, MODELS
from models.ops.sparse import get_normalized_adjacency
from tests.models.helpers import (
    assert_close_with_gradients,
    build_double_model,
    fit_on_sample,
    get_edge_categories,
    load_double_sample,
    normalize_symmetrically,
    to_dense_adjacency,
)
from tests.support.samples import fit_model, load_sample


@pytest.mark.parametrize("order", [None, 1, 3])
def test_egcn_matches_dense_formula(order):
    data = load_double_sample("cora")
    model, graphs = build_double_model(EGCN, data, keep=1, widths=(8,), order=order), data.graphs
    x, eye = graphs.x, torch.eye(graphs.num_nodes).double()
    for layer, table in zip(model.layers, model.edge_weights, strict=True):
        outputs = []
        for k, w in enumerate(table.split([4, 8])):
            a = to_dense_adjacency(graphs, w[get_edge_categories(graphs)[:, k]].sigmoid())
            a = normalize_symmetrically(a + w[-1].sigmoid() * eye)
            polynomials = [eye, -a]
            polynomials.append(-2 * a @ polynomials[1] - polynomials[0])
            polynomials.append(-2 * a @ polynomials[2] - polynomials[1])
            filters = (
                zip(polynomials, layer.linears, strict=False) if order else [(a, layer.linear)]
            )
            columns = slice(k * layer.out_channels, (k + 1) * layer.out_channels)
            filtered = sum(t @ x @ linear.weight[:, columns] for t, linear in filters)
            outputs.append(filtered + layer.bias[columns])
        x = F.elu(torch.cat(outputs, 1))
    expected, rows = torch.stack(outputs).mean(0), torch.tensor([7, 3, 59])
    assert_close_with_gradients(model(graphs), expected, *model.parameters())
    selected_outputs, _ = model.forward_rows(graphs, rows)
    assert_close_with_gradients(selected_outputs, expected[rows], *model.parameters())


@pytest.mark.parametrize("dataset", ["cora", "esol"])
@pytest.mark.parametrize("learn_edges", [False, True])
def test_egcn_operator_equals_gcn_only_with_frozen_edge_weights(dataset, learn_edges):
    model, graphs = fit_on_sample(EGCN, dataset, keep=1, learn_edges=learn_edges)
    gcn_values = get_normalized_adjacency(graphs).values
    are_equal = {torch.allclose(a.values, gcn_values) for a in model.build_operators(graphs)}
    assert are_equal == {not learn_edges}


def test_egcn_without_channels_or_denoising_equals_gcn():
    egcn, _ = fit_on_sample(EGCN, "cora", keep=1, channels=())
    gcn, _ = fit_on_sample(GCN, "cora")
    assert egcn.curve == gcn.curve


def test_egcn_without_channels_equals_gcn_on_denoised_graph():
    egcn, graphs = fit_on_sample(EGCN, "cora", keep=0.8, channels=())
    data = load_sample("cora")
    data.graphs = egcn.denoiser(graphs)
    torch.manual_seed(0)
    assert fit_model(GCN(data.info, epochs=5), data).curve == egcn.curve


def test_egcn_reads_only_selected_channels():
    selected_names = ("ring", "bond-order")
    model, graphs = fit_on_sample(EGCN, "esol", channels=selected_names)
    outputs, original_categories = model(graphs), graphs.categories.clone()
    for k, channel in enumerate(model.info.channels):
        graphs.categories[1:, k] = 0
        has_changed = not torch.equal(model(graphs), outputs)
        graphs.categories.copy_(original_categories)
        assert has_changed == (channel.name in selected_names)


def test_egcn_rejects_unknown_channel():
    with pytest.raises(InputError, match="Did you mean 'ring'"):
        EGCN(load_sample("esol").info, channels=("rings",))


def test_egcn_rejects_denoising_without_node_classes():
    with pytest.raises(InputError, match="class for each node"):
        EGCN(load_sample("esol").info, keep=0.9)


@pytest.mark.parametrize(("edge_lr", "expected"), [(0.05, 0.05), (None, 5e-4)])
def test_edge_lr_sets_first_step_of_edge_weights_alone(edge_lr, expected):
    # Adam's first step has the size of the learning rate.
    data = load_sample("esol")
    model = EGCN(data.info, edge_lr=edge_lr, epochs=1, batch_size=1000)
    before = {name: value.detach().clone() for name, value in model.named_parameters()}
    steps = {
        name: float((value.detach() - before[name]).abs().max())
        for name, value in fit_model(model, data).named_parameters()
    }
    edge_steps = [steps.pop(name) for name in list(steps) if name.startswith("edge_weights")]
    assert edge_steps == pytest.approx([expected] * 2, rel=1e-2)
    assert max(steps.values()) == pytest.approx(5e-4, rel=1e-2)


@pytest.mark.parametrize(("dataset_name", "edge_lr"), [("esol", None), ("motif-star", 0.05)])
def test_edge_lr_override_identifies_run_and_reaches_model(dataset_name, edge_lr):
    default = Run(DATASETS[dataset_name], "random", MODELS["egcn"])
    run = replace(default, overrides={"edge_lr": edge_lr})
    assert run.id != default.id
    info = load_sample("esol").info
    assert EGCN(info, **run.settings.model_dump()).settings.edge_lr == edge_lr
