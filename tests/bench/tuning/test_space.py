from dataclasses import replace

import optuna

from bench.core.baselines import BASELINES
from bench.core.matrix import STUDIES
from bench.core.run import Run
from bench.tuning.space import is_tunable, suggest_near_recipe, suggest_overrides
from datamodules import DATASETS
from models import MODELS


def test_suggest_overrides_gives_valid_settings_and_keeps_existing_overrides():
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    optuna_study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    runs = {run.id: run for study in STUDIES.values() for run in study.list_runs(seed_count=1)}
    overridden_run = Run(DATASETS["esol"], "random", MODELS["gat"], 0, {"lr": 0.5, "widths": [8]})
    for run in filter(is_tunable, (*runs.values(), overridden_run)):
        trial_run = replace(run, overrides=suggest_overrides(optuna_study.ask(), run))
        assert trial_run.overrides.items() >= run.overrides.items()
        assert trial_run.settings != run.settings


def test_run_with_fixed_search_space_is_not_tunable():
    assert not any(map(is_tunable, STUDIES["node-baselines"].list_runs(seed_count=1)))


def test_suggest_near_recipe_gives_valid_settings_within_declared_ranges():
    optuna_study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for baselines in BASELINES.values():
        for run in (
            r for name in baselines.recipes for r in baselines.list_recipe_runs(name).values()
        ):
            recipe = run.settings.model_dump()
            trial_run = replace(run, overrides=suggest_near_recipe(optuna_study.ask(), run))
            settings = trial_run.settings.model_dump()
            changed = {name for name in recipe if settings[name] != recipe[name]}
            assert changed <= {"lr", "matrix_lr", "weight_decay", "dropout", "layers", "widths"}
            assert 0.33 < settings["lr"] / recipe["lr"] < 3.02
            assert abs(settings["dropout"] - recipe["dropout"]) < 0.21
