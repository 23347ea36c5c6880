"""Simulated comparisons of two learners that are equally good by symmetry.

The target is the sum of two blocks of features plus noise, and each learner reads one block. A
learner maps [..., rows, features] training features, their targets and test features to
predictions.
"""

import numpy as np

from datamodules import splits

ROW_COUNT = 200
# As in FreeSolv, two scaffolds have most rows, and test subsets come from the other 27 %.
SCAFFOLDS = np.r_[[0] * 100, [1] * 46, np.arange(2, 56)]
# As in Lipophilicity, many scaffolds of a few rows each.
SMALL_SCAFFOLDS = np.repeat(np.arange(80), [1, 1, 3, 5] * 20)


def fit_least_squares(x, y, x_test, rng):
    """A stable learner."""
    transposed = x.swapaxes(-1, -2)
    return (x_test @ np.linalg.solve(transposed @ x, transposed @ y[..., None]))[..., 0]


def fit_nearest_neighbor(x, y, x_test, rng):
    """An unstable learner: a prediction depends on one training row."""
    scores = x_test @ x.swapaxes(-1, -2) - (x**2).sum(-1)[..., None, :] / 2
    return np.take_along_axis(np.broadcast_to(y, x.shape[:-1]), scores.argmax(-1), -1)


def fit_random_projection(x, y, x_test, rng):
    """An unstable learner: as in a network, its initialization affects all its predictions."""
    projection = 1 + rng.normal(size=(*x.shape[:-2], x.shape[-1], 1)).astype(x.dtype) / 2
    return fit_least_squares(x @ projection, y, x_test @ projection, rng)


LEARNERS = {
    "least squares": fit_least_squares,
    "nearest neighbor": fit_nearest_neighbor,
    "random projection": fit_random_projection,
}
SPLITTERS = {
    "one graph": lambda seed: splits.split_randomly(ROW_COUNT, seed, 0.05, 0.15),
    "fixed split": lambda seed: splits.split_in_order(np.arange(ROW_COUNT), 0.6, 0.2),
    "random": lambda seed: splits.split_randomly(ROW_COUNT, seed),
    "scaffold": lambda seed: splits.split_by_group(SCAFFOLDS, seed),
    "kfold": lambda seed: splits.split_group_kfold(np.arange(ROW_COUNT), 10, seed),
    "scaffold-kfold": lambda seed: splits.split_group_kfold(SCAFFOLDS, 10, seed),
    "small scaffolds": lambda seed: splits.split_group_kfold(SMALL_SCAFFOLDS, 10, seed),
    "10 folds": lambda seed: splits.split_kfold(ROW_COUNT, 10, seed),
    "5 folds": lambda seed: splits.split_kfold(ROW_COUNT, 5, seed),
}
"""Functions from a seed to subsets."""
GROUPS = {"scaffold": SCAFFOLDS, "scaffold-kfold": SCAFFOLDS, "small scaffolds": SMALL_SCAFFOLDS}


def simulate_squared_errors(learner, subsets_by_seed, simulation_count, is_data_fixed, groups=None):
    """Return, for each seed, the two learners' squared errors as [2, simulations, test rows].

    Every simulation samples a new data set, in which rows of one of `groups` have similar features
    and a shared offset. With `is_data_fixed` there is one data set, and the two learners read the
    same features and differ only in their bootstrap sample of the training rows.
    """
    rng = np.random.default_rng(0)
    shape = (2, 1 if is_data_fixed else simulation_count, ROW_COUNT, 2)
    x, noise = rng.normal(size=shape), rng.normal(size=shape[1:3])
    if groups is not None:
        x = (x + rng.normal(size=shape)[:, :, groups]) / np.sqrt(2)
        noise = (noise + rng.normal(size=shape[1:3])[:, groups]) / np.sqrt(2)
    x, y = x.astype(np.float32), (x.sum((0, 3)) + noise).astype(np.float32)
    errors = []
    for subsets in subsets_by_seed:
        train, test = subsets["train"], subsets["test"]
        if is_data_fixed:
            rows = rng.choice(train, (2, simulation_count, len(train)))
            predictions = learner(x[0, 0, rows], y[0, rows], x[0, 0, test], rng)
        else:
            predictions = learner(x[:, :, train], y[:, train], x[:, :, test], rng)
        errors.append((predictions - y[:, test]) ** 2)
    return errors
