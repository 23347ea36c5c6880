"""Weekly chickenpox cases in Hungary's counties (Rozemberczki et al., 2021)."""

import json
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from datamodules import splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.graph.packed import PackedGraphs, pack_graphs, to_undirected
from datamodules.task import DataInfo

LAG_COUNT = 24


class Chickenpox(GraphDataModule):
    """One graph per week. A county's features are its last 24 values; its target is the next."""

    @classmethod
    def read_files(cls, dataset: DatasetSpec, files: dict[str, bytes]) -> PackedGraphs:
        data = json.loads(files["chickenpox.json"])
        windows = sliding_window_view(np.array(data["FX"]), LAG_COUNT + 1, axis=0)
        week_count, county_count, _ = windows.shape
        raw_edges = np.array(data["edges"]).T
        edge_index = np.hstack(
            [to_undirected(raw_edges) + week * county_count for week in range(week_count)]
        )
        x, y = np.split(windows.reshape(-1, LAG_COUNT + 1), [LAG_COUNT], axis=1)
        notes = {
            "self-loops dropped": (raw_edges[0] == raw_edges[1]).sum(),
            "first weeks, used only as inputs": LAG_COUNT,
        }
        return pack_graphs([county_count] * week_count, edge_index, x, y, notes=notes)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        weeks = np.arange(packed.num_graphs)
        return splits.split_in_order(weeks, train_fraction=0.6, val_fraction=0.2)

    def build_info(self) -> DataInfo:
        return replace(super().build_info(), variables=int(self.packed.ptr[1]))
