"""Each limit is enforced before the input that exceeds it is held in memory."""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's RLIMIT_DATA")

PROGRAM = """
import json, resource, sys
from pathlib import Path
from unittest.mock import patch

import psutil

from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.loading import FORMATS, prepare_file
from datamodules.custom.options import FileOptions

for file_format in FORMATS.values():
    file_format.create_reader()
max_bytes = psutil.Process().memory_info().data + 600_000_000
resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
for path, edges, limit_name, limit in json.loads(sys.argv[1]):
    try:
        with patch.object(limits, limit_name, limit):
            prepare_file(FileOptions(Path(path), edges=edges and Path(edges), task="multiclass"))
    except InputError as error:
        print(error)
"""
CASES = {
    "bytes.csv.gz": ("MAX_FILE_BYTES", 20_000_000, "uncompressed bytes"),
    "molecules.csv.gz": ("MAX_MOLECULES", 1_000_000, "molecules"),
    "ragged.csv.gz": ("MAX_MOLECULES", 100_000, "molecules"),
    "molecules.smi.gz": ("MAX_MOLECULES", 1_000_000, "molecules"),
    "rnas.json.gz": ("MAX_NODES", 10_000_000, "bases"),
    "rnas-array.json.gz": ("MAX_NODES", 10_000_000, "bases"),
    "rnas-bytes.json.gz": ("MAX_FILE_BYTES", 20_000_000, "uncompressed bytes"),
    "graphs": ("MAX_NODES", 10_000_000, "nodes"),
    "tu-archive.zip": ("MAX_NODES", 10_000_000, "nodes"),
    "tu-bytes.zip": ("MAX_FILE_BYTES", 20_000_000, "uncompressed bytes"),
    "tu-bytes-directory": ("MAX_FILE_BYTES", 500_000_000, "bytes"),
    "tu-one-hot": ("MAX_FEATURE_VALUES", 500_000_000, "one-hot values"),
    "tu-classes": ("MAX_CLASSES", 1_000, "classes"),
    "nodes.csv.gz": ("MAX_NODES", 1_000_000, "nodes"),
    "nodes-wide.csv": ("MAX_FEATURE_VALUES", 1_000_000, "feature values"),
    "classes.csv": ("MAX_CLASSES", 1_000, "classes"),
}
"""The name and value of the limit that each file exceeds, and the unit in the error message."""


def write_repeated_rows(path, header, row, million_count):
    """Write a gzip member for each million rows, so that only one is compressed."""
    path.write_bytes(gzip.compress(header) + gzip.compress(row * 1_000_000, 1) * million_count)


def write_rna_files(directory):
    """Parsed as JSON, each file would exceed the memory cap."""
    record = b'{"sequence":"ACGU"}'
    write_repeated_rows(directory / "rnas.json.gz", b"", record + b"\n", 5)
    write_repeated_rows(directory / "rnas-array.json.gz", b"[", record + b",", 5)
    write_repeated_rows(directory / "rnas-bytes.json.gz", b"", record + b"\n", 100)


def write_tu_files(directory):
    many_nodes, edge = b"1\n" * 20_000_000, b"1, 2\n"
    indices = b"".join(b"%d\n" % index for index in range(1, 1_002))
    tables_by_name = {
        "graphs": {"graph_indicator": many_nodes},
        "tu-bytes-directory": {"A": b""},
        "tu-one-hot": {
            "A": edge,
            "graph_indicator": b"1\n" * 501_000,
            "node_labels": indices.removesuffix(b"1001\n") * 501,
        },
        "tu-classes": {"A": edge, "graph_indicator": b"1\n" + indices, "graph_labels": indices},
    }
    for name, tables in tables_by_name.items():
        (directory / name).mkdir()
        for table_name, content in tables.items():
            (directory / name / f"G_{table_name}.txt").write_bytes(content)
    os.truncate(directory / "tu-bytes-directory/G_A.txt", 1_000_000_000)
    for name in ("tu-archive.zip", "tu-bytes.zip"):
        with zipfile.ZipFile(directory / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
            file.writestr("G/G_A.txt", edge * 5_000_000)
            file.writestr("G/G_graph_indicator.txt", many_nodes)


@pytest.fixture(scope="module")
def limit_errors(tmp_path_factory):
    """The completed process that read each of `CASES` under a memory cap."""
    directory = tmp_path_factory.mktemp("limits")
    write_repeated_rows(directory / "bytes.csv.gz", b"smiles,y\n", b"CCO,1\n", 300)
    write_repeated_rows(directory / "molecules.csv.gz", b"smiles,y\n", b"CCO,1\n", 20)
    write_repeated_rows(directory / "ragged.csv.gz", b"smiles,y,note\n", b"CCO,1\n", 20)
    write_repeated_rows(directory / "molecules.smi.gz", b"", b"CCO a\n", 20)
    write_repeated_rows(directory / "nodes.csv.gz", b"id,y\n", b"n1,a\n", 20)
    write_rna_files(directory)
    write_tu_files(directory)
    header = ",".join(["id", "y", *(f"c{index}" for index in range(100))])
    rows = (f"n{row},{'ab'[row % 2]}" + f",v{row % 100}" * 100 for row in range(10_000))
    (directory / "nodes-wide.csv").write_text("\n".join([header, *rows]))
    (directory / "edges.csv").write_text("source,target\nn0,n1\n")
    rows = (f"CCO,{index}\n" for index in range(1_001))
    (directory / "classes.csv").write_text("smiles,y\n" + "".join(rows))
    arguments = [
        (str(directory / name), str(directory / "edges.csv") if "nodes" in name else None, *limit)
        for name, (*limit, _) in CASES.items()
    ]
    return subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(arguments)],
        cwd=Path(__file__).parents[3],
        # By default Arrow's allocator reserves a gigabyte of address space, which the cap counts.
        env=os.environ | {"MIMALLOC_ARENA_RESERVE": "32MiB"},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("file_name", CASES)
def test_limit_is_enforced_under_memory_cap(limit_errors, file_name):
    _, limit, unit = CASES[file_name]
    prefixes = f"{file_name} ", f"{file_name}:"
    lines = [line for line in limit_errors.stdout.splitlines() if line.startswith(prefixes)]
    assert lines, limit_errors.stdout + limit_errors.stderr
    assert unit in lines[0]
    assert f"exceeds the limit of {limit:,}." in lines[0]
