"""Helpers for comparing a model with an independent implementation, or with another model."""

import torch
from torch_geometric.utils import to_dense_adj

from models import MODELS
from tests.support.samples import (
    convert_to_double,
    fit_model,
    get_full_batch,
    get_zero_dropout_settings,
    load_sample,
)


def load_double_sample(dataset):
    return convert_to_double(load_sample(dataset))


def build_double_model(model_class, data, **settings):
    """Build a float64 model without dropout. Noise keeps parameters at 0 or 1 from hiding bugs."""
    torch.manual_seed(0)
    settings = get_zero_dropout_settings(MODELS[model_class.name]) | settings
    model = model_class(data.info, **settings).double()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def fit_on_sample(model_class, dataset, **settings):
    """Return a model trained for five epochs on the sample of `dataset`, and its graphs."""
    data = load_sample(dataset)
    torch.manual_seed(0)
    return fit_model(model_class(data.info, epochs=5, **settings), data), get_full_batch(data)


def assert_close_with_gradients(actual, expected, *inputs, atol=1e-9, rtol=1e-7, grad_atol=None):
    """Compare two tensors, and their gradients with respect to `inputs` in a random direction."""
    torch.testing.assert_close(actual, expected, atol=atol, rtol=rtol)
    grad_output, inputs = torch.randn_like(actual), [x for x in inputs if x.requires_grad]
    gradients = (
        torch.autograd.grad(y, inputs, grad_output, retain_graph=True) for y in (actual, expected)
    )
    torch.testing.assert_close(*gradients, atol=grad_atol or atol, rtol=rtol)


def assert_float32_close_with_gradients(actual, expected, *inputs, tolerance=1e-4):
    assert_close_with_gradients(
        actual, expected, *inputs, atol=tolerance, rtol=tolerance, grad_atol=10 * tolerance
    )


def to_dense_adjacency(graphs, edge_weight=None):
    """Return A in float64. Row i holds the edges whose target is node i."""
    return to_dense_adj(graphs.edge_index.flip(0), None, edge_weight, graphs.num_nodes)[0].double()


def normalize_symmetrically(matrix):
    scale = matrix.sum(1).rsqrt()
    return scale[:, None] * matrix * scale


def get_edge_categories(graphs):
    """Return each edge's category in each edge attribute, as [edges, attributes]."""
    return graphs.categories[graphs.edge_type[graphs.is_edge]]
