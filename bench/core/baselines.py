"""The studies of strong baselines, whose settings come from the committed searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bench.core.recipes import MOLECULE_RECIPES, NODE_RECIPES, Settings
from bench.core.run import FIRST_DEVELOPMENT_SEED, Run
from bench.core.search_results import DatasetSearch
from bench.core.study import Claim, Column, Row, Study
from datamodules.catalog import DATASETS
from models.catalog import MODELS, ModelSpec

TRIAL_COUNT = 4
"""The budget of each row on each data set."""
SEARCH_SEEDS = (FIRST_DEVELOPMENT_SEED, FIRST_DEVELOPMENT_SEED + 1)
"""A trial's score is the mean of its validation scores under these seeds."""
UNTUNED_SUFFIX = " (untuned)"
QUICK_SETTINGS: dict[str, Settings] = {
    "strong": dict(epochs=2, width=16, layers=2),
    "mlp": dict(epochs=2, widths=[16]),
    "ensemble": dict(epochs=1, members=2),
}
"""By model."""


def get_model(recipe_name: str) -> ModelSpec:
    """Return the model of a recipe, whose name is `mlp` or a layer of `strong`."""
    return MODELS["mlp" if recipe_name == "mlp" else "strong"]


def get_row_label(recipe_name: str) -> str:
    return "MLP" if recipe_name == "mlp" else f"{recipe_name.upper()} layer"


@dataclass(frozen=True)
class Baselines:
    """The rows of one study that are searched."""

    name: str
    title: str
    split: str
    recipes: Mapping[str, Mapping[str, Settings]]
    """By data set, and then by recipe name."""

    def list_recipe_runs(self, dataset_name: str) -> dict[str, Run]:
        """Return the first trial of each search on a data set, by recipe name."""
        return {
            name: Run(DATASETS[dataset_name], self.split, get_model(name), SEARCH_SEEDS[0], recipe)
            for name, recipe in self.recipes[dataset_name].items()
        }

    def build_row(self, recipe_name: str, searches: Mapping[str, DatasetSearch]) -> Row:
        model, settings = get_model(recipe_name), {}
        for name, recipes in self.recipes.items():
            search = searches.get(name)
            settings[name] = search.rows[recipe_name].settings if search else recipes[recipe_name]
        return Row(
            get_row_label(recipe_name),
            model,
            dataset_settings=settings,
            quick_settings=QUICK_SETTINGS[model.name],
        )

    def build_study(self, searches: Mapping[str, DatasetSearch], notes: Sequence[str]) -> Study:
        """Build the study. The label of a column without a search ends in `UNTUNED_SUFFIX`."""
        columns = [
            Column(
                dataset.label + ("" if name in searches else UNTUNED_SUFFIX), dataset, self.split
            )
            for name, dataset in DATASETS.items()
            if name in self.recipes
        ]
        recipe_names = next(iter(self.recipes.values()))
        tuning_note = (
            "In each column, every layer has the best of the same number of validation trials "
            "under development seeds. What is marked untuned has had no search, and a model added "
            "with --model has its defaults."
        )
        return Study(
            self.name,
            self.title,
            [self.build_row(name, searches) for name in recipe_names],
            columns,
            tables={f"{self.name}-settings": "bench.report.tables.searches:build_search_table"},
            notes=[*notes, tuning_note],
            control=get_row_label("gcn"),
        )


NODE_BASELINES = Baselines(
    "node-baselines", "Strong baselines for node classification", "public", NODE_RECIPES
)
MOLECULE_BASELINES = Baselines(
    "molecule-baselines", "Strong baselines for molecular properties", "kfold", MOLECULE_RECIPES
)
BASELINES = {baselines.name: baselines for baselines in (NODE_BASELINES, MOLECULE_BASELINES)}


def build_node_study(searches: Mapping[str, DatasetSearch]) -> Study:
    return NODE_BASELINES.build_study(
        searches, ["Each layer is in the backbone of the model strong."]
    )


def build_molecule_study(searches: Mapping[str, DatasetSearch]) -> Study:
    gcn_row = MOLECULE_BASELINES.build_row("gcn", searches)
    matched_row = replace(
        gcn_row, label="EGCN layer, GCN's settings", variants=({"layer": "egcn"},)
    )
    ensemble = MODELS["ensemble"]
    ensemble_row = Row(
        ensemble.label + UNTUNED_SUFFIX, ensemble, quick_settings=QUICK_SETTINGS[ensemble.name]
    )
    notes = [
        "Each layer is in the backbone of the model strong.",
        "EGCN's equations are our reconstruction from its paper's prose.",
        f"{matched_row.label} differs from the GCN layer only by its learned edge weights.",
    ]
    study = MOLECULE_BASELINES.build_study(searches, notes)
    claim = Claim(
        "EGCN's edge channels beat the GCN layer when everything else is equal",
        "Our control for Yang et al. 2022, tested on our reconstruction of EGCN",
        [(matched_row.label, gcn_row.label)],
    )
    return replace(study, rows=[*study.rows, matched_row, ensemble_row], claims=[claim])
