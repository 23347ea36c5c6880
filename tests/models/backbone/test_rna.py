from dataclasses import replace

import numpy as np
import pytest
import torch

from datamodules import pair_probabilities
from datamodules.base import to_graph_batch
from datamodules.dot_bracket import derive_loop_types, find_base_pairs
from datamodules.graph.batch import LabeledBatch
from datamodules.openvaccine import pack_rnas
from datamodules.rna_folding import fold_sequences
from models import Strong
from models.backbone.rna import RelationConv, get_base_features
from tests.models.helpers import assert_close_with_gradients
from tests.support.samples import load_sample

STRUCTURE_BY_SEQUENCE = {
    "GGGGAAAACCCCA": "((((....)))).",
    "A": ".",
    "AGCGCUUCGGCGC": "..(((....))).",
}
ORDER = [2, 0, 1]
SEQUENCES = [list(STRUCTURE_BY_SEQUENCE)[index] for index in ORDER]


@pytest.fixture(params=["cached", "folded on demand"])
def graphs(request):
    rnas = [
        dict(id="", sequence=sequence, structure=text, predicted_loop_type=derive_loop_types(text))
        for sequence, text in STRUCTURE_BY_SEQUENCE.items()
    ]
    extras = {}
    if request.param == "cached":
        extras = pair_probabilities.load_pair_probabilities(list(STRUCTURE_BY_SEQUENCE))
    batch = to_graph_batch(pack_rnas(rnas, np.zeros((0, 1)), extras, {}), tuple(extras))
    return replace(batch, node_table=batch.node_table.double()).index_select(torch.tensor(ORDER))


def compute_dense_probabilities(sequence):
    """Return [bases, bases, conditions]."""
    arrays, matrix = fold_sequences([sequence]), np.zeros((len(sequence), len(sequence), 3))
    matrix[*arrays["base_pair_index"].T] = arrays["base_pair_probability"]
    return torch.tensor(matrix + matrix.transpose(1, 0, 2))


def test_relation_conv_matches_dense_formula(graphs):
    conv = RelationConv(3, 5).double()
    x, outputs = torch.randn(graphs.num_nodes, 3).double().requires_grad_(), []
    for sequence, rows in zip(SEQUENCES, x.split(list(map(len, SEQUENCES))), strict=True):
        pairs = np.zeros((len(sequence), len(sequence)))
        for i, j in find_base_pairs(STRUCTURE_BY_SEQUENCE[sequence]):
            pairs[i, j] = pairs[j, i] = 1
        matrices = [torch.tensor(np.eye(len(sequence), k=offset)) for offset in (-2, -1, 1, 2)]
        matrices += [torch.tensor(pairs), compute_dense_probabilities(sequence).mean(2)]
        outputs.append(sum(a @ rows @ w for a, w in zip(matrices, conv.weights, strict=True)))
    assert_close_with_gradients(conv(x, graphs), torch.cat(outputs), x, *conv.parameters())


def test_base_features_summarize_dense_probabilities(graphs):
    p = compute_dense_probabilities(SEQUENCES[0])
    with_unpaired = torch.cat([p, 1 - p.sum(1, keepdim=True)], 1)
    entropies = -torch.xlogy(with_unpaired, with_unpaired).sum(1)
    assert p.max() > 0.5
    actual = get_base_features(graphs)[: len(p), 14:23]
    torch.testing.assert_close(actual, torch.cat([p.sum(1), p.amax(1), entropies], 1))


def test_base_features_count_distances_within_one_rna(graphs):
    distances = get_base_features(graphs)[-14:, 23:].expm1().round().T.tolist()
    assert distances == [
        [0, 0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 3, 2, 1, 0, 0, 0, 0, 0, 0, 0],
        [0, 1, 2, 3, 0, 0, 0, 0, 0, 1, 2, 3, 0, 0],
        [3, 2, 1, 0, 0, 0, 0, 0, 3, 2, 1, 0, 0, 0],
    ]


def test_rna_loss_is_weighted_mean_of_each_rna_rmse(graphs):
    info = replace(load_sample("openvaccine").info, mean=(1.0,) * 5, std=(2.0,) * 5)
    y = torch.full((graphs.num_nodes, 5), torch.nan)
    y[:2, 0], y[13, 2] = torch.tensor([3.0, 15.0]), 5.0
    loss = Strong(info).compute_rna_loss(torch.zeros_like(y), LabeledBatch(graphs, y))
    assert float(loss) == pytest.approx((5 + 2 / 6) / (1 + 1 / 6))
