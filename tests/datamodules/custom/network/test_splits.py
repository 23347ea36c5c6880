"""Mask and split columns of a node table."""

import numpy as np
import pytest

from datamodules.common.errors import InputError
from tests.support.network import get_ids_by_subset

SUBSETS = np.repeat(["train", "val", "test", ""], [30, 10, 15, 5])
EXPECTED_IDS = {"train": set(range(1, 31)), "val": set(range(31, 41)), "test": set(range(41, 56))}


@pytest.mark.parametrize("name_format", ["{}_mask", "{}.mask", "is_{}", "idx_{}", "split_{}", "{}"])
@pytest.mark.parametrize("dtype", [bool, int])
def test_masks_are_splits(load_tables, nodes, edges, name_format, dtype):
    for name in EXPECTED_IDS:
        nodes[name_format.format(name)] = np.equal(SUBSETS, name).astype(dtype)
    data = load_tables(nodes, edges)
    assert (data.info.features, get_ids_by_subset(data)) == (1, EXPECTED_IDS)
    data = load_tables(nodes, edges, split="random")
    assert (data.info.features, len(data.subsets["train"])) == (1, 48)


@pytest.mark.parametrize("column_name", ["role", "split"])
@pytest.mark.parametrize("value", ["unlabeled", "None"])
def test_split_column_with_unassigned_nodes(load_tables, nodes, edges, column_name, value):
    nodes[column_name] = np.where(SUBSETS == "", value, SUBSETS)
    data = load_tables(nodes, edges)
    assert (data.info.features, get_ids_by_subset(data)) == (1, EXPECTED_IDS)


def test_split_column_with_unknown_subset_is_rejected(load_tables, nodes, edges):
    nodes["role"] = np.where(SUBSETS == "", "holdout", SUBSETS)
    with pytest.raises(InputError, match=r"'role' must contain train, val or test.*'holdout'"):
        load_tables(nodes, edges)


def test_attribute_with_value_train_is_feature(load_tables, nodes, edges):
    data = load_tables(nodes.assign(vehicle=["train", "bus", "car"] * 20), edges)
    assert data.info.features == 4


@pytest.mark.parametrize("column_name", ["fold", "Fold.1", "cv_fold", "unlabeled_mask"])
def test_other_split_columns_are_not_features(load_tables, nodes, edges, column_name):
    nodes[column_name] = nodes["id"] % 2
    assert load_tables(nodes, edges).info.features == 1


def test_fold_column_can_be_target(load_tables, nodes, edges):
    data = load_tables(nodes.rename(columns={"label": "fold"}), edges, targets=("fold",))
    assert sorted(data.dataset.options["classes"]) == ["a", "b", "c"]


def test_overlapping_masks_are_rejected(load_tables, nodes, edges):
    nodes = nodes.assign(train_mask=nodes["id"] <= 40, test_mask=nodes["id"] >= 40)
    with pytest.raises(InputError, match="overlap on line 41"):
        load_tables(nodes, edges)


def test_numbered_split_columns_are_used_in_turn(load_tables, nodes, edges):
    nodes = nodes.assign(split_0=SUBSETS[::-1], split_1=SUBSETS)
    for options in ({"seed": 1}, {"seed": 3}, {"split": "split_1"}):
        data = load_tables(nodes, edges, **options)
        assert (data.info.features, get_ids_by_subset(data)) == (1, EXPECTED_IDS)
    assert get_ids_by_subset(load_tables(nodes, edges))["train"] == set(range(31, 61))


def test_further_split_columns_are_not_features(load_tables, nodes, edges):
    nodes = nodes.assign(by_time=SUBSETS[::-1], by_site=SUBSETS)
    with pytest.raises(InputError, match=r"several splits.*--split"):
        load_tables(nodes, edges)
    data = load_tables(nodes.rename(columns={"by_site": "split"}), edges)
    assert (data.info.features, get_ids_by_subset(data)) == (1, EXPECTED_IDS)
