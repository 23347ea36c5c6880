"""The settings of each model, with their types and bounds. `catalog` has the presets."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_serializer,
    model_validator,
)

FINGERPRINTED = False
OWN_VALUE = "own"
"""The value of a setting that a user's `configure_optimizers` determines."""


def _parse_list(value: Any) -> Any:
    """Convert an integer, or `--set` text such as `64` or `64,64`, to a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
    return [value] if isinstance(value, int) else value


Count = Annotated[int, Field(ge=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Widths = Annotated[tuple[Count, ...], BeforeValidator(_parse_list)]
Names = Annotated[tuple[str, ...], BeforeValidator(_parse_list)]


class TrainingSettings(BaseModel):
    """The settings that every model has. The default optimizer is Adam."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    lr: Annotated[float, Field(gt=0)] = 1e-3
    halve_lr_every: Count | None = None
    """The number of epochs after which the learning rate halves."""
    weight_decay: NonNegativeFloat = 0.0
    decay_on: Literal["weights", "first-weights", "all"] = "weights"
    """The parameters that decay: all weight matrices, the first layer's, or every parameter."""
    batch_size: Count = 32
    epochs: Count = 200
    patience: Count | None = 40
    """Epochs without improvement before training stops. None trains for all `epochs`."""
    stopping: Literal["metric", "loss", "either", "window"] = "metric"
    """The rule that selects the best epoch and stops training: see `BestEpoch`."""
    class_weights: bool = False
    """Weight each class's loss by the inverse of its frequency in the training labels."""


class StackSettings(TrainingSettings):
    widths: Annotated[Widths, Field(min_length=1)] = (64,)
    """The size of each hidden layer. Node-level targets add an output layer of the same type."""
    activation: Literal["elu", "relu"] = "elu"
    bias: bool = True
    input_dropout: DropoutRate = 0.0
    dropout: DropoutRate = 0.0
    """The dropout rate after each hidden layer."""
    readout: Literal["sum", "mean", "max", "diffpool"] = "sum"
    pool_width: Count = 128
    """The output size of DiffPool."""
    clusters: Count = 5
    """The number of DiffPool clusters."""
    head: Widths = ()
    """The sizes of the dense layers between the readout and the outputs."""


class GATSettings(StackSettings):
    heads: Count = 4
    """The number of attention heads in a hidden layer. Each has `width / heads` outputs."""
    attention_dropout: DropoutRate = 0.0
    value_dropout: DropoutRate = 0.0

    @model_validator(mode="after")
    def _check_heads_divide_widths(self) -> Self:
        if any(width % self.heads for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of heads ({self.heads})")
        return self


class ChebNetSettings(StackSettings):
    order: Count = 3
    """The degree of the Chebyshev polynomial."""


class EGNNSettings(StackSettings):
    """Each of `widths` is the output size of one edge channel."""

    form: Literal["C", "A"] = "C"
    """C for convolution, or A for attention."""
    directed: bool = False
    """Build the channels E, Eᵀ and E + Eᵀ from the `direction` attribute, not one-hot ones."""
    max_categories: Count = 30
    """The categories of an edge attribute beyond this number share one channel."""
    attention_dropout: DropoutRate = 0.0
    """Applies only to form A."""


class EGCNSettings(StackSettings):
    """Each of `widths` is the output size of one edge channel."""

    channels: Names | None = None
    """The edge attributes to use; None means all. If it is empty, the layer is GCN's."""
    learn_edges: bool = True
    edge_lr: Annotated[float, Field(gt=0)] | None = None
    """A separate learning rate for the edge weights. None trains them at `lr`."""
    merge: Literal["concatenate", "sum"] = "concatenate"
    order: Count | None = None
    """Use a Chebyshev filter of this order in each channel."""
    keep: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The fraction of edges that denoising keeps."""
    deletion: Literal["similarity", "random"] = "similarity"

    @model_serializer(mode="wrap", when_used="json")
    def _omit_unset_edge_lr(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Runs without `edge_lr` keep the record keys that they have in release 0.1.0."""
        values = serialize(self)
        return {name: v for name, v in values.items() if (name, v) != ("edge_lr", None)}


class MPNNSettings(TrainingSettings):
    width: Count = 64
    steps: Count = 3
    edge_width: Count = 128
    readout: Literal["set2set", "sum"] = "set2set"
    readout_steps: Count = 3
    input_dropout: DropoutRate = 0.0
    dropout: DropoutRate = 0.0


class EIGNNSettings(MPNNSettings):
    information_weight: NonNegativeFloat = 1.0
    """λ, the weight of the edge reconstruction loss."""


class RWNNSettings(TrainingSettings):
    steps: Count = 2
    """P, the maximum walk length."""
    hidden_graphs: Count = 16
    hidden_nodes: Annotated[int, Field(ge=2)] = 5
    width: Count = 32
    """d, the size of the node attribute vectors."""
    signed_attributes: bool = False
    """Initialize the hidden graphs' attributes as standard normal, not uniform on (0, 1)."""
    batch_norm: bool = True
    head: Widths = (32,)
    input_dropout: DropoutRate = 0.0
    kernel_dropout: DropoutRate = 0.0
    dropout: DropoutRate = 0.0


class WeaveSettings(TrainingSettings):
    width: Count = 50
    gather_width: Count = 128
    head: Widths = (2000, 100)
    dropout: DropoutRate = 0.25


class SageGRUSettings(TrainingSettings):
    aggregator: Literal["mean", "conv", "pooling", "lstm"] | None = "mean"
    """None omits the graph layer."""
    embedding: Count = 100
    width: Count = 128
    """The hidden size of each GRU direction, and of the LSTM aggregator."""
    layers: Count = 3
    dropout: DropoutRate = 0.5


class GATLSTMSettings(TrainingSettings):
    gat_widths: Widths = (64, 128)
    """The size of each GAT layer. If it is empty, the model is an LSTM that ignores the graph."""
    width: Count = 128
    layers: Count = 2
    head_width: Count = 64
    dropout: DropoutRate = 0.5
    """The dropout rate between the LSTM's layers."""


class StrongSettings(TrainingSettings):
    layer: Literal["gcn", "gat", "sage", "gin", "egcn"] = "gin"
    width: Count = 128
    layers: Count = 3
    heads: Count = 1
    """The number of attention heads of `layer="gat"`. Each has `width / heads` outputs."""
    residual: Literal["identity", "linear", "none"] = "identity"
    """`identity` selects pre-norm blocks with an MLP, and the others select post-norm blocks."""
    norm: Literal["layer", "batch", "none"] = "layer"
    projection: bool = False
    """A first linear map to `width`. Molecules and `residual="identity"` always have it."""
    input_dropout: DropoutRate = 0.0
    dropout: DropoutRate = 0.0
    """The dropout rate after the projection and in each block."""
    optimizer: Literal["muon", "adam"] = "muon"
    schedule: Literal["linear", "constant"] = "linear"
    """`linear` is a warm-up and a decay that span `epochs`. The learning rates are its peaks."""
    matrix_lr: Annotated[float, Field(gt=0)] = 0.02
    """Muon's learning rate for the blocks' square matrices, to which `weight_decay` applies."""
    edge_lr: Annotated[float, Field(gt=0)] = 0.05
    """The learning rate of the edge weights' logits with `layer="egcn"`."""

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class EnsembleSettings(StrongSettings):
    """The networks have the settings of `strong`."""

    members: Count = 3
    """The number of networks."""
    trees: Count = 100


class CustomSettings(TrainingSettings):
    """The settings of a user's model, which include its constructor's keyword arguments."""

    model_config = ConfigDict(extra="allow")

    lr: float | Literal["own"]  # type: ignore[assignment]
    halve_lr_every: int | Literal["own"] | None  # type: ignore[assignment]
    weight_decay: float | Literal["own"]  # type: ignore[assignment]
    decay_on: str  # type: ignore[assignment]


class ForestSettings(TrainingSettings):
    trees: Count = 500
    bits_tried: Annotated[float, Field(gt=0, le=1)] | None = None
    """The fraction of fingerprint bits that a split considers. None is scikit-learn's default."""
    min_leaf: Count = 1
    """The minimum number of samples in a leaf."""
