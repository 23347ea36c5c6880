"""Random data files in the four formats that `compare` reads."""

import csv
import json
import random
from itertools import product

SCAFFOLDS = ("CC", "CC(C)", "C=C", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "CC(=O)", "C1CCOC1")
SUBSTITUENTS = ("C", "O", "N", "Cl", "CC#N")
NEW_SMILES = ("CCCCCC", "Oc1ccc(Br)cc1", "CC(=O)OCC", "c1ccc2ccccc2c1", "C", "invalid")
RNA_STRUCTURES = (
    ("((((....))))", "SSSSHHHHSSSS"),
    (".(((....))).", "ESSSHHHHSSSE"),
    ("..((...))...", "EESSHHHSSEEE"),
)


def write_data_files(directory):
    """Write a training input and a prediction input of each format to `directory`."""
    generator = random.Random(0)
    write_molecules(directory / "molecules.csv", generator)
    write_csv(directory / "new-molecules.csv", ["smiles"], [[smiles] for smiles in NEW_SMILES])
    for prefix, example_count in (("", 30), ("new-", 4)):
        write_tu_graphs(directory / f"{prefix}graphs", example_count, generator)
        write_rnas(directory / f"{prefix}rnas.json", example_count, generator)
    for prefix, node_count in (("", 40), ("new-", 8)):
        write_nodes(directory / f"{prefix}nodes.csv", node_count, generator)
        write_edges(directory / f"{prefix}edges.csv", node_count, generator)


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_molecules(path, generator):
    """Write a regression target, a binary target and a split column that is not a default."""
    rows = []
    for index, (scaffold, substituent) in enumerate(product(SCAFFOLDS, SUBSTITUENTS)):
        smiles = scaffold + substituent
        y = round(0.3 * len(smiles) + generator.gauss(0, 0.3), 3)
        subset = {0: "test", 1: "val"}.get(index % 7, "train")
        rows.append([smiles, y, "active" if index % 2 else "inactive", subset])
    write_csv(path, ["smiles", "y", "activity", "assignment"], rows)


def write_tu_graphs(directory, graph_count, generator):
    """Write cycles of three classes, with node labels, node attributes and edge labels."""
    names = ("A", "edge_labels", "graph_indicator", "graph_labels", "node_labels")
    tables = {name: [] for name in (*names, "node_attributes")}
    for graph_index in range(graph_count):
        label, first_node = graph_index % 3, len(tables["graph_indicator"]) + 1
        node_count = 4 + label + generator.randrange(2)
        tables["graph_labels"].append(label)
        for node_index in range(node_count):
            source, target = first_node + node_index, first_node + (node_index + 1) % node_count
            tables["A"] += [f"{source}, {target}", f"{target}, {source}"]
            tables["edge_labels"] += [generator.randrange(2)] * 2
            tables["graph_indicator"].append(graph_index + 1)
            tables["node_labels"].append(generator.randrange(3))
            tables["node_attributes"].append(round(generator.gauss(label, 2), 3))
    directory.mkdir()
    for name, lines in tables.items():
        (directory / f"CYCLES_{name}.txt").write_text("".join(f"{line}\n" for line in lines))


def write_rnas(path, rna_count, generator):
    """Write RNAs of equal length, with two targets for their first ten bases."""
    lines = []
    for index in range(rna_count):
        structure, loop_types = generator.choice(RNA_STRUCTURES)
        rna = {
            "id": f"rna-{index}",
            "sequence": "".join(generator.choices("ACGU", k=len(structure))),
            "structure": structure,
            "predicted_loop_type": loop_types,
        }
        for target in ("reactivity", "degradation"):
            rna[target] = [round(generator.gauss(mark == ".", 0.2), 3) for mark in structure[:10]]
        lines.append(json.dumps(rna) + "\n")
    path.write_text("".join(lines))


def write_nodes(path, node_count, generator):
    """Write a numeric attribute, a categorical attribute and a target with three classes."""
    rows = [
        [
            f"n{index}",
            round(generator.gauss(10 + index % 3, 1), 3),
            generator.choice(["red", "green", "blue"]),
            ("alpha", "beta", "gamma")[index % 3],
        ]
        for index in range(node_count)
    ]
    write_csv(path, ["id", "size", "color", "label"], rows)


def write_edges(path, node_count, generator):
    """Write a circulant graph with a numeric and a categorical edge attribute."""
    rows = [
        [
            f"n{index}",
            f"n{(index + offset) % node_count}",
            round(generator.random(), 3),
            generator.choice(["cites", "extends"]),
        ]
        for index, offset in product(range(node_count), (1, 3))
    ]
    write_csv(path, ["source", "target", "weight", "relation"], rows)
