"""EGCN's denoising, which deletes edges between nodes whose predicted classes differ.

The equations are a reconstruction from the paper's prose.
"""

import math
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.mlp import MLP
from models.training.trainer import build_trainer, fork_rng

CLASSIFIER_SETTINGS = dict(
    widths=(512, 32),
    activation="relu",
    bias=True,
    input_dropout=0.5,
    dropout=0.5,
    lr=0.005,
    halve_lr_every=None,
    weight_decay=5e-4,
    decay_on="weights",
    batch_size=32,
    patience=100,
    stopping="loss",
    class_weights=False,
)
"""Every setting that the MLP reads on node-level data, except `epochs`.

EGCN's record keys cover these values, but not the MLP's defaults in the catalog.
"""


class Denoiser(nn.Module):
    """Deletes the edges of lowest similarity s_ij = B_i · B_j, where B = softmax(MLP(X)).

    The MLP is trained on the training labels before the graph layers are, and is then frozen.

    Args:
        info: The description of the data, which must have a class for each node.
        keep: The fraction of undirected edges to keep.
        deletion: `similarity`, or `random` to replace s_ij by uniform noise.
        epochs: The epoch limit of the MLP.
    """

    seed: Tensor

    def __init__(self, info: DataInfo, keep: float, deletion: str, epochs: int) -> None:
        super().__init__()
        self.deleted_fraction = 1 - Fraction(str(keep))
        with fork_rng():
            self.register_buffer("seed", torch.randint(1 << 62, ()))
            needs_mlp = deletion == "similarity"
            self.mlp = MLP(info, **CLASSIFIER_SETTINGS, epochs=epochs) if needs_mlp else None
        self.requires_grad_(False)
        self._cache: tuple[GraphBatch, GraphBatch] | None = None
        """The last input and its output."""
        self.register_load_state_dict_post_hook(Denoiser._clear_cache)

    def fit_classifier(self, train_loader: Any, val_loader: Any) -> None:
        if self.mlp is not None:
            device = self.seed.device
            self.mlp.requires_grad_(True).train()
            with fork_rng():
                build_trainer(device).fit(self.mlp, train_loader, val_loader)
            self.mlp.requires_grad_(False).to(device)
        self._clear_cache()

    def forward(self, graphs: GraphBatch) -> GraphBatch:
        if self._cache is None or self._cache[0] is not graphs:
            with torch.inference_mode(False), torch.no_grad():
                self._cache = graphs, self._delete_edges(graphs)
        return self._cache[1]

    def _delete_edges(self, graphs: GraphBatch) -> GraphBatch:
        pattern = graphs.pattern
        assert pattern.reverse is not None
        upper_entries = (pattern.row < pattern.col).nonzero()[:, 0]
        if self.mlp is None:
            generator = torch.Generator().manual_seed(int(self.seed))
            similarity = torch.rand(len(upper_entries), generator=generator).to(graphs.device)
        else:
            was_training = self.mlp.training
            b = self.mlp.eval()(graphs).softmax(1)
            self.mlp.train(was_training)
            similarity = (b[pattern.row[upper_entries]] * b[pattern.col[upper_entries]]).sum(1)
        num_deleted = math.floor(self.deleted_fraction * len(upper_entries))
        deleted_entries = upper_entries[similarity.argsort(stable=True)[:num_deleted]]
        keep_mask = torch.ones_like(graphs.is_edge)
        keep_mask[deleted_entries] = keep_mask[pattern.reverse[deleted_entries]] = False
        return graphs.filter_entries(keep_mask)

    def _clear_cache(self, *_: object) -> None:
        self._cache = None
