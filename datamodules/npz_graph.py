"""Node classification on one graph with fixed splits, from NumPy `.npz` files.

| Layout | Features | Labels | Edges |
|---|---|---|---|
| Dense (Platonov et al. 2023) | `node_features` | `node_labels` | `edges` [edges, 2] |
| CSR (Shchur et al. 2018) | `attr_*` | `labels` | `adj_*` |

The splits are `MASK_NAMES`, each [splits, nodes], or `INDEX_NAMES`, the node indices of one split.
"""

import io
from collections import ChainMap
from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from datamodules import splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.common.errors import InputError
from datamodules.graph.packed import Array, PackedGraphs, pack_graphs, to_undirected
from datamodules.task import Task

MASK_NAMES = ("train_masks", "val_masks", "test_masks")
INDEX_NAMES = ("train", "valid", "test")


class NpzGraph(GraphDataModule):
    """An undirected graph with its features unscaled. Seed s uses split s % splits."""

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        archives = (np.load(io.BytesIO(content), allow_pickle=False) for content in files.values())
        return pack_node_arrays(ChainMap(*archives), dataset.metric.task)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        assignments = packed.extras["part"]
        return splits.split_by_assignment(assignments[:, self.seed % assignments.shape[1]])


def pack_node_arrays(arrays: Mapping[str, Array], task: Task) -> PackedGraphs:
    """Pack `arrays`, in either layout, as an undirected graph. Other keys are never accessed.

    The extra `part` is [nodes, splits]: each node's subset, or -1 if it is in none.
    """
    if "edges" in arrays:
        x, y, edge_index = arrays["node_features"], arrays["node_labels"], arrays["edges"].T
    else:
        x, y = _build_csr_matrix(arrays, "attr").toarray(), arrays["labels"]
        edge_index = np.stack(_build_csr_matrix(arrays, "adj").nonzero())
    node_count = len(x)
    return pack_graphs(
        [node_count],
        to_undirected(edge_index),
        x,
        y if task == "multiclass" else y.reshape(node_count, -1),
        node_type=np.arange(node_count),
        extras={"part": _build_assignments(arrays, node_count)},
        notes={"self-loops dropped": (edge_index[0] == edge_index[1]).sum()},
    )


def _build_csr_matrix(arrays: Mapping[str, Array], prefix: str) -> csr_array:
    data, indices, indptr, shape = (
        arrays[f"{prefix}_{name}"] for name in ("data", "indices", "indptr", "shape")
    )
    matrix = csr_array((data, indices, indptr), tuple(shape))
    # The constructor accepts indices that are out of bounds.
    matrix.check_format()
    return matrix


def _build_assignments(arrays: Mapping[str, Array], node_count: int) -> Array:
    if MASK_NAMES[0] in arrays:
        masks = np.stack([arrays[name] for name in MASK_NAMES]).astype(bool)
    else:
        masks = np.stack([[np.isin(np.arange(node_count), arrays[name])] for name in INDEX_NAMES])
    if overlap_count := (masks.sum(0) > 1).any(0).sum():
        raise InputError(f"{overlap_count} node(s) are in more than one subset of the same split.")
    return np.where(masks.any(0), masks.argmax(0), -1).astype(np.int8).T.copy()
