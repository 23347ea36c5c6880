import torch

from tests.support.samples import get_full_batch, load_sample


def test_target_is_last_feature_of_next_week():
    data = load_sample("chickenpox")
    x, y = get_full_batch(data).x.view(-1, 4, 24), data.y.view(-1, 4)
    assert torch.equal(x[1:, :, -1], y[:-1])


def test_subsets_are_chronological():
    train, val, test = load_sample("chickenpox").subsets.values()
    assert train.max() < val.min()
    assert val.max() < test.min()
