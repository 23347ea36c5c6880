"""The data module of a user's single graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from datamodules import splits
from datamodules.custom.modules import CustomDataModule
from datamodules.custom.node_scaling import fit_scaling, scale_features
from datamodules.graph.packed import Array, PackedGraphs


class CustomNetwork(CustomDataModule):
    """Its extra `part` is [nodes, splits], with -1 for no subset. Seed s uses split s % splits."""

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        if "part" in packed.extras:
            assignments = packed.extras["part"].reshape(packed.num_nodes, -1)
            assignment = assignments[:, self.seed % assignments.shape[1]]
            groups = np.where(assignment < 0, -1, packed.extras["group"])
            packed = replace(packed, extras=packed.extras | {"part": assignment, "group": groups})
        return super().create_splits(packed)

    def fit_preprocessing(self, packed: PackedGraphs, train_indices: Array) -> PackedGraphs:
        has_attributes = bool(self.dataset.options["encoding"]["nodes"])
        self.scaling = fit_scaling(packed.node_table, train_indices) if has_attributes else {}
        return scale_features(packed, self.scaling)

    def get_encoding(self) -> dict[str, Any]:
        return super().get_encoding() | self.scaling
