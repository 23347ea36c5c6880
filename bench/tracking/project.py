"""The W&B project: its name, its studies, and the keys under which runs log their scores."""

import os
import re

from bench.core.study import Study
from bench.store.directory import ResultsDirectory
from bench.store.studies import load_studies
from bench.store.tuning import load_tuned_studies
from datamodules.common.errors import InputError


def get_project_name() -> str:
    """Return `WANDB_PROJECT` or the default. It is also the name of a subdirectory."""
    name = os.environ.get("WANDB_PROJECT") or "gnn-bench"
    if re.search(r"[/\\#?%:]|^\.+$", name):
        raise InputError(
            f"WANDB_PROJECT cannot be {name!r}: it must not contain / \\ # ? % or :, "
            "or consist of dots."
        )
    return name


def get_key_prefix(study_name: str, dataset_name: str, split: str) -> str:
    """Dashboard panels select runs by metric key, so each study and data set has a prefix."""
    return f"{study_name}/{dataset_name}_{split}/"


def load_mirrored_studies(directory: ResultsDirectory) -> list[Study]:
    """Return the studies of `directory`, followed by their tuned studies."""
    studies = load_studies(directory)
    return [*studies, *(each for study in studies for each in load_tuned_studies(study, directory))]


def load_study_names_by_config(directory: ResultsDirectory) -> dict[str, list[str]]:
    """Return the names of the studies that contain a run, by its config id.

    The first name becomes the run's W&B group. `overview` repeats other studies, so it is last.
    """
    names: dict[str, dict[str, None]] = {}
    for study in sorted(load_mirrored_studies(directory), key=lambda each: each.name == "overview"):
        study = study.include_previous_columns()
        for run in (*study.list_runs(quick=False), *study.list_runs(quick=True)):
            names.setdefault(run.config_id, {})[study.name] = None
    return {config_id: list(study_names) for config_id, study_names in names.items()}
