import numpy as np
import pandas as pd
import pytest

from datamodules.custom.options import FileOptions
from tests.support.network import NODE_COUNT


@pytest.fixture
def nodes():
    """Nodes with the ids 1 to 60."""
    ids, x = np.arange(1, NODE_COUNT + 1), np.random.default_rng(0).normal(size=NODE_COUNT)
    return pd.DataFrame({"id": ids, "x": x.round(3), "label": np.array(list("abc"))[ids % 3]})


@pytest.fixture
def edges(nodes):
    """A cycle."""
    return pd.DataFrame({"source": nodes["id"], "target": np.roll(nodes["id"], 7)})


@pytest.fixture
def write_tables(tmp_path):
    """A function that writes data frames or text, and returns their `FileOptions`."""

    def write_tables(nodes, edges, index=False):
        paths = tmp_path / "nodes.csv", tmp_path / "edges.csv"
        for path, table in zip(paths, (nodes, edges), strict=True):
            path.write_text(table if isinstance(table, str) else table.to_csv(index=index))
        return FileOptions(paths[0], edges=paths[1])

    return write_tables


@pytest.fixture
def load_tables(write_tables, load_path):
    def load_tables(nodes, edges, index=False, **options):
        files = write_tables(nodes, edges, index)
        return load_path(files.path, edges=files.edges, **options)[0]

    return load_tables
