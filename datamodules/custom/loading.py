"""The registry of file formats, and the conversion of a user's file to a `DatasetSpec`."""

import copy
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules import cache
from datamodules.catalog import CUSTOM_CLASS_PATHS, DATASETS, DatasetSpec
from datamodules.common import atomic
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_json, slugify
from datamodules.custom.messages import format_examples
from datamodules.custom.options import FileOptions
from datamodules.custom.reader import Reader
from datamodules.graph.packed import PackedGraphs
from datamodules.graph.source_rows import attach_source_rows
from datamodules.split_names import MOLECULE_SPLITS
from datamodules.splits import Subsets
from datamodules.task import SEPARATELY_KEYED_EXTRAS, Level

if TYPE_CHECKING:
    from datamodules.base import GraphDataModule

SEED_COUNT = 5
MAX_KFOLD_MOLECULES = 5_000
"""The largest file for which cross-validation is the default. It takes twice as many runs."""
_IDENTIFIER_BY_CLASS_PATH = {path: identifier for identifier, path in CUSTOM_CLASS_PATHS.items()}


@dataclass(frozen=True)
class FileFormat:
    name: str
    """Stored as the `format` of a checkpoint's encoding."""
    reader_path: str
    """The `Reader`, as `module:class`. It is imported on demand, since one needs RDKit."""
    class_path: str
    """The data module, as a value of `CUSTOM_CLASS_PATHS`."""
    level: Level
    has_list_outputs: bool = False
    """Whether a row of the file is a graph with a prediction for each of its nodes."""

    def create_reader(self) -> Reader:
        return pkgutil.resolve_name(self.reader_path)()


FORMATS = {
    file_format.name: file_format
    for file_format in (
        FileFormat(
            name="molecules",
            reader_path="datamodules.custom.molecules:MoleculeReader",
            class_path="datamodules.custom.modules:CustomMolecules",
            level="graph",
        ),
        FileFormat(
            name="tu",
            reader_path="datamodules.custom.tu:TUReader",
            class_path="datamodules.custom.modules:CustomGraphs",
            level="graph",
        ),
        FileFormat(
            name="rna",
            reader_path="datamodules.custom.rna:RNAReader",
            class_path="datamodules.custom.modules:CustomRNA",
            level="node",
            has_list_outputs=True,
        ),
        FileFormat(
            name="network",
            reader_path="datamodules.custom.network:NetworkReader",
            class_path="datamodules.custom.network_module:CustomNetwork",
            level="node",
        ),
    )
}


def detect_format(options: FileOptions) -> FileFormat:
    suffix = Path(options.path.name.lower().removesuffix(".gz")).suffix
    if options.edges:
        return FORMATS["network"]
    if options.path.is_dir() or suffix == ".zip":
        return FORMATS["tu"]
    return FORMATS["rna" if suffix in (".json", ".jsonl", ".ndjson") else "molecules"]


def prepare_file(options: FileOptions) -> tuple[DatasetSpec, list[str]]:
    """Read the file in `options` and cache its arrays.

    Returns:
        The data set, and messages on the selected columns, the dropped rows and the split.
    """
    options.validate()
    file_format = detect_format(options)
    training_input = file_format.create_reader().read_training_input(options)
    targets, split = training_input.targets, slugify(training_input.split)
    encoding = {"format": file_format.name, **training_input.encoding}
    # The positive class of a single target is the second of its `classes`.
    if len(targets.positive_classes) > 1:
        encoding["positive_classes"] = targets.positive_classes
    dataset = DatasetSpec(
        name=_build_dataset_name(options.stem, targets.names),
        label=f"{options.path.resolve().name}: {_format_target_names(targets.names)}",
        target=_IDENTIFIER_BY_CLASS_PATH[file_format.class_path],
        splits={split: ()},
        tags=training_input.tags,
        level=file_format.level,
        metric=targets.metric,
        repeats=SEED_COUNT,
        options={
            "content": training_input.packed.checksum,
            "targets": targets.names,
            "classes": targets.classes,
            "encoding": encoding,
            **_hash_separately_keyed_extras(training_input.packed),
        },
    )
    # Source rows and names affect no score, so they are attached after `content` is computed.
    packed = attach_source_rows(training_input.packed, training_input.rows, training_input.names)
    data, split_name = None, training_input.split
    if not options.split and split == "random" and _is_kfold_default(dataset, packed):
        # Too few groups or examples of a class for ten folds leave the split at random.
        with suppress(InputError):
            data = _build_data_module(replace(dataset, splits={"kfold": ()}), packed)
            split_name = data.split
    data = data or _build_data_module(dataset, packed)
    with atomic.replace_atomically(cache.get_cache_path(data.dataset, data.split)) as path:
        packed.save(path)
    messages = [str(targets), *targets.messages, *training_input.messages]
    messages += [_describe_split(data, split_name), *_describe_untrained_classes(data, packed)]
    return data.dataset, messages


def load_file(path: str | Path, seed: int = 0, **options: Any) -> "GraphDataModule":
    """Create the data module of a user's file. `options` are the other fields of `FileOptions`."""
    if isinstance(options.get("targets"), str):
        options["targets"] = (options["targets"],)
    if options.get("missing") is not None:
        options["missing"] = tuple(map(str, np.ravel(np.array(options["missing"], object))))
    if options.get("edges"):
        options["edges"] = Path(options["edges"])
    dataset, _ = prepare_file(FileOptions(Path(path), **options))
    return dataset.load_class()(dataset, seed=seed)


def _hash_separately_keyed_extras(packed: PackedGraphs) -> dict[str, str]:
    return {
        name: hash_json(np.flatnonzero(array).tolist())
        for name, array in packed.extras.items()
        if name in SEPARATELY_KEYED_EXTRAS and array.any()
    }


def _format_target_names(targets: list[str]) -> str:
    return ", ".join(targets) if len(targets) <= 2 else f"{len(targets)} targets"


def _build_dataset_name(stem: str, targets: list[str]) -> str:
    """Return a name that depends on `targets`, and that equals no built-in name or tag."""
    is_single_word = len(targets) == 1 and re.fullmatch(r"\w+", targets[0])
    suffix = "" if is_single_word else f" {hash_json(targets, 4)}"
    name = slugify(f"{stem} {_format_target_names(targets)}{suffix}")
    reserved_names = {tag for dataset in DATASETS.values() for tag in (dataset.name, *dataset.tags)}
    return f"own-{name}" if name in reserved_names or "-" not in name else name


def _is_kfold_default(dataset: DatasetSpec, packed: PackedGraphs) -> bool:
    return "molecules" in dataset.tags and packed.num_graphs <= MAX_KFOLD_MOLECULES


def _build_data_module(dataset: DatasetSpec, packed: PackedGraphs) -> "GraphDataModule":
    """Require a task with both classes in every subset, without which ROC-AUC is undefined."""
    data = dataset.load_class()(dataset, packed=packed)
    if data.info.task != "binary":
        return data
    has_folds = dataset.has_group_folds(data.split)
    for subsets in _iterate_default_splits(data, packed) if has_folds else [data.subsets]:
        for name, indices in subsets.items():
            y = data.packed.y[indices]
            if not ((y == 0).any(0) & (y == 1).any(0)).any():
                raise InputError(
                    f"{dataset.label}: the {name} subset of the {data.split} split lacks one of "
                    "the two classes. Add examples of the minority class, or choose another "
                    "--split."
                )
    return data


def _iterate_default_splits(data: "GraphDataModule", packed: PackedGraphs) -> Iterator[Subsets]:
    data = copy.copy(data)
    for seed in range(data.dataset.get_seed_count(data.split)):
        data.seed = seed
        yield data.create_splits(packed)


def _describe_split(data: "GraphDataModule", split_name: str) -> str:
    sizes = ", ".join(f"{len(indices):,} {name}" for name, indices in data.subsets.items())
    if split_name in MOLECULE_SPLITS and split_name != "random":
        split_name = f"{split_name}, {MOLECULE_SPLITS[split_name]}"
    return f"Split: {split_name} ({sizes} with seed 0)."


def _describe_untrained_classes(data: "GraphDataModule", packed: PackedGraphs) -> list[str]:
    """Report the classes that are scored, but absent from training under any default seed."""
    if data.info.task == "regression":
        return []
    options, seed_count = data.dataset.options, data.dataset.get_seed_count(data.split)
    y = packed.y.reshape(len(packed.y), -1)
    seeds_by_class = defaultdict(list)
    for seed, subsets in enumerate(_iterate_default_splits(data, packed)):
        train_y, scored_y = y[subsets["train"]], y[np.hstack([subsets["val"], subsets["test"]])]
        for index, target in enumerate(options["targets"]):
            labels = np.setdiff1d(scored_y[:, index], train_y[:, index])
            for label in labels[~np.isnan(labels)].astype(int).tolist():
                names = options["classes"] or ("negative", "positive")
                seeds_by_class[f"{names[label]!r} of {target!r}"].append(str(seed))
    examples = [
        name if len(seeds) == seed_count else f"{name} (seed {', '.join(seeds)})"
        for name, seeds in seeds_by_class.items()
    ]
    if not examples:
        return []
    return [
        f"{len(examples):,} class(es) are in validation or test but not in training, so no model "
        f"can learn them: {format_examples(examples)}"
    ]
