"""The baseline that ignores its input."""

from torch import Tensor

from datamodules.graph.batch import GraphBatch
from models.base import FittedModel


class Constant(FittedModel):
    """Predicts the mean target or the class frequencies of the training subset."""

    name = "constant"

    def forward(self, graphs: GraphBatch) -> Tensor:
        outputs = {
            "regression": self.mean * 0,
            "binary": self.mean.logit(1e-6),
            "multiclass": self.mean.clamp(min=1e-6).log(),
        }[self.info.task]
        num_rows = graphs.num_nodes if self.info.level == "node" else graphs.num_graphs
        return outputs.repeat(num_rows, 1)
