"""What `strong` adds on RNA: base-pair probabilities, and a convolution along the chain."""

import torch
from torch import Tensor, nn

from datamodules import pair_probabilities
from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges
from datamodules.openvaccine import ALPHABETS, PAIRED
from datamodules.rna_folding import CONDITIONS
from models.ops.dense import affine
from models.ops.layers import create_glorot_parameter
from models.ops.sparse import SparseMatrix

OFFSETS = (-2, -1, 1, 2)
NUM_RELATIONS = len(OFFSETS) + 2
NUM_DERIVED_FEATURES = 3 * len(CONDITIONS) + 4
_UNPAIRED_COLUMN = len(ALPHABETS["sequence"]) + ALPHABETS["structure"].index(".")


class RelationConv(nn.Module):
    """Σ_r A_r X W_r, over the relations r of `get_relations`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        # Separate matrices are square in the hidden layers, as Muon requires.
        fan_sum = NUM_RELATIONS * in_channels + out_channels
        self.weights = nn.ParameterList(
            create_glorot_parameter(in_channels, out_channels, fan_sum=fan_sum)
            for _ in range(NUM_RELATIONS)
        )

    def forward(self, x: Tensor, graphs: GraphBatch) -> Tensor:
        aggregated = get_relations(graphs) @ x.unsqueeze(1)
        return affine(aggregated.view(len(x), -1), torch.cat(list(self.weights)))


@cache_on_instance
def get_relations(graphs: GraphBatch) -> SparseMatrix:
    """Return [nodes * NUM_RELATIONS, nodes], whose row (i, r) is row i of the matrix A_r.

    There is a shift along the chain for each of `OFFSETS`. The last two matrices hold the base
    pairs of the given structure, and the mean base-pair probabilities.
    """
    nodes, pattern = torch.arange(graphs.num_nodes, device=graphs.device), graphs.pattern
    starts, ends = graphs.ptr[graphs.batch], graphs.ptr[graphs.batch + 1]
    entries = []
    for offset in OFFSETS:
        targets = nodes[(starts <= nodes + offset) & (nodes + offset < ends)]
        entries.append((targets, targets + offset))
    is_pair = graphs.categories[graphs.edge_type, 0] == PAIRED
    probabilities = get_pair_probabilities(graphs)
    entries += [
        (pattern.row[is_pair], pattern.col[is_pair]),
        (probabilities.pattern.row, probabilities.pattern.col),
    ]
    row = torch.cat([targets * NUM_RELATIONS + r for r, (targets, _) in enumerate(entries)])
    col = torch.cat([sources for _, sources in entries])
    means = probabilities.values.mean(1)
    values = torch.cat([means.new_ones(len(row) - len(means)), means])
    return _build_matrix(row, col, values[:, None], (len(nodes) * NUM_RELATIONS, len(nodes)))


@cache_on_instance
def get_pair_probabilities(graphs: GraphBatch) -> SparseMatrix:
    """Return the symmetric [nodes, nodes] probabilities, with a channel for each condition.

    If `graphs.extras` lacks them, as in `predict`, the batch's sequences are folded.
    """
    extras, ids = graphs.extras, graphs.ids
    if pair_probabilities.EXTRA_NAME not in extras:
        arrays = (each.cpu().numpy() for each in (graphs.node_table, graphs.node_type, graphs.ptr))
        sequences = pair_probabilities.decode_sequences(*arrays)
        folded = pair_probabilities.compute_pair_probabilities(sequences)
        extras = {name: torch.tensor(array, device=graphs.device) for name, array in folded.items()}
        ids = torch.arange(graphs.num_graphs, device=graphs.device)
    ptr = extras["base_pair_ptr"]
    pair_index, graph_index, _ = concatenate_ranges(ptr[ids], ptr[ids + 1] - ptr[ids])
    i, j = extras["base_pair_index"][pair_index].T + graphs.ptr[graph_index]
    values = extras["base_pair_probability"][pair_index].repeat(2, 1).to(graphs.node_table.dtype)
    return _build_matrix(torch.cat([i, j]), torch.cat([j, i]), values, (graphs.num_nodes,) * 2)


@cache_on_instance
def get_base_features(graphs: GraphBatch) -> Tensor:
    """Return the node features and `NUM_DERIVED_FEATURES` more, as [bases, channels].

    Those are the sum, maximum and entropy of a base's pair probabilities under each condition, and
    log(1 + d) for the distance d to the next change between paired and unpaired on either side,
    in separate columns for paired and unpaired bases.
    """
    x, p = graphs.node_table.index_select(0, graphs.node_type), get_pair_probabilities(graphs)
    sums = p.compute_row_sums()
    row = p.pattern.row[:, None].expand_as(p.values)
    maxima = torch.zeros_like(sums).scatter_reduce_(0, row, p.values, "amax")
    entropies = p.with_values(torch.special.entr(p.values)).compute_row_sums()
    entropies += torch.special.entr((1 - sums).clamp(min=0))

    is_unpaired = x[:, _UNPAIRED_COLUMN]
    segment_keys = 2 * graphs.batch + is_unpaired.long()
    lengths = segment_keys.unique_consecutive(return_counts=True)[1]
    position, segment, _ = concatenate_ranges(torch.zeros_like(lengths), lengths)
    distances = torch.stack([position, lengths[segment] - 1 - position], 1).to(x.dtype).log1p()
    loop_distances = distances * is_unpaired[:, None]
    return torch.cat([x, sums, maxima, entropies, loop_distances, distances - loop_distances], 1)


def _build_matrix(row: Tensor, col: Tensor, values: Tensor, shape: tuple[int, ...]) -> SparseMatrix:
    """Return the matrix with these entries, which may be in any order."""
    row, order = row.sort(stable=True)
    return SparseMatrix(SparsityPattern(row, col[order], (shape[0], shape[1])), values[order])
