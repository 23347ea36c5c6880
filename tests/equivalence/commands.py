"""Batching probes into `bench` commands, most of them as generated TOML studies."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.core.run import Run
from bench.core.study import Measurement
from models.model_file import CustomModelSpec
from tests.equivalence.custom_data import CUSTOM_DATASETS, write_custom_files
from tests.equivalence.probes import CUSTOM_MODEL_DIRECTORY, Probe


def write_input_files(directory: Path) -> None:
    """Create `directory`, with the custom models and data files that commands refer to."""
    shutil.copytree(CUSTOM_MODEL_DIRECTORY, directory, ignore=shutil.ignore_patterns("__pycache__"))
    write_custom_files(directory)


def build_commands(probes: Iterable[Probe], input_directory: Path) -> Iterator[list[str]]:
    """Yield the arguments of the commands that execute `probes`, and write their study files."""
    runs_by_column: dict[tuple[str, str, int, bool], list[Run]] = defaultdict(list)
    measurements_by_study: dict[str, list[Measurement]] = defaultdict(list)
    for probe in probes:
        if isinstance(run := probe.subject, Measurement):
            measurements_by_study[probe.study_name].append(run)
        elif run.world_size > 1:
            devices = ",".join(["cpu"] * run.world_size)
            names = [f"--dataset={run.dataset.name}", f"--model={run.model.name}"]
            yield ["train", *names, "--quick", f"--devices={devices}"]
        else:
            runs_by_column[run.dataset.name, run.split, run.seed, run.quick].append(run)

    paths_by_quick: dict[bool, list[str]] = defaultdict(list)
    for index, runs in enumerate(runs_by_column.values()):
        (path := input_directory / f"probes-{index}.toml").write_text(_format_study(runs))
        paths_by_quick[runs[0].quick].append(str(path))
    for quick, paths in paths_by_quick.items():
        yield ["run", *paths, *(["--quick"] if quick else []), "--devices=cpu"]

    for study_name, measurements in measurements_by_study.items():
        filters = {f"--dataset={each.column.dataset.name}" for each in measurements if each.column}
        filters |= {f"--model={each.row.model.name}" for each in measurements if each.row}
        yield ["run", study_name, *sorted(filters), "--quick", "--devices=cpu"]


def _format_study(runs: list[Run]) -> str:
    """Format a TOML study of `runs`, which share their data set, split and seed."""
    dataset, split, seed = runs[0].dataset, runs[0].split, runs[0].seed
    is_custom = dataset.name in CUSTOM_DATASETS
    document = {
        "seeds": seed + 1,
        "datasets": [dataset.options if is_custom else {"name": dataset.name, "split": split}],
        "models": [
            {"name": _get_model_argument(run), "label": run.id, "settings": run.overrides}
            for run in runs
        ],
    }
    return "".join(f"{key} = {_format_toml(value)}\n" for key, value in document.items())


def _get_model_argument(run: Run) -> str:
    if isinstance(run.model, CustomModelSpec):
        return f"{run.model.file.path.name}:{run.model.file.name}"
    return run.model.name


def _format_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key} = {_format_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_toml, value))}]"
    return json.dumps("none" if value is None else value)
