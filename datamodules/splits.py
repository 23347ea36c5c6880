"""Functions that split row indices into training, validation and test subsets."""

import math
from collections import defaultdict

import numpy as np

from datamodules.common.errors import InputError
from datamodules.graph.packed import Array

Subsets = dict[str, Array]
"""Row indices by subset name."""
SUBSET_NAMES = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
"""The indices into `SUBSET_NAMES`, of which an *assignment* has one for each row."""
FOLD_SEED = 1234


def split_by_assignment(assignment: Array) -> Subsets:
    """Split by [rows] `assignment`, whose values are `TRAIN`, `VAL` and `TEST`."""
    return {name: np.flatnonzero(assignment == index) for index, name in enumerate(SUBSET_NAMES)}


def split_in_order(
    indices: Array, train_fraction: float = 0.8, val_fraction: float = 0.1
) -> Subsets:
    """Split `indices` into consecutive slices, rounding the sizes as DeepChem's splitters do."""
    ends = [int(train_fraction * len(indices)), int((train_fraction + val_fraction) * len(indices))]
    return dict(zip(SUBSET_NAMES, np.split(indices, ends), strict=True))


def split_randomly(
    row_count: int, seed: int, train_fraction: float = 0.8, val_fraction: float = 0.1
) -> Subsets:
    """Return the same split as DeepChem's `RandomSplitter` with this `seed`."""
    indices = np.random.RandomState(seed).permutation(row_count)
    return split_in_order(indices, train_fraction, val_fraction)


def split_by_group(
    groups: Array, seed: int, train_fraction: float = 0.8, val_fraction: float = 0.1
) -> Subsets:
    """Split at random, keeping rows with the same value in [rows] `groups` in one subset.

    Each group is assigned to the first subset with enough remaining capacity. Groups larger than
    half of the validation subset are assigned first, and therefore go to training.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.RandomState(seed).permutation(len(sizes))
    is_small = sizes[order] <= val_fraction * len(groups) / 2
    capacities = list(map(len, split_in_order(groups, train_fraction, val_fraction).values()))
    assignment = np.empty(len(sizes), int)
    for group in order[np.argsort(is_small, kind="stable")]:
        candidates = (subset for subset in (TRAIN, VAL, TEST) if capacities[subset] >= sizes[group])
        assignment[group] = subset = next(candidates, int(np.argmax(capacities)))
        capacities[subset] -= sizes[group]
    subsets = split_by_assignment(assignment[groups])
    if not all(map(len, subsets.values())):
        raise InputError(
            f"The {len(groups)} rows form {len(sizes)} group(s), too few to fill three subsets. "
            "Molecules without rings all share one scaffold. Use a random split."
        )
    return subsets


def split_stratified(groups: Array, classes: Array, seed: int) -> Subsets:
    """Split the groups of each class 80/10/10 at random. `groups` and `classes` are [rows].

    A group has the class of its first row. A class with at least three groups is in every subset.
    """
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.RandomState(seed).permutation(len(first_rows))
    assignment = np.full(len(first_rows), TRAIN)
    for label in np.unique(classes):
        class_groups = order[classes[first_rows[order]] == label]
        holdout_size = max(round(len(class_groups) / 10), int(len(class_groups) >= 3))
        assignment[class_groups[:holdout_size]] = VAL
        assignment[class_groups[holdout_size : 2 * holdout_size]] = TEST
    return split_by_assignment(assignment[groups])


def split_kfold(
    row_count: int, fold_count: int, seed: int, classes: Array | None = None
) -> Subsets:
    """Test on fold `seed % fold_count`, and validate on a random tenth of the other rows.

    The folds do not depend on `seed`. With [rows] `classes`, all subsets are stratified.
    """
    order, fold = np.random.RandomState(FOLD_SEED).permutation(row_count), seed % fold_count
    if classes is None:
        test = np.array_split(order, fold_count)[fold]
    else:
        test = _sort_by_class(order, classes)[fold::fold_count]
    remaining = np.random.RandomState(seed).permutation(np.setdiff1d(order, test))
    val = (remaining if classes is None else _sort_by_class(remaining, classes))[::10]
    return {"train": np.setdiff1d(remaining, val), "val": np.sort(val), "test": np.sort(test)}


def split_group_kfold(
    groups: Array, fold_count: int, seed: int, classes: Array | None = None
) -> Subsets:
    """Test on fold `seed % fold_count`, validate on the next fold, and train on the others.

    Each block of `fold_count` seeds has its own partition, so more seeds repeat the
    cross-validation on new folds. See `assign_folds` for `groups` and `classes`.
    """
    repetition, fold = divmod(seed, fold_count)
    folds = assign_folds(groups, fold_count, FOLD_SEED + repetition, classes)
    is_val, is_test = folds == (fold + 1) % fold_count, folds == fold
    return split_by_assignment(np.select([is_val, is_test], [VAL, TEST], TRAIN))


def assign_folds(groups: Array, fold_count: int, seed: int, classes: Array | None = None) -> Array:
    """Return the [rows] fold of each row. Rows with the same value in [rows] `groups` share one.

    From the largest group down, each goes to the fold with the fewest rows of its class, which is
    that of its first row in [rows] `classes`. A group with more rows than a fold gets the fold -1.
    """
    _, first_rows, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.random.RandomState(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    order = order[sizes[order] <= math.ceil(len(groups) / fold_count)]
    if len(order) < fold_count:
        raise InputError(
            f"The {len(groups)} rows form {len(order)} group(s) that fit in a fold, too few for "
            f"{fold_count} folds. Molecules without rings all share one scaffold. Use a random "
            "split."
        )
    labels = np.zeros(len(sizes)) if classes is None else classes[first_rows]
    folds, fold_sizes = np.full(len(sizes), -1), [0] * fold_count
    class_sizes: dict[float, list[int]] = defaultdict(lambda: [0] * fold_count)
    for group, size, label in zip(
        order, sizes[order].tolist(), labels[order].tolist(), strict=True
    ):
        *_, fold = min(zip(class_sizes[label], fold_sizes, range(fold_count), strict=True))
        folds[group] = fold
        class_sizes[label][fold] += size
        fold_sizes[fold] += size
    return folds[groups]


def _sort_by_class(indices: Array, classes: Array) -> Array:
    return indices[np.argsort(classes[indices], kind="stable")]
