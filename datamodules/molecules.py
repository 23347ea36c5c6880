"""MoleculeNet's Tox21, FreeSolv, Lipophilicity and ESOL."""

import io
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule, get_node_mask
from datamodules.catalog import DatasetSpec
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.graph.source_rows import attach_source_rows, get_source_rows
from datamodules.split_names import DEEPCHEM_SPLITS, FOLD_COUNT, FOLD_SPLITS
from datamodules.task import Channel


class Molecules(GraphDataModule):
    """Molecules with DeepChem's atom and bond features, and five edge channels."""

    model_inputs = (
        *("fingerprints", "pair_type", "pair_ptr", "pair_table"),
        *("atom_properties", "atom_ptr", "atom_stereo"),
    )

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        import pandas as pd

        from datamodules import featurization, structures

        (content,) = files.values()
        table = pd.read_csv(io.BytesIO(content))
        molecule_by_row, drop_counts = {}, Counter[str]()
        for row, smiles in enumerate(table["smiles"].fillna("")):
            molecule = structures.parse_smiles(smiles)
            if isinstance(molecule, str):
                drop_counts[f"molecules {molecule}, dropped"] += 1
            elif molecule.GetNumBonds() == 0:
                drop_counts["molecules without bonds, dropped"] += 1
            else:
                molecule_by_row[row] = molecule
        rows = list(molecule_by_row)
        y = table.loc[rows, list(dataset.options["targets"])].to_numpy(np.float32)
        packed = featurization.pack_molecules(molecule_by_row.values(), y, dict(drop_counts))
        return attach_source_rows(packed, rows, table.loc[rows, "smiles"].str.strip())

    @classmethod
    def prepare_split(cls, packed: PackedGraphs, split: str) -> PackedGraphs:
        if split not in DEEPCHEM_SPLITS:
            return packed
        from datamodules.deepchem_splits import assign_subsets

        assignment = assign_subsets(get_source_rows(packed)[1], split)
        return replace(packed, extras=packed.extras | {"part": assignment})

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        if self.split in DEEPCHEM_SPLITS:
            return splits.split_by_assignment(packed.extras["part"])
        if self.split in FOLD_SPLITS:
            groups = packed.extras["parent" if self.split == "kfold" else "scaffold"]
            return splits.split_group_kfold(groups, FOLD_COUNT, self.seed)
        if self.split == "scaffold":
            return splits.split_by_group(packed.extras["scaffold"], self.seed)
        return splits.split_randomly(len(packed.y), self.seed)

    def fit_preprocessing(self, packed: PackedGraphs, train_indices: Array) -> PackedGraphs:
        """Build the vocabulary of bonded element pairs, in order of decreasing frequency.

        The elements and bond orders of the training subset are recorded for `predict`'s warnings.
        """
        node_mask = get_node_mask(packed, train_indices)
        edge_types = packed.edge_type[node_mask[packed.row]]
        bond_types = edge_types[edge_types > 0]
        pairs, counts = np.unique(packed.categories[bond_types, 0], return_counts=True)
        self.atom_pairs = pairs[np.argsort(-counts, kind="stable")]
        self.elements = np.unique(packed.extras["element_by_type"][packed.node_type[node_mask]])
        self.bond_orders = np.unique(packed.categories[bond_types, 1])
        return encode_atom_pairs(packed, self.atom_pairs)

    def get_encoding(self) -> dict[str, Any]:
        return {
            "format": "molecules",
            "targets": self.dataset.options["targets"],
            "atom_pairs": self.atom_pairs.tolist(),
            "elements": self.elements.tolist(),
            "bond_orders": self.bond_orders.tolist(),
        }


def encode_atom_pairs(packed: PackedGraphs, vocabulary: Array) -> PackedGraphs:
    """Replace each `atom-pair` category with its index in `vocabulary`.

    Out-of-vocabulary pairs get the index `len(vocabulary)`, and self-loops the next one.
    """
    channel, *other_channels = packed.channels
    index_by_pair = np.full(channel.size + 1, len(vocabulary))
    index_by_pair[vocabulary] = np.arange(len(vocabulary))
    index_by_pair[channel.size] = size = len(vocabulary) + 1
    categories = np.column_stack([index_by_pair[packed.categories[:, 0]], packed.categories[:, 1:]])
    channels = (Channel(channel.name, size), *other_channels)
    return replace(packed, categories=categories, channels=channels)
