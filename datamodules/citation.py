"""Citation graphs: the directed releases of Cora and Citeseer, and Planetoid's public splits."""

import io
import pickle
import warnings
from typing import Any

import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.graph.packed import Array, PackedGraphs, pack_graphs, to_undirected
from datamodules.task import Channel

SPLIT_FRACTIONS = {"sparse": (0.05, 0.15), "dense": (0.6, 0.2)}
"""The training and validation fractions of each random split."""
PUBLIC_VALIDATION_SIZE = 500
COUNT_BINS = (1, 2, 3, 5, 9, 17)
CHANNELS = (Channel("direction", 3), Channel("count", len(COUNT_BINS) + 1))
PLANETOID_GLOBALS = {
    ("__builtin__", "list"),
    ("collections", "defaultdict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("scipy.sparse.csr", "csr_matrix"),
}
"""The globals that Planetoid's Python 2 pickles refer to, as (module, name)."""


class Citation(GraphDataModule):
    """Topic classification of papers with bag-of-words features.

    For an edge from paper j to paper i, `direction` is 0 if i cites j, 1 if j cites i and 2 if
    both do. `count` is the binned number of citations of j: 0, 1, 2, 3-4, 5-8, 9-16 or more.
    """

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        by_suffix = {name.rpartition(".")[2]: content for name, content in files.items()}
        return _read_linqs(by_suffix) if "cites" in by_suffix else _read_planetoid(by_suffix)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        if self.split == "public":
            return {name: packed.extras[name] for name in splits.SUBSET_NAMES}
        return splits.split_randomly(len(packed.y), self.seed, *SPLIT_FRACTIONS[self.split])


def pack_citations(
    word_counts: Array, y: Array, citations: Array, notes: dict[str, int], subsets: splits.Subsets
) -> PackedGraphs:
    """Pack a citation network as an undirected graph with row-normalized features.

    Args:
        word_counts: [papers, words] the bag of words of each paper.
        y: [papers] class indices.
        citations: [2, citations] the citing and the cited paper.
        notes: see `PackedGraphs.notes`.
        subsets: a fixed split to store in the extras, or an empty dictionary.
    """
    paper_count = len(word_counts)
    citation_keys = np.unique(citations[0] * paper_count + citations[1])
    j, i = edge_index = to_undirected(citations)
    i_cites_j = np.isin(i * paper_count + j, citation_keys)
    j_cites_i = np.isin(j * paper_count + i, citation_keys)
    citation_counts = np.bincount(j[i_cites_j], minlength=paper_count)
    direction = np.where(i_cites_j & j_cites_i, 2, j_cites_i)
    return pack_graphs(
        [paper_count],
        edge_index,
        word_counts / np.maximum(word_counts.sum(1, keepdims=True), 1),
        y,
        node_type=np.arange(paper_count),
        channels=CHANNELS,
        categories=np.stack([direction, np.digitize(citation_counts[j], COUNT_BINS)], 1),
        extras=subsets,
        notes={"self-citations dropped": (citations[0] == citations[1]).sum(), **notes},
    )


def _read_linqs(files: dict[str, bytes]) -> PackedGraphs:
    paper_ids, word_counts, topics = [], [], []
    for line in files["content"].decode().splitlines():
        paper_id, remainder = line.split("\t", 1)
        counts, topic = remainder.rsplit("\t", 1)
        paper_ids.append(paper_id)
        word_counts.append(np.fromstring(counts, np.float32, sep="\t"))
        topics.append(topic)
    index_by_id = {paper_id: index for index, paper_id in enumerate(paper_ids)}
    id_pairs = [line.split() for line in files["cites"].decode().splitlines()]
    citations = [
        (index_by_id[citing], index_by_id[cited])
        for cited, citing in id_pairs
        if citing in index_by_id and cited in index_by_id
    ]
    notes = {"citations of unlisted papers dropped": len(id_pairs) - len(citations)}
    y = np.unique(topics, return_inverse=True)[1]
    return pack_citations(np.stack(word_counts), y, np.array(citations).T, notes, {})


class _PlanetoidUnpickler(pickle.Unpickler):
    """Resolves only `PLANETOID_GLOBALS`, in addition to the files' verified checksums."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in PLANETOID_GLOBALS:
            raise pickle.UnpicklingError(f"A Planetoid file may not refer to {module}.{name}.")
        # NumPy and SciPy have deprecated these module paths.
        with warnings.catch_warnings(action="ignore"):
            return super().find_class(module, name)


def _read_planetoid(files: dict[str, bytes]) -> PackedGraphs:
    test_indices = np.array(files.pop("index").split(), int)
    data = {
        name: _PlanetoidUnpickler(io.BytesIO(content), encoding="latin1").load()
        for name, content in files.items()
    }
    paper_count, train_size = len(data["graph"]), len(data["y"])
    labeled_indices = np.concatenate([np.arange(len(data["ally"])), test_indices])
    word_counts = np.zeros((paper_count, data["tx"].shape[1]), np.float32)
    word_counts[labeled_indices] = np.vstack([data["allx"].toarray(), data["tx"].toarray()])
    y = np.zeros(paper_count, int)
    y[labeled_indices] = np.vstack([data["ally"], data["ty"]]).argmax(1)
    citations = {(i, j) for i, neighbors in data["graph"].items() for j in neighbors}
    subsets = {
        "train": np.arange(train_size),
        "val": np.arange(train_size, train_size + PUBLIC_VALIDATION_SIZE),
        "test": np.sort(test_indices),
    }
    unlabeled_count = paper_count - len(labeled_indices)
    notes = {"papers without words or label, kept but never scored": unlabeled_count}
    return pack_citations(word_counts, y, np.array(sorted(citations)).T, notes, subsets)
