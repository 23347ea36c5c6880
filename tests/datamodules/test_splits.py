import numpy as np
import pytest

from datamodules import splits
from datamodules.common.errors import InputError


@pytest.mark.parametrize(("row_count", "seed"), [(639, 0), (1127, 4), (7804, 101), (4200, 2)])
def test_split_randomly_matches_deepchem(row_count, seed):
    from deepchem.data import NumpyDataset
    from deepchem.splits import RandomSplitter

    expected = RandomSplitter().split(NumpyDataset(np.zeros(row_count)), seed=seed)
    actual = splits.split_randomly(row_count, seed).values()
    assert list(map(list, actual)) == list(map(list, expected))


@pytest.mark.parametrize("seed", range(10))
def test_split_by_group_keeps_groups_disjoint_and_depends_on_seed(seed):
    groups = np.random.RandomState(seed).zipf(1.5, 400)
    subsets = splits.split_by_group(groups, seed)
    assert sum(len(set(groups[indices])) for indices in subsets.values()) == len(set(groups))
    assert list(map(len, subsets.values())) == pytest.approx([320, 40, 40], abs=5)
    assert set(subsets["test"]) != set(splits.split_by_group(groups, seed + 1)["test"])


def test_split_kfold_partitions_rows_with_stratification():
    classes = np.arange(188) < 63
    folds = [splits.split_kfold(188, 10, seed, classes)["test"] for seed in range(10)]
    assert sorted(np.concatenate(folds)) == list(range(188))
    assert {classes[indices].sum() for indices in folds} == {6, 7}


@pytest.mark.parametrize("first_seed", [0, 10, 100, 110])
def test_split_group_kfold_tests_and_validates_each_row_once(first_seed):
    rng = np.random.default_rng(first_seed)
    groups = rng.integers(400, size=600)
    classes = groups % 7 == 0
    folds = [splits.split_group_kfold(groups, 10, first_seed + k, classes) for k in range(10)]
    for name in ("val", "test"):
        assert sorted(np.concatenate([fold[name] for fold in folds])) == list(range(600))
    for fold in folds:
        assert sum(len(set(groups[indices])) for indices in fold.values()) == len(set(groups))
        assert list(map(len, fold.values())) == pytest.approx([480, 60, 60], abs=2)
        assert classes[fold["test"]].sum() == pytest.approx(classes.sum() / 10, abs=1)
    repetition = splits.split_group_kfold(groups, 10, first_seed + 10, classes)
    assert all(set(repetition["test"]) != set(fold["test"]) for fold in folds)


def test_split_group_kfold_always_trains_on_groups_larger_than_a_fold():
    groups = np.r_[[0] * 50, np.arange(1, 51)]
    tested_rows = [splits.split_group_kfold(groups, 10, seed)["test"] for seed in range(10)]
    assert sorted(np.concatenate(tested_rows)) == list(range(50, 100))


def test_split_group_kfold_with_too_few_groups():
    with pytest.raises(InputError, match=r"9 group.* too few for 10 folds"):
        splits.split_group_kfold(np.r_[[0] * 50, np.arange(1, 10)], 10, 0)
