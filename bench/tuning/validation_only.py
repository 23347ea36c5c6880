"""Data sets without a test subset, so that a tuning trial computes no test score."""

from dataclasses import dataclass
from typing import Any

from datamodules.catalog import DatasetSpec


@dataclass(frozen=True)
class ValidationOnlyDataset(DatasetSpec):
    def load_class(self) -> Any:
        base: Any = super().load_class()

        class ValidationOnlyDataModule(base):
            def create_splits(self, packed: Any) -> Any:
                subsets = super().create_splits(packed)
                return {name: subsets[name] for name in ("train", "val")}

        return ValidationOnlyDataModule


def remove_test_subset(dataset: DatasetSpec) -> ValidationOnlyDataset:
    return ValidationOnlyDataset(**vars(dataset))
