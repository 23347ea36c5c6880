"""Fixtures with a small file in each custom format, and helpers that write molecule tables."""

import json
import re
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
RINGS = ("", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "c1ccoc1", "C1CCNCC1", "c1ccsc1")
TARGET_VALUES = [f"{index / 7:.2f}" for index in range(60)]


def format_molecule_table(smiles, **columns):
    """Return CSV text with a row for each of `smiles`. The values of each column are cycled."""
    rows = zip(smiles, *map(cycle, columns.values()), strict=False)
    return "\n".join(",".join(map(str, row)) for row in [("smiles", *columns), *rows])


@pytest.fixture
def smiles():
    """Forty distinct molecules, on eight scaffolds."""
    substituents = ("CO", "CCN", "CCCS", "ClCC", "OC(=O)C")
    return [substituent + ring for substituent in substituents for ring in RINGS]


@pytest.fixture
def molecule_file(tmp_path, smiles):
    rows = (f"{k},{text},note {k},{1000 + len(text) / 4}\n" for k, text in enumerate(smiles))
    (path := tmp_path / "solubility.csv").write_text("id,smiles,note,y\n" + "".join(rows))
    return path


@pytest.fixture
def tu_directory(tmp_path):
    """Thirty path graphs of three to six nodes."""
    graph_ids = np.repeat(np.arange(1, 31), 3 + np.arange(30) % 4)
    sources = np.flatnonzero(np.diff(graph_ids) == 0) + 1
    tables = {
        "A": np.c_[sources, sources + 1],
        "graph_indicator": graph_ids,
        "graph_labels": np.tile([-1, 1], 15),
        "node_labels": 5 + np.arange(len(graph_ids)) % 3,
        "node_attributes": np.arange(len(graph_ids)) % 11 * 10,
        "edge_labels": sources % 2,
    }
    (directory := tmp_path / "PATHS").mkdir()
    for name, table in tables.items():
        np.savetxt(directory / f"PATHS_{name}.txt", table, "%d", ", ")
    return directory


@pytest.fixture
def rna_file(tmp_path):
    rng = np.random.default_rng(0)
    records = (
        {
            "id": f"rna{k}",
            "sequence": "".join(rng.choice(list("ACGU"), 12)),
            "structure": "((((....))))",
            "predicted_loop_type": "SSSSHHHHSSSS",
            "decay": rng.random(8).round(3).tolist(),
            "decay_error": [0.1] * 8,
        }
        for k in range(20)
    )
    (path := tmp_path / "rnas.json").write_text(
        "".join(json.dumps(record) + "\n" for record in records)
    )
    return path


@pytest.fixture
def network_files(tmp_path):
    """A cycle graph of forty nodes, the first four without a label."""
    nodes, edges = tmp_path / "nodes.csv", tmp_path / "edges.csv"
    node_rows = (f"n{k},{k},{'AB'[k % 2]},{'xyz'[k % 3] if k > 3 else ''}\n" for k in range(40))
    edge_rows = (f"n{k},n{(k + 1) % 40},{('work', 'kin')[k % 2]},{k / 3}\n" for k in range(40))
    nodes.write_text("id,age,town,label\n" + "".join(node_rows))
    edges.write_text("source,target,kind,weight\n" + "".join(edge_rows))
    return nodes, edges


@pytest.fixture
def read_doc_examples():
    """A function from a language to its code blocks in the documentation of custom models."""
    page = (DOCS / "own-models.md").read_text(encoding="utf-8")
    return lambda language: re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def model_file(tmp_path, read_doc_examples):
    (path := tmp_path / "my_model.py").write_text(read_doc_examples("python")[0])
    return path
