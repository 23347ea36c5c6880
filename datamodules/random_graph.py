"""Random graphs of any size, for timing."""

import numpy as np

from datamodules import splits
from datamodules.base import GraphDataModule
from datamodules.catalog import DatasetSpec
from datamodules.graph.packed import PackedGraphs, pack_graphs, to_undirected
from datamodules.task import ACCURACY, Channel

CLASS_COUNT = 7
CHANNEL_SIZE = 4
_DATASET = DatasetSpec(
    "generated", "Generated", "", {"random": ()}, ("citation",), "node", ACCURACY, 1
)


class RandomGraph(GraphDataModule):
    """One uniformly random graph with dense features, random edge channels and random labels.

    `edge_count` node pairs are sampled. Duplicates and self-loops among them are dropped.
    """

    def __init__(
        self, node_count: int, edge_count: int, feature_count: int, channel_count: int = 1
    ) -> None:
        rng = np.random.RandomState(0)
        edge_index = to_undirected(rng.randint(node_count, size=(2, edge_count)))
        packed = pack_graphs(
            [node_count],
            edge_index,
            rng.randn(node_count, feature_count),
            rng.randint(CLASS_COUNT, size=node_count),
            node_type=np.arange(node_count),
            channels=[Channel(f"channel-{index}", CHANNEL_SIZE) for index in range(channel_count)],
            categories=rng.randint(CHANNEL_SIZE, size=(edge_index.shape[1], channel_count)),
        )
        super().__init__(_DATASET, packed=packed)

    def create_splits(self, packed: PackedGraphs) -> splits.Subsets:
        return splits.split_randomly(len(packed.y), self.seed)
