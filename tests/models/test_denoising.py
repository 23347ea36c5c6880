import math

import pytest

from models import EGCN
from tests.models.helpers import fit_on_sample


def get_edge_set(graphs):
    return set(map(tuple, graphs.edge_index.T.tolist()))


@pytest.mark.parametrize("deletion", ["similarity", "random"])
def test_denoiser_that_deletes_no_edge_leaves_training_unchanged(deletion):
    with_denoiser, _ = fit_on_sample(EGCN, "cora", keep=0.999, deletion=deletion)
    without_denoiser, _ = fit_on_sample(EGCN, "cora", keep=1)
    assert with_denoiser.curve == without_denoiser.curve


@pytest.mark.parametrize("deletion", ["similarity", "random"])
def test_denoiser_deletes_both_directions_of_edges(deletion):
    model, graphs = fit_on_sample(EGCN, "cora", keep=0.9, deletion=deletion)
    edges, kept_edges = get_edge_set(graphs), get_edge_set(model.denoiser(graphs))
    assert kept_edges < edges
    assert kept_edges == {edge[::-1] for edge in kept_edges}
    assert len(edges - kept_edges) == 2 * math.floor(len(edges) / 20)


def test_denoiser_deletes_least_similar_edges():
    model, graphs = fit_on_sample(EGCN, "cora", keep=0.9)
    kept_edges = get_edge_set(model.denoiser(graphs))
    deleted_edges = get_edge_set(graphs) - kept_edges
    b = model.denoiser.mlp(graphs).softmax(1)
    assert max(b[i] @ b[j] for i, j in deleted_edges) <= min(b[i] @ b[j] for i, j in kept_edges)
