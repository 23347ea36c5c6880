"""The row of each example in its raw file, for exporting splits to other tools."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from datamodules.graph.packed import Array, PackedGraphs


def attach_source_rows(packed: PackedGraphs, rows: ArrayLike, names: Iterable[str]) -> PackedGraphs:
    """Add each example's row index in the file, and its SMILES or id, to the extras."""
    encoded_names = np.frombuffer("\0".join(names).encode(errors="replace"), np.uint8)
    source_extras = {"source_row": np.asarray(rows), "source_names": encoded_names}
    return replace(packed, extras=packed.extras | source_extras)


def get_source_rows(packed: PackedGraphs, is_single_graph: bool = False) -> tuple[Array, list[str]]:
    """Return the examples' row indices and names. The list of names is empty if they have no names.

    The examples are the nodes if `is_single_graph`, and otherwise the graphs.
    """
    extras = packed.extras
    example_count = packed.num_nodes if is_single_graph else packed.num_graphs
    rows = extras.get("source_row", np.arange(example_count))
    if "source_names" not in extras:
        return rows, list(map(str, extras.get("id", ())))
    joined_names = extras["source_names"].tobytes().decode()
    return rows, joined_names.split("\0") if joined_names else []
