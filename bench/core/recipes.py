"""The settings from which each search starts, and which a data set without a search uses.

Those of the graph layers on node data are Luo, Shi & Wu's (2024), with fewer epochs and narrower
layers, so that a run takes at most about ten core-minutes. docs/baselines.md lists the departures.
"""

from typing import Any

Settings = dict[str, Any]
NODE_LAYERS = ("gcn", "gat", "sage")
MOLECULE_LAYERS = (*NODE_LAYERS, "gin", "egcn")

_BACKBONE = dict(
    optimizer="adam",
    schedule="linear",
    lr=0.01,
    decay_on="all",
    patience=None,
    stopping="metric",
    residual="linear",
    norm="batch",
    projection=False,
    input_dropout=0.0,
    heads=1,
)
_MLP = dict(
    activation="relu",
    input_dropout=0.0,
    dropout=0.5,
    lr=0.01,
    weight_decay=5e-4,
    patience=None,
    stopping="metric",
)
_CITATION = dict(residual="none", norm="none", input_dropout=0.8, width=128, epochs=100, lr=0.003)


def _define_node_recipes(shared: Settings, **changes_by_layer: Settings) -> dict[str, Settings]:
    """Return the recipe of each layer, and that of an MLP with the same width and epochs."""
    recipes = {
        layer: {"layer": layer} | _BACKBONE | shared | changes_by_layer.get(layer, {})
        for layer in NODE_LAYERS
    }
    mlp = dict(_MLP, widths=[shared["width"]], epochs=shared["epochs"])
    return recipes | {"mlp": mlp}


NODE_RECIPES = {
    "cora": _define_node_recipes(
        dict(
            _CITATION,
            layers=3,
            dropout=0.7,
            epochs=200,
            weight_decay=1e-3,
            decay_on="first-weights",
        ),
        gat=dict(dropout=0.2, residual="linear"),
    ),
    "citeseer": _define_node_recipes(
        dict(_CITATION, layers=3, dropout=0.5, weight_decay=0.01, norm="layer"),
        gcn=dict(layers=2),
        gat=dict(residual="linear"),
        sage=dict(dropout=0.2),
    ),
    "pubmed": _define_node_recipes(
        dict(_CITATION, layers=2, dropout=0.7, weight_decay=5e-4, lr=0.01),
        gat=dict(dropout=0.5),
    ),
    "chameleon": _define_node_recipes(
        dict(width=128, epochs=100, weight_decay=1e-3, dropout=0.7),
        gcn=dict(layers=5, dropout=0.2, lr=0.005, residual="none", norm="none"),
        gat=dict(layers=2),
        sage=dict(layers=4),
    ),
    "squirrel": _define_node_recipes(
        dict(width=64, epochs=100, weight_decay=5e-4, dropout=0.7, input_dropout=0.5),
        gcn=dict(layers=4),
        gat=dict(layers=7, dropout=0.5, lr=0.005),
        sage=dict(layers=3),
    ),
    "amazon-photo": _define_node_recipes(
        dict(
            width=64, epochs=300, weight_decay=5e-5, norm="layer", layers=6, dropout=0.5, lr=0.003
        ),
        gat=dict(layers=3),
        sage=dict(dropout=0.2),
    ),
    "minesweeper": _define_node_recipes(
        dict(width=32, epochs=1000, weight_decay=0.0, layers=15, dropout=0.2), gcn=dict(layers=12)
    ),
    "roman-empire": _define_node_recipes(
        dict(width=96, epochs=600, weight_decay=0.0, projection=True, layers=9, dropout=0.3),
    ),
}
"""By data set, and then by layer."""

MOLECULE_RECIPES = {
    name: {layer: {"layer": layer} for layer in MOLECULE_LAYERS}
    for name in ("freesolv", "esol", "lipophilicity", "tox21")
}
"""As `NODE_RECIPES`. Every layer starts from the defaults of `strong`."""
