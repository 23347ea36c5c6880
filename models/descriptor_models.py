"""Regressors on molecular descriptors, as tensors, so that a checkpoint needs no pickle.

They fit real targets by least squares. On labels of 0 and 1 they therefore estimate probabilities.
"""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor, nn

from datamodules.descriptors import DESCRIPTOR_NAMES
from models.forest import FittedModule, TreeEnsemble, unpack_bits

MAX_Z_SCORE = 5.0
MAX_TREE_ROWS = 20_000
MAX_KERNEL_ROWS = 5_000
"""The kernel matrix takes quadratic memory, and its factorization takes cubic time."""
TREE_RESOLUTION = 500
"""A node with less than 1 / `TREE_RESOLUTION` of the rows is a leaf, which bounds a tree's size."""
RBF_GAMMA = 0.5
TANIMOTO_WEIGHT = 0.1
RIDGE_PENALTY = 0.02
KERNEL_BLOCK_ROWS = 500


class Standardizer(FittedModule):
    """z = clip((x − mean) / std, ±`MAX_Z_SCORE`). A missing value has z = 0."""

    mean: Tensor
    inverse_std: Tensor
    """0 for a descriptor that is constant in training."""

    def __init__(self) -> None:
        count = len(DESCRIPTOR_NAMES)
        super().__init__(mean=torch.zeros(count), inverse_std=torch.ones(count))

    def fit(self, x: Tensor) -> None:
        mean = x.nanmean(0, dtype=torch.float64).nan_to_num().float()
        std = (x - mean).square_().nanmean(0, dtype=torch.float64).sqrt().float()
        self.mean, self.inverse_std = mean, torch.where(std > 1e-6, 1 / std, 0)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.inverse_std).nan_to_num().clamp(-MAX_Z_SCORE, MAX_Z_SCORE)


class ExtraTrees(TreeEnsemble):
    """Extremely randomized trees (Geurts et al., 2006). `bit` holds the index of a descriptor."""

    threshold: Tensor
    """[nodes] The largest value that selects the left child."""

    def __init__(self) -> None:
        super().__init__()
        self.bit = self.bit.int()  # DDP cannot broadcast int16.
        self.register_buffer("threshold", torch.zeros(1))

    def fit(self, z: Tensor, y: Tensor, **options: Any) -> None:
        """Fit to `z` [rows, descriptors] and `y` [rows], with `ExtraTreesRegressor`'s `options`."""
        min_split_rows = max(2, len(y) // TREE_RESOLUTION)
        estimator = ExtraTreesRegressor(min_samples_split=min_split_rows, **options)
        self.load_estimator(estimator.fit(np.asfortranarray(z.numpy()), y.numpy()))

    def load_estimator(self, forest: Any) -> None:
        super().load_estimator(forest)
        thresholds = [estimator.tree_.threshold for estimator in forest.estimators_]
        self.threshold = self.threshold.new_tensor(np.hstack(thresholds))

    def select_branches(self, node: Tensor, feature_value: Tensor) -> Tensor:
        return feature_value > self.threshold.index_select(0, node)


class KernelRidge(FittedModule):
    """f(x) = k(x, X) (k(X, X) + λ I)⁻¹ (y − ȳ) + ȳ, for each output on the rows with its label.

    k(x, x') = exp(−γ mean((z − z')²)) + w Tanimoto(fingerprint, fingerprint'). It is computed in
    float64, because the coefficients are large and cancel.
    """

    z: Tensor
    """[rows, descriptors]"""
    fingerprints: Tensor
    """[rows, 128] bytes."""
    coefficients: Tensor
    """[rows, outputs] It is 0 for a row without the output's label."""
    intercept: Tensor
    """[outputs]"""

    def __init__(self, output_count: int) -> None:
        super().__init__(
            z=torch.zeros(1, len(DESCRIPTOR_NAMES)),
            fingerprints=torch.zeros(1, 128, dtype=torch.uint8),
            coefficients=torch.zeros(1, output_count),
            intercept=torch.zeros(output_count),
        )

    def fit(self, z: Tensor, fingerprints: Tensor, y: Tensor) -> None:
        """Fit to `y` [rows, outputs], which has NaN for a missing label."""
        self.z, self.fingerprints, self.intercept = z, fingerprints, y.nanmean(0).nan_to_num()
        self.coefficients = torch.zeros_like(y)
        kernel = self.compute_kernel(z, fingerprints)
        kernel.diagonal().add_(RIDGE_PENALTY)
        # Outputs that have labels in the same rows share a factorization.
        masks, mask_by_output = (~y.isnan()).unique(dim=1, return_inverse=True)
        for index, mask in enumerate(masks.t()):
            rows, outputs = mask.nonzero(), (mask_by_output == index).nonzero()[:, 0]
            factor = torch.linalg.cholesky(kernel[rows, rows.t()])
            centered = (y - self.intercept)[rows, outputs].double()
            self.coefficients[rows, outputs] = torch.cholesky_solve(centered, factor).to(y.dtype)

    def compute_kernel(self, z: Tensor, fingerprints: Tensor) -> Tensor:
        """Return k of the arguments' rows and the training rows, as [rows, training rows]."""
        train_z, train_bits = self.z.double(), unpack_bits(self.fingerprints).float()
        kernel = train_z.new_empty(len(z), len(train_z))
        for start in range(0, len(z), KERNEL_BLOCK_ROWS):
            block = slice(start, start + KERNEL_BLOCK_ROWS)
            bits = unpack_bits(fingerprints[block]).float()
            common = (bits @ train_bits.t()).double()
            tanimoto = common / (bits.sum(1)[:, None] + train_bits.sum(1) - common).clamp(min=1)
            distances = torch.cdist(z[block].double(), train_z).square() / z.shape[1]
            kernel[block] = torch.exp(-RBF_GAMMA * distances) + TANIMOTO_WEIGHT * tanimoto
        return kernel

    def forward(self, z: Tensor, fingerprints: Tensor) -> Tensor:
        outputs = self.compute_kernel(z, fingerprints) @ self.coefficients.double()
        return outputs.to(z.dtype) + self.intercept


class DescriptorModels(nn.Module):
    """Extra trees and kernel ridge regression on standardized descriptors."""

    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.standardizer = Standardizer()
        self.forests: Any = nn.ModuleList(ExtraTrees() for _ in range(output_count))
        self.kernel_ridge = KernelRidge(output_count)

    def fit(self, x: Tensor, fingerprints: Tensor, y: Tensor, seed: int, **options: Any) -> None:
        """Fit on the CPU. A model whose row limit is exceeded gets a random sample of the rows.

        Args:
            x: [rows, descriptors]
            fingerprints: [rows, 128] bytes.
            y: [rows, outputs], with NaN for a missing label.
            options: further arguments of `ExtraTreesRegressor`.
        """
        order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
        self.standardizer.fit(x)
        for index, (forest, target) in enumerate(zip(self.forests, y.t(), strict=True)):
            if len(rows := order[~target[order].isnan()][:MAX_TREE_ROWS]):
                z = self.standardizer(x[rows])
                forest.fit(z, target[rows], random_state=seed + index, **options)
        rows = order[:MAX_KERNEL_ROWS]
        self.kernel_ridge.fit(self.standardizer(x[rows]), fingerprints[rows], y[rows])

    def forward(self, x: Tensor, fingerprints: Tensor) -> tuple[Tensor, Tensor]:
        """Return the estimates of the trees and of kernel ridge, each as [rows, outputs]."""
        z = self.standardizer(x)
        by_trees = torch.stack([forest(z) for forest in self.forests], 1)
        return by_trees, self.kernel_ridge(z, fingerprints)
