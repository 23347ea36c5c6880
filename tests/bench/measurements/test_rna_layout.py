import numpy as np
import pytest

from bench.measurements.rna_layout import compute_rna_layout
from datamodules.dot_bracket import find_base_pairs

pytestmark = pytest.mark.parametrize(
    "structure", ["....", "((...))", ".((..((...))..((....)).))..(...)"]
)


def test_rna_layout_edges_are_base_pairs_and_backbone(structure):
    _, edges = compute_rna_layout(structure)
    backbone = [(k, k + 1) for k in range(len(structure) - 1)]
    assert edges == [*find_base_pairs(structure), *backbone]


def test_rna_layout_edges_have_unit_length(structure):
    positions, edges = compute_rna_layout(structure)
    lengths = [np.linalg.norm(positions[i] - positions[j]) for i, j in edges]
    assert lengths == pytest.approx([1] * len(edges))
