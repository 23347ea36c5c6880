"""The subgraph on which the outputs of selected nodes depend.

A loss on 5 % of Cora's nodes reads only a quarter of the hidden states, so the rest are skipped.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.graph.batch import GraphBatch
from datamodules.graph.sparsity import SparsityPattern, cache_on_instance, concatenate_ranges
from models.ops.sparse import SparseMatrix


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of A + I that one layer needs, as a bipartite graph."""

    pattern: SparsityPattern
    """[target nodes, source nodes]. The target nodes are also the first source nodes."""
    entry_index: Tensor
    """The index in the full A + I of each entry of `pattern`."""

    def restrict_matrix(self, matrix: SparseMatrix) -> SparseMatrix:
        """Select this block of `matrix`, whose pattern is the full A + I."""
        select_block = _select_block if matrix.values.requires_grad else _select_block_cached
        return select_block(matrix, self)


def _select_block(matrix: SparseMatrix, block: Block) -> SparseMatrix:
    return SparseMatrix(block.pattern, matrix.values.index_select(0, block.entry_index))


_select_block_cached = cache_on_instance(_select_block)


@cache_on_instance
def get_receptive_field(
    graphs: GraphBatch, nodes: Tensor, num_hops: int
) -> tuple[GraphBatch, list[Block]]:
    """Return the nodes within `num_hops` of `nodes`, and one block for each layer, in order.

    The nodes are returned as a graph without edges, which starts with `nodes`.
    """
    pattern, blocks = graphs.pattern, []
    for _ in range(num_hops):
        row_ptr = pattern.get_row_ptr()
        entry_index, row, _ = concatenate_ranges(row_ptr[nodes], row_ptr.diff()[nodes])
        col, num_targets = pattern.col[entry_index], len(nodes)
        nodes = torch.cat([nodes, col[~torch.isin(col, nodes)].unique()])
        local_index = torch.empty_like(graphs.node_type)
        local_index[nodes] = torch.arange(len(nodes), device=nodes.device)
        block_pattern = SparsityPattern(row, local_index[col], (num_targets, len(nodes)))
        blocks.append(Block(block_pattern, entry_index))
    return graphs.select_nodes_without_edges(nodes), blocks[::-1]
