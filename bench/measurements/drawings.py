"""SVG drawings of single examples."""

import networkx as nx
import numpy as np

from datamodules.graph.packed import PackedGraphs

WIDTH, HEIGHT, MARGIN = 200, 150, 8
MAX_NODE_COUNT = 200
"""A larger graph is not drawn, since its layout would be slow and illegible."""


def draw_molecule(smiles: str) -> str:
    """Return an empty string if RDKit is not installed or cannot draw `smiles`."""
    try:
        from rdkit import Chem, rdBase
        from rdkit.Chem.Draw import rdMolDraw2D
    except ImportError:
        return ""
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    if molecule is None or molecule.GetNumAtoms() > MAX_NODE_COUNT:
        return ""
    drawer = rdMolDraw2D.MolDraw2DSVG(WIDTH, HEIGHT, noFreetype=True)
    rdMolDraw2D.PrepareAndDrawMolecule(drawer, molecule)
    drawer.FinishDrawing()
    return drawer.GetDrawingText()


def draw_graph(packed: PackedGraphs, index: int) -> str:
    """Draw the nodes and edges of graph `index`, or return an empty string if it is too large."""
    start, end = packed.ptr[index : index + 2]
    if end - start > MAX_NODE_COUNT:
        return ""
    entries = slice(*np.searchsorted(packed.row, [start, end]))
    pairs = zip(packed.row[entries] - start, packed.col[entries] - start, strict=True)
    graph = nx.empty_graph(int(end - start))
    graph.add_edges_from((int(i), int(j)) for i, j in pairs if i < j)
    # Kamada-Kawai needs finite distances. Both layouts lie in [-1, 1].
    is_connected = nx.is_connected(graph)
    layout = nx.kamada_kawai_layout(graph) if is_connected else nx.spring_layout(graph, seed=0)
    points = [
        "{:.1f} {:.1f}".format(*(layout[node] * (HEIGHT / 2 - MARGIN) + [WIDTH / 2, HEIGHT / 2]))
        for node in graph
    ]
    edges = "".join(f"M{points[i]}L{points[j]}" for i, j in graph.edges)
    nodes = "".join(f"M{point}h0" for point in points)
    diameter = min(5, 24 / len(points) ** 0.5)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}">'
        f'<path d="{edges}" stroke="#888" stroke-width="0.7"/>'
        f'<path d="{nodes}" stroke="#0072b2" stroke-width="{diameter:.1f}" '
        'stroke-linecap="round"/></svg>'
    )
