"""Weave (Kearnes et al., 2016), with DeepChem's layer sizes."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges
from datamodules.task import DataInfo
from models.base import GraphModel
from models.ops.dense import tanh
from models.ops.layers import BatchNorm, Dropout, Linear
from models.ops.readouts import global_add_pool
from models.ops.sparse import SparseMatrix, create_ones_matrix
from models.settings import WeaveSettings

PAIR_FEATURES = 14
_POSITIVE_BINS = [(0.228, 0.114), (0.468, 0.118), (0.739, 0.134), (1.080, 0.170), (1.645, 0.283)]
BINS = [*((-mean, std) for mean, std in _POSITIVE_BINS[::-1]), (0.0, 0.114), *_POSITIVE_BINS]
"""The mean and standard deviation of each Gaussian bin of the readout's histogram."""


class AtomPairs(NamedTuple):
    """The ordered pairs of atoms within each molecule, grouped by equal (a_i, a_j, p_ij).

    With two Weave modules, a pair's state depends only on those, so each group is computed once.
    """

    a_i: Tensor
    """[groups, atom features]"""
    a_j: Tensor
    """[groups, atom features]"""
    p: Tensor
    """[groups, PAIR_FEATURES]"""
    counts: Tensor
    """[groups] The number of pairs in each group."""
    incidence: SparseMatrix
    """[atoms, groups] with a 1 for each pair (i, j) in row i, so a product with it sums over j."""


class Phi(nn.Module):
    """φ: a linear map of the concatenated inputs, dropout, batch normalization and ReLU."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.linear, self.norm = Linear(in_channels, out_channels), BatchNorm(out_channels)
        self.dropout = Dropout(dropout)

    def forward(self, *inputs: Tensor, counts: Tensor | None = None) -> Tensor:
        x = inputs[0] if len(inputs) == 1 else torch.cat(inputs, 1)
        return F.relu(self.norm(self.dropout(self.linear(x)), counts))


class AtomUpdate(nn.Module):
    """a_i' = φ_A(φ_AA(a_i) ‖ Σ_j φ_PA(p_ij))"""

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int) -> None:
        super().__init__()
        self.aa, self.pa = Phi(in_channels, hidden_channels), Phi(PAIR_FEATURES, hidden_channels)
        self.a = Phi(2 * hidden_channels, out_channels)

    def forward(self, a: Tensor, p: Tensor, pairs: AtomPairs) -> Tensor:
        pair_sums = pairs.incidence @ self.pa(p, counts=pairs.counts).unsqueeze(1)
        return self.a(self.aa(a), pair_sums.squeeze(1))


class PairUpdate(nn.Module):
    """p_ij' = φ_P([φ_AP(a_i ‖ a_j) + φ_AP(a_j ‖ a_i)] ‖ φ_PP(p_ij))"""

    def __init__(self, atom_channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.ap = Phi(2 * atom_channels, hidden_channels)
        self.pp = Phi(PAIR_FEATURES, hidden_channels)
        self.p = Phi(2 * hidden_channels, PAIR_FEATURES)

    def forward(self, pairs: AtomPairs) -> Tensor:
        a_i, a_j, p, counts, _ = pairs
        ap = self.ap(torch.cat([a_i, a_j]), torch.cat([a_j, a_i]), counts=counts.repeat(2))
        ap_ij, ap_ji = ap.chunk(2)
        return self.p(ap_ij + ap_ji, self.pp(p, counts=counts), counts=counts)


class Weave(GraphModel):
    """Two Weave modules, then a soft histogram of each atom feature, summed over the atoms."""

    name = "weave"
    settings: WeaveSettings
    exponents: Tensor
    """[bins, 3] The coefficients of x², x and 1 in each bin's exponent −(x − μ)² / 2σ²."""

    def __init__(self, info: DataInfo, **settings: Any) -> None:
        super().__init__(info, **settings)
        config = self.settings
        self.first_atoms = AtomUpdate(info.features, config.width, info.features)
        self.first_pairs = PairUpdate(info.features, config.width)
        self.second_atoms = AtomUpdate(info.features, config.width, config.width)
        self.gather = Linear(config.width, config.gather_width)
        self.norm = BatchNorm(config.gather_width)
        channel_list = [len(BINS) * config.gather_width, *config.head]
        self.head = nn.Sequential(
            *(Phi(*sizes, config.dropout) for sizes in pairwise(channel_list)),
            Linear(channel_list[-1], info.outputs),
        )
        coefficients = [[-0.5 / std**2, mu / std**2, -0.5 * mu**2 / std**2] for mu, std in BINS]
        self.register_buffer("exponents", torch.tensor(coefficients), persistent=False)

    def forward(self, graphs: GraphBatch) -> Tensor:
        pairs = group_atom_pairs(graphs)
        a = self.first_atoms(graphs.x, pairs.p, pairs)
        a = self.second_atoms(a, self.first_pairs(pairs), pairs)
        x = self.norm(tanh(self.gather(a)))
        powers = torch.stack([x * x, x, torch.ones_like(x)], 1)
        return self.head(global_add_pool((self.exponents @ powers).softmax(1).flatten(1), graphs))


@cache_on_instance
def group_atom_pairs(graphs: GraphBatch) -> AtomPairs:
    node_table, pair_table = graphs.node_table, graphs.extras["pair_table"]
    atom_counts, num_node_types = graphs.ptr.diff(), len(node_table)
    j, i, _ = concatenate_ranges(graphs.ptr[graphs.batch], atom_counts[graphs.batch])
    pair_starts = graphs.extras["pair_ptr"][graphs.ids]
    pair_index, _, _ = concatenate_ranges(pair_starts, atom_counts.square())
    atom_keys = graphs.node_type[i] * num_node_types + graphs.node_type[j]
    keys = atom_keys * len(pair_table) + graphs.extras["pair_type"][pair_index]
    keys, group, counts = keys.unique(return_inverse=True, return_counts=True)
    atom_keys = keys // len(pair_table)
    incidence_pattern = SparsityPattern(i, group, (graphs.num_nodes, len(keys)))
    return AtomPairs(
        a_i=node_table[atom_keys // num_node_types],
        a_j=node_table[atom_keys % num_node_types],
        p=pair_table[keys % len(pair_table)].to(node_table.dtype),
        counts=counts.to(node_table.dtype),
        incidence=create_ones_matrix(incidence_pattern, node_table),
    )
