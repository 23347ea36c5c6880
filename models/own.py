"""Training a user's `nn.Module` with the suite's loss and stopping rule."""

import inspect
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from datamodules.common.errors import InputError
from datamodules.graph.batch import GraphBatch
from datamodules.task import DataInfo
from models.base import GraphModel
from models.model_file import ModelFile
from models.settings import OWN_VALUE, TrainingSettings
from models.training.optimizers import OptimizerOverride
from models.training.trainer import fork_rng

_OVERRIDABLE_SETTINGS = ("lr", "weight_decay")
"""The settings that can replace the values of a user's `configure_optimizers`."""


class OwnModel(GraphModel):
    """Wraps a user's module as a `GraphModel`.

    Args:
        info: The data module's description of its inputs and targets.
        net: Maps a `GraphBatch` to `[num_nodes or num_graphs, info.outputs]`. If it has a
            `configure_optimizers`, as in Lightning, that replaces the suite's optimizer.
        **settings: Overrides of the default `TrainingSettings`, and of that optimizer's values.
    """

    def __init__(self, info: DataInfo, net: nn.Module, **settings: Any) -> None:
        super().__init__(info, **settings)
        self.net = net
        method = getattr(type(net), "configure_optimizers", None)
        self.uses_net_optimizer = method not in (None, LightningModule.configure_optimizers)
        if self.uses_net_optimizer:
            self.extra_callbacks = _build_override_callbacks(settings)

    def forward(self, graphs: GraphBatch) -> Tensor:
        # `net` gets a copy, since validation batches are cached and it may modify `x` in place.
        return _validate_outputs(self.net(replace(graphs)), graphs, self.info, self.net)

    def configure_optimizers(self) -> Any:
        if any(map(is_lazy, self.parameters())):
            # Lazy layers such as `GCNConv(-1, 64)` infer their shapes from the first batch.
            self.trainer.fit_loop.setup_data()
            loader: Any = self.trainer.train_dataloader
            with torch.no_grad():
                self.eval()(loader.graphs.index_select(loader.graphs.ids[:2]))
            self.train()
        owner: Any = self.net if self.uses_net_optimizer else super()
        return owner.configure_optimizers()


def build_custom_model(file: ModelFile, info: DataInfo, **settings: Any) -> GraphModel:
    """Construct the class in a user's `file`, wrapped in `OwnModel` unless it is a `GraphModel`."""
    # Only a worker's first run executes the file, which must not change that run's random stream.
    with fork_rng():
        constructor = file.load_class()
    random.seed(torch.initial_seed())
    np.random.seed(torch.initial_seed() % 2**32)
    training_settings = {
        name: value
        for name in TrainingSettings.model_fields
        if (value := settings.pop(name, OWN_VALUE)) != OWN_VALUE
    }
    parameters = inspect.signature(constructor).parameters
    own_names = {name for name, default in file.defaults.items() if default == OWN_VALUE}
    declared_names = file.defaults.keys() - own_names
    declared_names |= {name for name, each in parameters.items() if each.default is each.empty}
    declared = {k: v for k, v in training_settings.items() if k in declared_names}
    if isinstance(constructor, type) and issubclass(constructor, GraphModel):
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        passed = {k: v for k, v in training_settings.items() if takes_all or k in parameters}
        _check_signature(constructor, f"{file.name}(info, **settings)", info, **passed, **settings)
        model = constructor(info, **passed, **settings)
        # The constructor need not forward its named arguments, and cannot forward the omitted ones.
        omitted = {k: v for k, v in training_settings.items() if k not in passed}
        model.settings = model.settings.model_copy(update=declared | omitted)
        model.register_forward_hook(
            lambda module, args, outputs: _validate_outputs(outputs, args[0], info, module)
        )
    else:
        _check_signature(constructor, f"{file.name}(info)", info, **declared, **settings)
        if not isinstance(net := constructor(info, **declared, **settings), nn.Module):
            raise InputError(f"{file.name} must be a torch.nn.Module.")
        _check_signature(net.forward, f"{file.name}.forward(batch)", None)
        model = OwnModel(info, net, **training_settings)
    # An optimizer gets the declared settings from the constructor, and only the others from here.
    overrides = {k: v for k, v in training_settings.items() if k in own_names}
    model.extra_callbacks = _build_override_callbacks(overrides)
    return model


def _build_override_callbacks(settings: dict[str, Any]) -> list[Callback]:
    overrides = {name: float(settings[name]) for name in _OVERRIDABLE_SETTINGS if name in settings}
    return [OptimizerOverride(**overrides)] if overrides else []


def _check_signature(
    function: Callable[..., Any], call_text: str, /, *args: Any, **kwargs: Any
) -> None:
    """Raise an `InputError` that quotes `call_text` unless `function` accepts the arguments."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(
            f"The suite calls {call_text}, which fails: {error}. `info` has features, "
            "edge_features and outputs; `batch` has x, edge_index, edge_attr, batch and ptr."
        ) from None


def _validate_outputs(
    outputs: Any, graphs: GraphBatch, info: DataInfo, module: nn.Module
) -> Tensor:
    """Return `outputs` if it is a tensor of the shape that `info` requires for `graphs`."""
    row_count = graphs.num_nodes if info.level == "node" else graphs.num_graphs
    expected_shape = [row_count, info.outputs]
    if not isinstance(outputs, Tensor):
        actual, needs_pooling = str(type(outputs)), False
    elif list(outputs.shape) != expected_shape:
        actual = f"shape {list(outputs.shape)}"
        needs_pooling = outputs.shape[:1] == (graphs.num_nodes,) and row_count != graphs.num_nodes
    else:
        return outputs
    message = (
        f"{type(module).__name__} returned {actual}, but a tensor of shape {expected_shape} was "
        f"expected: a row for each {info.level} of the batch, and info.outputs columns."
    )
    if needs_pooling:
        message += " Pool the nodes, for example with global_mean_pool(x, batch.batch)."
    raise InputError(message)
