import networkx as nx
import numpy as np
import pytest

from bench.measurements.hidden_graphs import compute_spectral_distance

LADDER, CYCLE = map(nx.to_numpy_array, (nx.ladder_graph(4), nx.cycle_graph(8)))


def test_spectral_distance_is_invariant_to_node_order_and_scale():
    order = np.random.default_rng(0).permutation(8)
    distance = compute_spectral_distance(3 * LADDER[order][:, order], LADDER)
    assert distance == pytest.approx(0, abs=1e-9)


def test_spectral_distance_with_different_and_empty_graphs():
    cycle_distance, empty_distance = compute_spectral_distance(np.array([CYCLE, 0 * CYCLE]), LADDER)
    assert cycle_distance > 0.1
    assert empty_distance == pytest.approx(1)
