"""The registry of built-in models, with their default settings for each data tag."""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from datamodules.common.errors import InputError, check_names, convert_validation_error
from models import settings

if TYPE_CHECKING:
    from models.base import GraphModel

FINGERPRINTED = False
SettingValues = Mapping[str, Any]

SHARED_DEFAULTS: dict[str, SettingValues] = {
    "citation": dict(
        widths=(64,),
        input_dropout=0.5,
        dropout=0.5,
        lr=0.005,
        weight_decay=5e-4,
        epochs=1000,
        patience=100,
        stopping="loss",
    ),
    "molecules": dict(widths=(60, 100), head=(64,), epochs=1000),
    "large-molecule-set": dict(batch_size=64, epochs=500, patience=20),
    "tox21": dict(epochs=100),
    "graphs": dict(
        widths=(32, 32, 32),
        head=(32,),
        readout="sum",
        dropout=0.2,
        lr=0.005,
        batch_size=64,
        patience=50,
    ),
    "motifs": dict(epochs=500),
    "rna": dict(widths=(64, 64, 64), dropout=0.1, epochs=100, patience=8),
    "series": dict(epochs=100, patience=20),
    "network": dict(
        widths=(64,), dropout=0.5, lr=0.005, weight_decay=5e-4, epochs=500, patience=50
    ),
}
"""Defaults by data tag. A model takes the settings that it has, unless its presets differ."""


@dataclass(frozen=True)
class ModelSpec:
    """A model's class, default settings and requirements. Reading it imports no torch."""

    name: str
    label: str
    target: str
    """The LightningModule, as `module:class`."""
    settings_type: type[settings.TrainingSettings] = settings.TrainingSettings
    presets: Mapping[str, SettingValues] = field(default_factory=dict)
    """Default settings by data tag. The tag `*` matches all data."""
    paper_tags: tuple[str, ...] | None = None
    """The tags of the data in the model's paper. Tables mark results on other data."""
    required_tag: str | None = None
    """If set, the model applies only to data with this tag."""
    excluded_tag: str | None = None
    """If set, the model does not apply to data with this tag."""
    required_extras: tuple[str, ...] = ()
    """The expensive `GraphBatch.extras` that the model reads. `predict` computes only these."""
    is_iterative: bool = True
    """False if it is fitted without gradient steps. It then runs on the CPU, with no timeout."""

    def applies_to(self, tags: Collection[str]) -> bool:
        has_required_tag = self.required_tag is None or self.required_tag in tags
        return has_required_tag and self.excluded_tag not in tags

    @property
    def setting_names(self) -> list[str]:
        return list(self.settings_type.model_fields)

    @property
    def import_paths(self) -> tuple[str, ...]:
        """The project modules that the model executes, each as `module` or `module:name`."""
        return (self.target,)

    @property
    def external_fingerprint(self) -> str:
        """The hash of any code outside the project that the model executes."""
        return ""

    def resolve_settings(
        self, tags: tuple[str, ...], overrides: SettingValues | None = None
    ) -> settings.TrainingSettings:
        """Return the defaults for data with `tags`, updated with validated `overrides`."""
        if self.excluded_tag in tags:
            raise InputError(f"{self.name} does not apply to data tagged {self.excluded_tag!r}.")
        if not self.applies_to(tags):
            raise InputError(f"{self.name} applies only to data tagged {self.required_tag!r}.")
        fields, overrides = self.settings_type.model_fields, overrides or {}
        check_names(f"{self.name} setting", overrides, self.setting_names)
        values = {
            name: value
            for tag in tags
            for name, value in SHARED_DEFAULTS.get(tag, {}).items()
            if name in fields
        }
        for tag in ("*", *tags):
            values |= self.presets.get(tag, {})
        try:
            return self.settings_type(**{**values, **overrides})
        except ValidationError as error:
            raise convert_validation_error(error, f"{self.name} setting") from None

    def load_class(self) -> "Callable[..., GraphModel]":
        """Import the constructor, which takes a `DataInfo` and settings as keyword arguments."""
        return pkgutil.resolve_name(self.target)

    def validate_model(self, model: "GraphModel") -> None:
        """Raise an `InputError` if `model` would not be trained as this specification states."""


_GCN_PAPER_SETTINGS = dict(
    widths=(16,),
    activation="relu",
    bias=False,
    lr=0.01,
    decay_on="first-weights",
    epochs=200,
    patience=10,
    stopping="window",
)
_GAT_PAPER_SETTINGS = dict(
    input_dropout=0.6,
    dropout=0.6,
    attention_dropout=0.6,
    value_dropout=0.6,
    decay_on="all",
    stopping="either",
)
_EGCN_MOLECULE_SETTINGS = dict(
    readout="diffpool", dropout=0.6, lr=5e-4, weight_decay=1e-4, batch_size=32
)
"""GCN and GAT use these too, so that only the graph layer differs from EGCN."""
_MPNN_PRESETS: dict[str, SettingValues] = {
    # MPNN becomes overconfident, so its validation loss rises long before its accuracy peaks.
    "citation": dict(steps=2, stopping="metric"),
    "graphs": dict(width=32),
    "rna": dict(steps=4),
}
_STRONG_NODE_SETTINGS = dict(optimizer="adam", decay_on="all", stopping="metric", epochs=500)
_STRONG_PRESETS: dict[str, SettingValues] = {
    "*": dict(lr=0.002, weight_decay=0.05, batch_size=64, epochs=40, patience=None),
    "graphs": dict(width=64, dropout=0.1, epochs=100),
    "rna": dict(
        layer="gcn", width=96, dropout=0.2, lr=0.003, weight_decay=0.1, batch_size=32, epochs=50
    ),
    "series": dict(layer="sage", width=32, layers=2, dropout=0.1, epochs=20),
    "citation": dict(
        _STRONG_NODE_SETTINGS,
        layer="gcn",
        layers=2,
        residual="none",
        norm="none",
        input_dropout=0.8,
        dropout=0.8,
        schedule="constant",
        lr=0.01,
        weight_decay=5e-4,
    ),
    "network": dict(
        _STRONG_NODE_SETTINGS,
        layer="sage",
        width=64,
        layers=4,
        residual="linear",
        norm="batch",
        projection=True,
        dropout=0.3,
        lr=0.01,
        weight_decay=5e-5,
    ),
}
_SINGLE_PASS_SETTINGS = dict(epochs=1, patience=None, batch_size=1024)

MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec(
            "gcn",
            "GCN",
            "models.gcn:GCN",
            settings.StackSettings,
            {"public": _GCN_PAPER_SETTINGS, "molecules": _EGCN_MOLECULE_SETTINGS},
            paper_tags=("citation",),
        ),
        ModelSpec(
            "gat",
            "GAT",
            "models.gat:GAT",
            settings.GATSettings,
            {
                "citation": dict(heads=8, attention_dropout=0.5),
                "public": _GAT_PAPER_SETTINGS,
                "molecules": _EGCN_MOLECULE_SETTINGS,
            },
            paper_tags=("citation",),
        ),
        ModelSpec(
            "mpnn",
            "MPNN",
            "models.mpnn:MPNN",
            settings.MPNNSettings,
            _MPNN_PRESETS,
            paper_tags=("molecules",),
        ),
        ModelSpec(
            "egnn",
            "EGNN(C)",
            "models.egnn:EGNN",
            settings.EGNNSettings,
            {
                "citation": dict(
                    directed=True, input_dropout=0.6, dropout=0.6, attention_dropout=0.6
                ),
                "graphs": dict(activation="relu"),
                "molecules": dict(
                    widths=(16, 16),
                    readout="max",
                    head=(),
                    lr=5e-4,
                    weight_decay=1e-4,
                    batch_size=32,
                ),
            },
            paper_tags=("citation", "molecules"),
        ),
        ModelSpec(
            "rwnn",
            "RWNN",
            "models.rwnn:RWNN",
            settings.RWNNSettings,
            {
                "graphs": dict(width=4, lr=0.01, halve_lr_every=50),
                "citation": dict(
                    steps=3, hidden_graphs=64, signed_attributes=True, batch_norm=False, head=()
                ),
                "tu": dict(kernel_dropout=0.2),
                # ENZYMES nodes have 21 attributes, too many for a width of 4.
                "enzymes": dict(width=32),
                "motifs": dict(steps=3, hidden_nodes=8, epochs=200),
                "motif-grid": dict(hidden_nodes=9),
            },
            paper_tags=("graphs",),
        ),
        ModelSpec(
            "egcn",
            "EGCN",
            "models.egcn:EGCN",
            settings.EGCNSettings,
            {
                "citation": dict(keep=0.96),
                # At the rate of the other weights, the edge weights stay within 0.5 ± 0.05.
                "molecules": dict(_EGCN_MOLECULE_SETTINGS, edge_lr=0.05),
            },
            paper_tags=("citation", "molecules"),
        ),
        ModelSpec("mlp", "MLP", "models.mlp:MLP", settings.StackSettings),
        ModelSpec(
            "chebnet",
            "ChebNet",
            "models.chebnet:ChebNet",
            settings.ChebNetSettings,
            {"public": _GCN_PAPER_SETTINGS},
        ),
        ModelSpec(
            "gin", "GIN", "models.gin:GIN", settings.StackSettings, {"*": dict(activation="relu")}
        ),
        ModelSpec(
            "eignn",
            "EIGNN",
            "models.eignn:EIGNN",
            settings.EIGNNSettings,
            _MPNN_PRESETS,
            paper_tags=("molecules",),
        ),
        ModelSpec(
            "weave",
            "Weave",
            "models.weave:Weave",
            settings.WeaveSettings,
            {
                "molecules": dict(head=(2000, 100), lr=5e-4, batch_size=64),
                "tox21": dict(epochs=40),
            },
            required_tag="molecules",
            excluded_tag="too-many-atom-pairs",
            required_extras=("pair_type",),
        ),
        ModelSpec(
            "rf",
            "RF",
            "models.forest:Forest",
            settings.ForestSettings,
            {"*": _SINGLE_PASS_SETTINGS},
            required_tag="molecules",
            required_extras=("fingerprints",),
            is_iterative=False,
        ),
        ModelSpec(
            "strong",
            "Strong default",
            "models.strong:Strong",
            settings.StrongSettings,
            _STRONG_PRESETS,
            required_extras=("atom_properties", "atom_stereo", "base_pair_probability"),
        ),
        ModelSpec(
            "ensemble",
            "Ensemble",
            "models.ensemble:Ensemble",
            settings.EnsembleSettings,
            {"*": dict(lr=0.002, weight_decay=0.05, batch_size=64, epochs=40, patience=None)},
            required_tag="molecules",
            required_extras=("atom_properties", "atom_stereo", "descriptors"),
        ),
        ModelSpec(
            "sage-gru",
            "GraphSAGE + BiGRU",
            "models.sage_gru:SageGRU",
            settings.SageGRUSettings,
            {"rna": dict(dropout=0.5)},
            required_tag="rna",
        ),
        ModelSpec(
            "gat-lstm",
            "GAT-LSTM",
            "models.gat_lstm:GATLSTM",
            settings.GATLSTMSettings,
            required_tag="series",
        ),
        ModelSpec(
            "gat-lstm-time",
            "GAT-LSTM over time",
            "models.gat_lstm:TimeGATLSTM",
            settings.GATLSTMSettings,
            {"*": dict(gat_widths=(16, 16), width=32, layers=1)},
            required_tag="series",
        ),
        ModelSpec(
            "constant",
            "Constant",
            "models.constant:Constant",
            presets={"*": _SINGLE_PASS_SETTINGS},
            is_iterative=False,
        ),
    )
}
BASELINE = "constant"
MAIN_MODELS = ("gcn", "gat", "mpnn", "egnn", "rwnn", "egcn")
