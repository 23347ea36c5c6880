"""The data modules of users' files, which load the arrays that `prepare_file` has cached."""

from dataclasses import replace
from typing import Any

import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.common.errors import InputError
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.molecules import Molecules
from datamodules.openvaccine import OpenVaccine
from datamodules.split_names import FOLD_COUNT, FOLD_SPLITS
from datamodules.task import DataInfo
from datamodules.tu import TU

MIN_EXAMPLE_COUNT = 10


class CustomDataModule(GraphDataModule):
    """Splits the rows according to two extras.

    Rows with the same `group` go to the same subset, and rows of group -1 are excluded. The
    optional extra `part` is the user's subset assignment; see `splits.split_by_assignment`.
    """

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        raise InputError(
            f"{dataset.label} is no longer in the cache. Repeat the command that first read it."
        )

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        rows = np.flatnonzero(packed.extras["group"] >= 0)
        groups = packed.extras["group"][rows]
        if "part" in packed.extras:
            subsets = _split_by_user_assignment(packed.extras["part"][rows], groups, self.seed)
        elif self.split in FOLD_SPLITS:
            classes = packed.y[rows].ravel() if self.dataset.options["classes"] else None
            subsets = splits.split_group_kfold(groups, FOLD_COUNT, self.seed, classes)
        elif self.split == "scaffold":
            subsets = splits.split_by_group(groups, self.seed)
        elif (group_count := np.count_nonzero(np.bincount(groups))) < MIN_EXAMPLE_COUNT:
            raise InputError(
                f"{self.dataset.label} has {group_count} distinct example(s). Training, validation "
                f"and test need at least {MIN_EXAMPLE_COUNT} in total."
            )
        elif self.dataset.options["classes"]:
            subsets = splits.split_stratified(groups, packed.y[rows].ravel(), self.seed)
        else:
            subsets = splits.split_by_group(groups, self.seed)
        return {name: rows[indices] for name, indices in subsets.items()}

    def get_encoding(self) -> dict[str, Any]:
        target_encoding = {name: self.dataset.options[name] for name in ("targets", "classes")}
        return super().get_encoding() | self.dataset.options["encoding"] | target_encoding


class CustomMolecules(CustomDataModule, Molecules):
    pass


class CustomGraphs(CustomDataModule, TU):
    pass


class CustomRNA(CustomDataModule, OpenVaccine):
    def build_info(self) -> DataInfo:
        return replace(super().build_info(), scored=None)


def _split_by_user_assignment(assignment: Array, groups: Array, seed: int) -> splits.Subsets:
    """If `assignment` has no validation rows, hold out a random tenth of the training groups."""
    if not (assignment == splits.VAL).any():
        is_train = assignment == splits.TRAIN
        val_groups = np.random.RandomState(seed).permutation(np.unique(groups[is_train]))[::10]
        assignment = np.where(is_train & np.isin(groups, val_groups), splits.VAL, assignment)
    return splits.split_by_assignment(assignment)
