"""The 2-D layout of an RNA secondary structure.

ViennaRNA has such layouts, but would be a compiled dependency for one figure.
"""

import numpy as np
from numpy.typing import NDArray

from datamodules.dot_bracket import find_base_pairs, find_nested_pairs


def compute_rna_layout(structure: str) -> tuple[NDArray[np.float64], list[tuple[int, int]]]:
    """Lay out each loop, including two stacked pairs, as a regular polygon with unit sides.

    Args:
        structure: Dot-bracket notation. Pseudoknots are edges, but do not affect the positions.

    Returns:
        The positions [bases, 2], with the principal axis vertical, and the edges: base pairs,
        then the backbone.
    """
    partners, base_count = dict(find_nested_pairs(structure)), len(structure)
    # Positions are complex numbers. A virtual pair beyond the two ends closes the exterior loop.
    positions, closing_pairs = {-1: 0j, base_count: 1 + 0j}, [(-1, base_count)]
    while closing_pairs:
        start, end = closing_pairs.pop()
        vertices, base = [], start + 1
        while base < end:
            vertices.append(base)
            if base in partners:
                closing_pairs.append((base, partners[base]))
                vertices.append(base := partners[base])
            base += 1
        position, side = positions[start], positions[start] - positions[end]
        for vertex in vertices:
            side *= np.exp(-2j * np.pi / (len(vertices) + 2))
            positions[vertex] = position = position + side
    points = np.array([[positions[k].real, positions[k].imag] for k in range(base_count)])
    points -= points.mean(0)
    principal_axes = np.linalg.svd(points, full_matrices=False).Vh[::-1]
    backbone = ((k, k + 1) for k in range(base_count - 1))
    return points @ principal_axes.T, [*find_base_pairs(structure), *backbone]
