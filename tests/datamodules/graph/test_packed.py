import numpy as np
import pytest

from datamodules.graph.packed import pack_graphs


def test_pack_graphs_rejects_directed_edge():
    with pytest.raises(ValueError, match="each direction"):
        pack_graphs([2], np.array([[0], [1]]), np.eye(2), [0])
