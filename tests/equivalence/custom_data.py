"""Generated data files in the four custom formats."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.catalog import DatasetSpec
from datamodules.task import RMSE

SUBSTITUENTS = ("CO", "CCN", "C=CCS", "ClCC", "OC(=O)C", "N#CC", "[O-]C", "C[C@H](F)")
RINGS = ("", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "c1ccoc1", "C1CCNCC1", "c1ccsc1")
MOLECULE_TAGS = ("molecules", "small-molecule-set")


def _declare_dataset(
    name: str, class_name: str, tags: tuple[str, ...], split_name: str = "random", **entry: Any
) -> DatasetSpec:
    """Return a stand-in for the specification that the command derives from a file.

    It determines run ids, settings and units. Its `options` are the file's entry in a TOML study.
    """
    target = f"datamodules.own.modules:{class_name}"
    return DatasetSpec(name, name, target, {split_name: ()}, tags, "graph", RMSE, 1, "", entry)


_MOLECULES: dict[str, Any] = dict(class_name="OwnMolecules", tags=MOLECULE_TAGS, file="table.csv")
_NETWORK: dict[str, Any] = dict(class_name="OwnData", tags=("network",), edges="edges.csv")
CUSTOM_DATASETS = {
    dataset.name: dataset
    for dataset in (
        _declare_dataset("table-active", **_MOLECULES, target="active", split="random"),
        _declare_dataset(
            "table-family", **_MOLECULES, split_name="scaffold", target="family", split="scaffold"
        ),
        _declare_dataset(
            "table-value", **_MOLECULES, split_name="column-fold", target="value", split="fold"
        ),
        _declare_dataset("paths-label", "OwnGraphs", ("graphs", "tu"), file="PATHS"),
        _declare_dataset(
            "paths-attribute", "OwnGraphs", ("graphs", "tu"), file="PATHS", task="regression"
        ),
        _declare_dataset("rnas-decay", "OwnRNA", ("rna",), file="rnas.json"),
        _declare_dataset("nodes-active", **_NETWORK, file="nodes.csv", target="active"),
        _declare_dataset(
            "nodes-family", **_NETWORK, file="nodes.csv", target="family", directed=True
        ),
    )
}


def write_custom_files(directory: Path) -> None:
    """Write the files of `CUSTOM_DATASETS`, identically on every call."""
    rng = np.random.RandomState(0)
    _write_molecules(directory / "table.csv", rng)
    _write_tu_graphs(directory / "PATHS", rng)
    _write_rnas(directory / "rnas.json", rng)
    _write_network(directory / "nodes.csv", directory / "edges.csv", rng)


def _write_molecules(path: Path, rng: np.random.RandomState) -> None:
    """The last rows have no bond, two fragments, and a duplicate of the first molecule."""
    molecules = [head + ring for head in SUBSTITUENTS for ring in RINGS]
    rows = (
        (smiles, int(i % 3 == 0), "xyz"[i % 3], rng.randn(), "train" if i % 5 else "test")
        for i, smiles in enumerate([*molecules, "C", "[Na+].[Cl-]", "OC"])
    )
    _write_csv(path, "smiles,active,family,value,fold", rows)


def _write_tu_graphs(directory: Path, rng: np.random.RandomState) -> None:
    graph_ids = np.repeat(np.arange(1, 41), rng.randint(3, 8, 40))
    sources = np.flatnonzero(np.diff(graph_ids) == 0) + 1
    tables = {
        "A": np.c_[sources, sources + 1],
        "graph_indicator": graph_ids,
        "graph_labels": np.tile([-1, 1], 20),
        "graph_attributes": rng.randint(100, size=40),
        "node_labels": rng.randint(3, size=len(graph_ids)),
        "node_attributes": rng.randint(100, size=(len(graph_ids), 2)),
        "edge_labels": rng.randint(2, size=len(sources)),
    }
    directory.mkdir()
    for name, table in tables.items():
        np.savetxt(directory / f"{directory.name}_{name}.txt", table, "%d", ", ")


def _write_rnas(path: Path, rng: np.random.RandomState) -> None:
    records = (
        {
            "sequence": "".join(rng.choice(list("ACGU"), 12)),
            "structure": "((((....))))",
            "predicted_loop_type": "SSSSHHHHSSSS",
            "decay": rng.rand(8).round(3).tolist(),
        }
        for _ in range(20)
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _write_network(node_path: Path, edge_path: Path, rng: np.random.RandomState) -> None:
    """The first four nodes have no `family`, and the last node has no edge."""
    nodes = (
        (f"n{i}", rng.randn(), int(i % 5 < 2), "xyz"[i % 3] if i > 3 else "") for i in range(120)
    )
    edges = (
        (f"n{i}", f"n{(i + step) % 119}", rng.choice(["a", "b"]), rng.rand())
        for i in range(119)
        for step in (1, 7)
    )
    _write_csv(node_path, "id,value,active,family", nodes)
    _write_csv(edge_path, "source,target,relation,weight", edges)


def _write_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows), ""]))
