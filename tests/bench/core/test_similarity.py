import numpy as np
import pytest
from rdkit import DataStructs

from bench.core import similarity


def test_nearest_similarity_matches_rdkit(monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK_ROWS", 4)
    bits = np.random.default_rng(0).random((30, 1024)) < np.linspace(0.01, 0.9, 30)[:, None]
    vectors = [DataStructs.CreateFromBitString("".join(map(str, row * 1))) for row in bits]
    expected = [max(DataStructs.BulkTanimotoSimilarity(each, vectors[::3])) for each in vectors]
    packed = np.packbits(bits, axis=1)
    assert similarity.compute_nearest_similarity(packed, packed[::3]) == pytest.approx(expected)
