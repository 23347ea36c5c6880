"""Small synthetic raw files for each built-in data set, parsed by its real data module."""

import io
import json
import pickle
from collections import defaultdict
from dataclasses import replace
from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix

from datamodules import DATASETS
from models.training.trainer import build_trainer

SMILES = (
    *("CCO", "c1ccccc1O", "CC(=O)N", "C1CC1Cl", "N#CC=C", "c1ccncc1", "CS(=O)(=O)Cl", "OC1CCOC1"),
    *("CC(C)(C)Br", "c1ccc2ccccc2c1", "FC(F)F", "C[N+](C)(C)C.[Cl-]", "C1CCCCC1N", "OCCCCCCCCCO"),
    *("c1cc[nH]c1", "CCOC(C)=O", "C1CC2CCC1C2", "CCS", "O=C1CCN1", "c1ccsc1I"),
)
STRUCTURES = ("((...)).", ".(....).", "........", "(((..)))")


def generate_node_graph(rng, node_count, class_count):
    """Return binary features that depend on the class, the classes, and [edges, 2] directed edges.

    The last three nodes are isolated.
    """
    y = np.arange(node_count) % class_count
    x = rng.rand(node_count, 30) < 0.1 + 0.5 * (np.arange(30) % class_count == y[:, None])
    sources = np.arange(node_count - 3)
    return x.astype(np.float32), y, np.stack([sources, rng.permutation(sources)], 1)


def serialize_arrays(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def generate_npz_files(dataset, rng):
    x, y, edges = generate_node_graph(rng, 60, 2 if dataset.metric.task == "binary" else 3)
    # Each run of six consecutive nodes has every class, and stays in one subset.
    assignments = np.stack([rng.permutation([0] * 6 + [1, 1, 2, 2]).repeat(6) for _ in range(10)])
    masks = [assignments == subset for subset in range(3)]
    if len(dataset.splits["public"]) == 1:
        splits = dict(zip(("train_masks", "val_masks", "test_masks"), masks, strict=True))
        return {"x.npz": serialize_arrays(node_features=x, node_labels=y, edges=edges, **splits)}
    matrices = {"attr": csr_matrix(x), "adj": csr_matrix((np.ones(57), edges.T), (60, 60))}
    arrays = {
        f"{prefix}_{name}": getattr(matrix, name)
        for prefix, matrix in matrices.items()
        for name in ("data", "indices", "indptr", "shape")
    }
    train, valid, test = (np.flatnonzero(mask[0]) for mask in masks)
    return {
        "x.npz": serialize_arrays(labels=y, **arrays),
        "x_split.npz": serialize_arrays(train=train, valid=valid, test=test),
    }


def serialize_as_python_2(value):
    """Pickle `value` with the module paths of Planetoid's files."""
    content = pickle.dumps(value, protocol=3)
    for path, old_path in (
        (b"numpy._core.multiarray", b"numpy.core.multiarray"),
        (b"scipy.sparse._csr", b"scipy.sparse.csr"),
        (b"builtins", b"__builtin__"),
    ):
        content = content.replace(b"c" + path + b"\n", b"c" + old_path + b"\n")
    # Protocol 3 stores bytes without a global, but only a lower number maps `__builtin__`.
    return pickle.PROTO + b"\x02" + content[2:]


def generate_planetoid_files(dataset, rng):
    """Generate 30 training, 500 validation and 20 test nodes. The test rows are not sorted."""
    x, y, edges = generate_node_graph(rng, 550, 3)
    y, test_indices = np.eye(3)[y], 530 + rng.permutation(20)
    graph = defaultdict(list, {node: [] for node in range(550)})
    for source, target in [*edges.tolist(), *edges[:, ::-1].tolist()]:
        graph[source].append(target)
    values = {
        "y": y[:30],
        "allx": csr_matrix(x[:530]),
        "ally": y[:530],
        "tx": csr_matrix(x[test_indices]),
        "ty": y[test_indices],
        "graph": graph,
    }
    files = {f"ind.x.{name}": serialize_as_python_2(value) for name, value in values.items()}
    return files | {"ind.x.test.index": "\n".join(map(str, test_indices))}


def generate_citation_files(dataset, rng):
    if "dense" not in dataset.splits:
        return generate_planetoid_files(dataset, rng)
    topics = np.arange(60) % 3
    words = rng.rand(60, 300) < 0.02 + 0.15 * (np.arange(300) % 3 == topics[:, None])
    rows = ("\t".join([f"p{i}", *map(str, words[i] * 1), f"t{topics[i]}"]) for i in range(60))
    # The last three papers are isolated.
    citations = [(i, rng.choice(np.arange(i % 3, 57, 3))) for i in range(57)] + [(0, 1), (1, 0)]
    return {"x.content": "\n".join(rows), "x.cites": "\n".join(f"p{i}\tp{j}" for i, j in citations)}


def generate_molecule_files(dataset, rng, smiles=SMILES):
    targets = dataset.options["targets"]
    y = rng.randn(len(smiles), len(targets)).round(2)
    y = y if dataset.metric.task == "regression" else np.where(y > 1.5, np.nan, y > 0)
    rows = (",".join([s, *map(str, row)]) for s, row in zip(smiles, y, strict=True))
    return {"x.csv": "\n".join([",".join(["smiles", *targets]), *rows])}


def generate_tu_files(dataset, rng):
    graphs = [nx.gnm_random_graph(4 + k % 7, 4 + k % 5, seed=k) for k in range(30)]
    union = nx.disjoint_union_all(graphs)
    edges = [*union.edges, *(edge[::-1] for edge in union.edges)]
    tables = {
        "A": np.array(edges) + 1,
        "graph_indicator": np.repeat(np.arange(30) + 1, list(map(len, graphs))),
        "graph_labels": np.arange(30) % 2 * 2 - 1,
        "node_labels": rng.randint(3, size=len(union)),
        "node_attributes": rng.randn(len(union), 2) * 50 + 100,
        "edge_labels": np.tile(rng.randint(3, size=union.size()), 2),
    }
    file_names = [raw_file.name for raw_file in dataset.splits["kfold"]]
    return {
        f"x_{table_name}.txt": "\n".join(", ".join(map(str, np.atleast_1d(row))) for row in table)
        for table_name, table in tables.items()
        if any(name.endswith(f"_{table_name}.txt") for name in file_names)
    }


def generate_rna_files(dataset, rng):
    def build_record(index, structure):
        return {
            "id": f"{index:03}",
            "sequence": "".join(rng.choice(list("ACGU"), len(structure))),
            "structure": structure,
            "predicted_loop_type": "".join("H" if symbol == "." else "S" for symbol in structure),
            "SN_filter": int(index % 7 > 0),
        } | {target: [rng.randn()] for target in dataset.options["targets"]}

    test_records = [build_record(20 + k, STRUCTURES[k] + "..") for k in range(4)]
    return {
        "train": json.dumps([build_record(k, STRUCTURES[k % 4]) for k in range(20)]),
        "labels": json.dumps(
            {
                name: {row: record[name] for row, record in enumerate(test_records)}
                for name in test_records[0]
            }
        ),
        "winning_submission": json.dumps({"id": {"0": "021", "1": "023"}}),
    }


def generate_series_files(dataset, rng):
    series = {"FX": rng.randn(40, 4).tolist(), "edges": [[0, 1], [1, 2], [2, 3], [3, 3]]}
    return {"chickenpox.json": json.dumps(series)}


FILE_GENERATORS_BY_TAG = {
    "citation": generate_citation_files,
    "network": generate_npz_files,
    "molecules": generate_molecule_files,
    "motifs": lambda dataset, rng: {},
    "tu": generate_tu_files,
    "rna": generate_rna_files,
    "series": generate_series_files,
}


@cache
def read_sample_arrays(name, **options):
    dataset = DATASETS[name]
    (generate_files,) = (
        FILE_GENERATORS_BY_TAG[tag] for tag in dataset.tags if tag in FILE_GENERATORS_BY_TAG
    )
    files = generate_files(dataset, np.random.RandomState(0), **options)
    small_dataset = replace(dataset, options={**dataset.options, "graphs": 20})
    contents = {name: data.encode() if type(data) is str else data for name, data in files.items()}
    return dataset.load_class().read_files(small_dataset, contents)


def load_sample(name, split=None, seed=0, arrays=None, **options):
    dataset = DATASETS[name]
    split = split or ("dense" if "dense" in dataset.splits else None)
    return dataset.load_class()(
        dataset, split, seed, packed=arrays or read_sample_arrays(name), **options
    )


def get_full_batch(data):
    """Return all graphs of `data` as one batch."""
    return data.graphs.index_select(data.graphs.ids)


def get_edge_categories(graphs):
    """Return each edge's categories by (source, target)."""
    categories = graphs.categories[graphs.edge_type[graphs.is_edge]].tolist()
    return dict(zip(map(tuple, graphs.edge_index.T.tolist()), categories, strict=True))


def convert_to_double(data):
    graphs = data.graphs
    data.graphs = replace(
        graphs, node_table=graphs.node_table.double(), edge_table=graphs.edge_table.double()
    )
    return data


def get_zero_dropout_settings(spec):
    return {name: 0 for name in spec.settings_type.model_fields if name.endswith("dropout")}


def fit_model(model, data, device="cpu", **options):
    build_trainer(torch.device(device), **options).fit(model, data)
    return model.eval()


def require_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU(s)")
