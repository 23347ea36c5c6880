"""A user's subclass of `GraphModel`, for graph-level data."""

from typing import Any

from torch import Tensor, nn

from models.base import GraphModel


class Net(GraphModel):
    def __init__(self, info: Any, **settings: Any) -> None:
        super().__init__(info, **settings)
        self.linear = nn.Linear(info.features, info.outputs)

    def forward(self, batch: Any) -> Tensor:
        h = self.linear(batch.x).tanh()
        return h.new_zeros(batch.num_graphs, h.shape[1]).index_add(0, batch.batch, h)
