"""OpenVaccine: the degradation rate of each base of an RNA (Wayment-Steele et al., 2022)."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from datamodules import pair_probabilities, splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.dot_bracket import convert_to_parentheses, find_base_pairs
from datamodules.graph.loader import GraphLoader
from datamodules.graph.packed import (
    Array,
    PackedGraphs,
    compute_offsets,
    encode_one_hot,
    find_unique_rows,
    pack_graphs,
)
from datamodules.task import Channel, DataInfo

ALPHABETS = {
    "sequence": pair_probabilities.BASES,
    "structure": "().",
    "predicted_loop_type": "BEHIMSX",
}
SCORED_TARGETS = (0, 1, 3)
CHANNELS = (Channel("link", 3), Channel("bases", 16))
FROM_3_PRIME, FROM_5_PRIME, PAIRED = range(3)
"""The categories of the `link` channel."""
KAGGLE_TRAIN_SIZE = 2400


class OpenVaccine(GraphDataModule):
    """Cross-validation on the Kaggle competition's training RNAs, and its private test set.

    The subset `test` has the RNAs of the held-out fold that pass the competition's quality filter.
    The subset `private` has the longer RNAs of the private leaderboard.
    """

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        train_rnas, test_columns, winning_submission = map(json.loads, files.values())
        private_ids = set(winning_submission["id"].values())
        test_rnas = [
            {name: column[row] for name, column in test_columns.items()}
            for row in test_columns["id"]
        ]
        is_private = [False] * len(train_rnas) + [rna["id"] in private_ids for rna in test_rnas]
        rnas = train_rnas + [rna | {"id": f"id_{rna['id']}"} for rna in test_rnas]
        targets = dataset.options["targets"]
        y = [build_target_matrix(rna, targets) for rna in rnas]
        is_scored = np.isin(np.arange(len(targets)), SCORED_TARGETS)
        for index in range(len(train_rnas), len(rnas)):
            # The test file has zeros for values that were not measured.
            y[index][:, ~(is_scored & is_private[index])] = np.nan
        passes_filter = np.array([rna["SN_filter"] == 1 for rna in train_rnas])
        dropped_count, filtered_count = KAGGLE_TRAIN_SIZE - len(train_rnas), (~passes_filter).sum()
        notes = {
            "training RNAs with signal-to-noise of 1 or less, dropped": dropped_count,
            "training RNAs that fail SN_filter, trained on but never tested": filtered_count,
            "test RNAs outside the private set, never scored": len(test_rnas) - len(private_ids),
        }
        extras = {"clean": passes_filter, "private": np.flatnonzero(is_private)}
        return pack_rnas(rnas, np.vstack(y), extras, notes)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        passes_filter = packed.extras["clean"]
        subsets = splits.split_kfold(len(passes_filter), self.dataset.repeats, self.seed)
        test_indices = subsets["test"][passes_filter[subsets["test"]]]
        return subsets | {"test": test_indices, "private": packed.extras["private"]}

    def build_info(self) -> DataInfo:
        alphabet_sizes = tuple(map(len, ALPHABETS.values()))
        return replace(super().build_info(), scored=SCORED_TARGETS, alphabets=alphabet_sizes)

    def get_encoding(self) -> dict[str, Any]:
        return {"format": "rna", "targets": self.dataset.options["targets"]}

    def build_loader(self, subset: str, shuffle: bool = False) -> GraphLoader:
        if self.trainer is not None:
            self.load_extras(getattr(self.trainer.lightning_module, "required_extras", ()))
        return super().build_loader(subset, shuffle)

    def load_extras(self, names: Collection[str]) -> None:
        """Add the base-pair probabilities to `graphs.extras`, if they are among `names`."""
        graphs, packed, name = self.graphs, self.packed, pair_probabilities.EXTRA_NAME
        if name not in names or name in graphs.extras:
            return
        arrays = pair_probabilities.load_pair_probabilities(
            pair_probabilities.decode_sequences(packed.node_table, packed.node_type, packed.ptr)
        )
        extras = {key: torch.tensor(array, device=graphs.device) for key, array in arrays.items()}
        self.graphs = replace(graphs, extras=graphs.extras | extras)


def cache_pair_probabilities(dataset: DatasetSpec, split: str, data_dir: Path | None) -> None:
    """Fold the RNAs of `dataset`, unless their base-pair probabilities are already cached."""
    data = cast(OpenVaccine, dataset.load_class()(dataset, split, data_dir=data_dir))
    data.load_extras([pair_probabilities.EXTRA_NAME])


def build_target_matrix(rna: dict[str, Any], targets: Sequence[str]) -> Array:
    """Return the [bases, targets] values of `rna`, padded with NaN after the measured bases."""
    y = np.full((len(rna["sequence"]), len(targets)), np.nan, np.float32)
    for column, target in enumerate(targets):
        y[: len(rna[target]), column] = np.array(rna[target], float)
    return y


def pack_rnas(
    rnas: Sequence[dict[str, Any]], y: Array, extras: dict[str, Array], notes: dict[str, int]
) -> PackedGraphs:
    """Pack RNAs as graphs with backbone edges and base-pair edges.

    Each of `rnas` has an `id`, and a string for each key of `ALPHABETS`. The node features are the
    one-hot encodings of those strings. A pair of adjacent bases has only its backbone edge.
    The `structure` may have pseudoknots, whose brackets are encoded like parentheses.
    """
    lengths = [len(rna["sequence"]) for rna in rnas]
    ptr = compute_offsets(lengths)
    strings = {field: "".join(rna[field] for rna in rnas) for field in ALPHABETS}
    pairs = np.array(find_base_pairs(strings["structure"]), np.int64).reshape(-1, 2).T
    strings["structure"] = convert_to_parentheses(strings["structure"])
    symbols = np.array(
        [list(map(alphabet.index, strings[field])) for field, alphabet in ALPHABETS.items()],
        np.int8,
    ).T
    upstream = np.setdiff1d(np.arange(ptr[-1]), ptr[1:] - 1)
    backbone = np.stack([upstream, upstream + 1])
    pairs = pairs[:, pairs[1] > pairs[0] + 1]
    edge_index = np.hstack([backbone[::-1], backbone, pairs, pairs[::-1]])
    link = np.repeat(
        [FROM_3_PRIME, FROM_5_PRIME, PAIRED], [len(upstream), len(upstream), 2 * pairs.shape[1]]
    )
    source_base, target_base = symbols[edge_index, 0]
    first_nodes, node_type = find_unique_rows(symbols)
    return pack_graphs(
        lengths,
        edge_index,
        encode_one_hot(symbols[first_nodes], [len(alphabet) for alphabet in ALPHABETS.values()]),
        y,
        node_type=node_type,
        channels=CHANNELS,
        categories=np.stack([link, 4 * target_base + source_base], 1).astype(np.int8),
        extras=extras | {"id": np.array([rna["id"] for rna in rnas])},
        notes=notes,
    )
