"""A random forest on ECFP4 fingerprints, as in MoleculeNet (Wu et al., 2018)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_matrix
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch, LabeledBatch
from datamodules.task import DataInfo
from models.base import FittedModel
from models.settings import ForestSettings

LEAF = -1


class FittedModule(nn.Module):
    """A module whose buffers get their shapes when it is fitted, or when its state is loaded."""

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)
        self.register_load_state_dict_pre_hook(FittedModule._resize_buffers)

    def _resize_buffers(self, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
        for name, buffer in self.named_buffers():
            buffer.resize_(state_dict[prefix + name].shape)


class TreeEnsemble(FittedModule):
    """A fitted scikit-learn forest on bits as tensors, so that a checkpoint needs no pickle."""

    roots: Tensor
    """[trees] The index of each root node."""
    bit: Tensor
    """[nodes] The fingerprint bit on which each node splits, or `LEAF`."""
    branches: Tensor
    """[nodes, 2] The child of each node for a bit of 0 and of 1."""
    value: Tensor
    """[nodes] The prediction of each node."""

    def __init__(self) -> None:
        super().__init__(
            roots=torch.zeros(1, dtype=torch.int32),
            bit=torch.full((1,), LEAF, dtype=torch.int16),
            branches=torch.zeros(1, 2, dtype=torch.int32),
            value=torch.zeros(1),
        )

    def load_estimator(self, forest: Any) -> None:
        """Copy the trees of `forest`, a fitted regressor or binary classifier."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        branches = [
            np.c_[tree.children_left, tree.children_right] + root
            for tree, root in zip(trees, roots, strict=True)
        ]
        self.roots = self.roots.new_tensor(roots)
        self.bit = self.bit.new_tensor(np.hstack([tree.feature.clip(LEAF) for tree in trees]))
        self.branches = self.branches.new_tensor(np.vstack(branches))
        if isinstance(forest, RandomForestClassifier):
            values = [tree.value[:, 0] @ forest.classes_ for tree in trees]
        else:
            values = [tree.value[:, 0, 0] for tree in trees]
        self.value = self.value.new_tensor(np.hstack(values))

    def select_branches(self, node: Tensor, feature_value: Tensor) -> Tensor:
        """Return 0 for the left child and 1 for the right, for each of `node`."""
        return feature_value

    def forward(self, x: Tensor) -> Tensor:
        """Return the mean leaf value over the trees [molecules], for `x` [molecules, features]."""
        molecule = torch.arange(len(x), device=x.device).repeat(len(self.roots))
        node = self.roots.repeat_interleave(len(x))
        value_sums = self.value.new_zeros(len(x)).double()
        while len(node):
            bit = self.bit.index_select(0, node)
            finished, active = (bit == LEAF).nonzero()[:, 0], (bit != LEAF).nonzero()[:, 0]
            value_sums.index_add_(0, molecule[finished], self.value[node[finished]].double())
            molecule, node, bit = (t.index_select(0, active) for t in (molecule, node, bit))
            feature_value = x.flatten().index_select(0, molecule * x.shape[1] + bit)
            branch = self.select_branches(node, feature_value)
            node = self.branches.flatten().index_select(0, 2 * node + branch)
        return (value_sums / len(self.roots)).to(self.value.dtype)


class Forest(FittedModel):
    """One forest for each task or class, fitted to the molecules that have its label."""

    name = "rf"
    settings: ForestSettings

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        self.forests = nn.ModuleList(TreeEnsemble() for _ in range(info.outputs))

    def fit_batches(self, batches: Iterable[LabeledBatch]) -> None:
        bits, y = zip(
            *((unpack_fingerprints(batch.graphs), batch.y) for batch in batches), strict=True
        )
        x, targets = torch.cat(bits).cpu().numpy(), torch.cat(y)
        if self.info.task == "regression":
            targets = (targets - self.mean) / self.std
        elif self.info.task == "multiclass":
            targets = nn.functional.one_hot(targets, self.info.outputs).float()
        # A regression tree reads every column of x, which is fastest if x is dense.
        convert_layout = np.asfortranarray if self.info.task == "regression" else csc_matrix
        for forest, target in zip(self.forests, targets.t().cpu().numpy(), strict=True):
            if (label_mask := ~np.isnan(target)).any():
                estimator = self.build_estimator(seed=int(torch.randint(1 << 31, ())))
                estimator.fit(convert_layout(x[label_mask], dtype=np.float32), target[label_mask])
                forest.load_estimator(estimator)  # type: ignore[operator]

    def build_estimator(self, seed: int) -> Any:
        """Build the unfitted scikit-learn forest for one output."""
        config = self.settings
        options: dict[str, Any] = dict(min_samples_leaf=config.min_leaf, random_state=seed)
        if config.bits_tried:
            options["max_features"] = config.bits_tried
        if self.info.task == "regression":
            return RandomForestRegressor(config.trees, **options)
        return RandomForestClassifier(config.trees, class_weight="balanced", **options)

    def forward(self, graphs: GraphBatch) -> Tensor:
        bits = unpack_fingerprints(graphs)
        means = torch.stack([forest(bits) for forest in self.forests], 1)
        if self.info.task == "regression":
            return means
        return means.logit(1e-6) if self.info.task == "binary" else means.clamp(min=1e-6).log()


def unpack_fingerprints(graphs: GraphBatch) -> Tensor:
    """Unpack the molecules' fingerprints from bytes to bits [molecules, 1024]."""
    return unpack_bits(graphs.extras["fingerprints"][graphs.ids])


def unpack_bits(packed_bits: Tensor) -> Tensor:
    """Compute `np.unpackbits` along the rows of uint8 `packed_bits` [rows, bytes]."""
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed_bits.device)
    return (packed_bits[:, :, None] >> shifts & 1).flatten(1)
