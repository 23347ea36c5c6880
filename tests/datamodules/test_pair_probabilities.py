import sys

import pytest
import torch

from datamodules import pair_probabilities
from datamodules.common.errors import MissingDataError
from models import GCN, Strong
from tests.support.samples import fit_model, load_sample

SEQUENCES = ("GGGGAAAACCCC", "ACGU")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))


def test_cached_probabilities_load_without_vienna_rna(monkeypatch):
    expected = pair_probabilities.load_pair_probabilities(SEQUENCES)
    monkeypatch.setitem(sys.modules, "RNA", None)
    torch.testing.assert_close(pair_probabilities.load_pair_probabilities(SEQUENCES), expected)


def test_damaged_cache_file_is_rebuilt():
    expected = pair_probabilities.load_pair_probabilities(SEQUENCES)
    pair_probabilities.get_cache_path(SEQUENCES).write_bytes(b"PK")
    torch.testing.assert_close(pair_probabilities.load_pair_probabilities(SEQUENCES), expected)


def test_only_strong_needs_vienna_rna(monkeypatch):
    monkeypatch.setitem(sys.modules, "RNA", None)
    data = load_sample("openvaccine")
    fit_model(GCN(data.info, epochs=1), data)
    assert not data.graphs.extras
    with pytest.raises(MissingDataError, match="pip install ViennaRNA"):
        fit_model(Strong(data.info, epochs=1), data)


def test_load_extras_leaves_packed_arrays_unchanged():
    data = load_sample("openvaccine")
    names = list(data.packed.extras)
    data.load_extras([pair_probabilities.EXTRA_NAME])
    assert len(data.graphs.extras["base_pair_ptr"]) == data.graphs.num_graphs + 1
    assert list(data.packed.extras) == names
