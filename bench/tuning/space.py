"""The search spaces. Each model is tuned in those of these settings that it has."""

from typing import Any

from optuna import Trial

from bench.core.run import Run
from models.catalog import BASELINE
from models.settings import ForestSettings

LEARNING_RATE = (1e-4, 3e-2)
WEIGHT_DECAY = (1e-7, 1e-2)
DROPOUT = (0.0, 0.7)
WIDTH_FACTORS = (0.5, 1.0, 2.0)
MAX_FEATURES_RANGE = (0.01, 1.0)
MIN_LEAF = (1, 8)
RECIPE_LR_FACTOR = (1 / 3, 3.0)
RECIPE_DECAY_FACTOR = (0.2, 5.0)
RECIPE_DROPOUT_CHANGE = (-0.2, 0.2)
RECIPE_DEPTH_CHANGE = (-1, 1)
MAX_RECIPE_DROPOUT = 0.8


def is_tunable(run: Run) -> bool:
    """Return False for the baseline, and if `run.overrides` fixes the whole search space."""
    fixed_names = run.overrides.keys()
    has_fixed_width = not fixed_names.isdisjoint({"width", "widths"})
    is_fixed = has_fixed_width and fixed_names >= {"lr", "weight_decay", "dropout"}
    return run.model.name != BASELINE and not is_fixed


def suggest_overrides(trial: Trial, run: Run) -> dict[str, Any]:
    """Sample the overrides of `trial`. Those in `run.overrides` stay fixed."""
    if issubclass(run.model.settings_type, ForestSettings):
        return {
            "bits_tried": round(
                trial.suggest_float("bits_tried", *MAX_FEATURES_RANGE, log=True), 3
            ),
            "min_leaf": trial.suggest_int("min_leaf", *MIN_LEAF, log=True),
            **run.overrides,
        }
    defaults = run.settings.model_dump(mode="json")
    tunable = {name: value for name, value in defaults.items() if name not in run.overrides}
    overrides: dict[str, Any] = {
        name: float(f"{trial.suggest_float(name, *bounds, log=True):.3g}")
        for name, bounds in (("lr", LEARNING_RATE), ("weight_decay", WEIGHT_DECAY))
        if name in tunable
    }
    # A custom model may use these names with any type.
    if type(tunable.get("dropout")) is float:
        overrides["dropout"] = round(trial.suggest_float("dropout", *DROPOUT, step=0.1), 1)
    has_widths = "widths" in tunable.keys() & type(run.settings).model_fields.keys()
    if type(tunable.get("width")) is int or has_widths:
        factor, heads = trial.suggest_categorical("width", WIDTH_FACTORS), defaults.get("heads")
        multiple = heads if type(heads) is int and heads > 0 else 1

        def scale_width(width: int) -> int:
            return multiple * max(1, round(width * factor / multiple))

        if "width" in tunable:
            overrides["width"] = scale_width(tunable["width"])
        else:
            overrides["widths"] = list(map(scale_width, tunable["widths"]))
    return {**overrides, **run.overrides}


def suggest_near_recipe(trial: Trial, run: Run) -> dict[str, Any]:
    """Sample changes relative to the settings of `run`, a run of `strong` or of the MLP.

    Searches with the same seed sample the same changes, until TPE starts to use their scores.
    """
    recipe = run.settings.model_dump(mode="json")
    lr_factor = trial.suggest_float("lr_factor", *RECIPE_LR_FACTOR, log=True)
    decay_factor = trial.suggest_float("decay_factor", *RECIPE_DECAY_FACTOR, log=True)
    dropout_change = trial.suggest_float("dropout_change", *RECIPE_DROPOUT_CHANGE, step=0.1)
    depth_change = trial.suggest_int("depth_change", *RECIPE_DEPTH_CHANGE)
    factors = {"lr": lr_factor, "weight_decay": decay_factor}
    if recipe.get("optimizer") == "muon":
        factors["matrix_lr"] = lr_factor
    overrides: dict[str, Any] = {k: float(f"{recipe[k] * factors[k]:.3g}") for k in factors}
    dropout = recipe["dropout"] + dropout_change
    overrides["dropout"] = round(min(max(0.0, dropout), MAX_RECIPE_DROPOUT), 2)
    if "widths" in recipe:
        overrides["widths"] = recipe["widths"][:1] * max(1, len(recipe["widths"]) + depth_change)
    else:
        overrides["layers"] = max(1, recipe["layers"] + depth_change)
    return {**run.overrides, **overrides}
