"""The built-in data sets. To add one, write a data module and add an entry to `DATASETS`."""

import json
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.common.errors import InputError, look_up_name
from datamodules.download import RawFile
from datamodules.split_names import DEEPCHEM_SPLITS, FOLD_COUNT, FOLD_SPLITS, MOLECULE_SPLITS
from datamodules.task import ACCURACY, AUC, MCRMSE, RMSE, Level, Metric

if TYPE_CHECKING:
    from datamodules.base import GraphDataModule

FINGERPRINTED = False
CUSTOM_CLASS_PATHS = {
    "datamodules.own.modules:OwnMolecules": "datamodules.custom.modules:CustomMolecules",
    "datamodules.own.modules:OwnGraphs": "datamodules.custom.modules:CustomGraphs",
    "datamodules.own.modules:OwnRNA": "datamodules.custom.modules:CustomRNA",
    "datamodules.own.modules:OwnData": "datamodules.custom.network_module:CustomNetwork",
}
"""The data modules of users' files, by the identifier that record keys and studies store."""


@dataclass(frozen=True)
class DatasetSpec:
    """A data set's raw files, splits and metric. Using it imports no data module."""

    name: str
    label: str
    target: str
    """The stored identifier of its data module: `module:class`, or a `CUSTOM_CLASS_PATHS` key."""
    splits: Mapping[str, tuple[RawFile, ...]]
    """The raw files that each split needs. The first split is the default."""
    tags: tuple[str, ...]
    level: Level
    metric: Metric
    repeats: int
    """The default seed count. See `get_seed_count`."""
    unit: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Parameters for the data module. They are part of cache keys and record keys."""

    @property
    def class_path(self) -> str:
        """Its LightningDataModule, as `module:class`."""
        return CUSTOM_CLASS_PATHS.get(self.target, self.target)

    @property
    def is_single_graph(self) -> bool:
        """Whether the data is one graph, whose nodes are split."""
        return not {"citation", "network"}.isdisjoint(self.tags)

    def resolve_split(self, name: str | None = None) -> str:
        """Validate `name` and return it in lowercase, or return the default split."""
        if name and name.lower() not in self.splits:
            raise InputError(
                f"{self.name} has no split {name!r}. Choose from: {', '.join(self.splits)}."
            )
        return name.lower() if name else next(iter(self.splits))

    def get_tags(self, split: str) -> tuple[str, ...]:
        """Return the tags that select a model's default settings, from general to specific."""
        # The tag `public` selects the papers' settings for Planetoid's splits.
        if split == "public" and "citation" not in self.tags:
            return (*self.tags, self.name)
        return (*self.tags, self.name, split)

    def has_group_folds(self, split: str) -> bool:
        """Return whether `split` is `splits.split_group_kfold`, which takes any number of seeds."""
        return split in FOLD_SPLITS and "molecules" in self.tags

    def get_seed_count(self, split: str) -> int:
        """Return the seed count of a full study. For one of `FOLD_SPLITS` it is the fold count."""
        return FOLD_COUNT if self.has_group_folds(split) else self.repeats

    def get_identity(self, split: str) -> dict[str, Any]:
        """Return everything except the code that determines the prepared arrays."""
        checksums = {raw_file.name: raw_file.sha256 for raw_file in self.splits[split]}
        identity: dict[str, Any] = {"files": checksums, "options": dict(self.options)}
        return identity | {"splitter": split} if split in DEEPCHEM_SPLITS else identity

    def load_class(self) -> "type[GraphDataModule]":
        return pkgutil.resolve_name(self.class_path)


def load(name: str, split: str | None = None, seed: int = 0, **options: Any) -> "GraphDataModule":
    """Create the data module of the data set `name`. `options` are passed to `GraphDataModule`."""
    dataset = look_up_name("data set", name, DATASETS)
    return dataset.load_class()(dataset, split, seed, **options)


_CHECKSUMS = {
    name: checksum
    for line in Path(__file__).with_name("checksums.txt").read_text().splitlines()
    for checksum, name in [line.split()]
}
_MOLECULENET = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"
_GITHUB = "https://raw.githubusercontent.com"
_PLANETOID = f"{_GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_DEGSCORE = f"{_GITHUB}/eternagame/DegScore/2d56eaf5f560687f94f22fb8619a621dc2b798d8"
_KAGGLE = f"{_GITHUB}/eternagame/KaggleOpenVaccine/36ab118836ec3afdcfc551ee97b584fa44018cee/data"
_ERRICA = f"{_GITHUB}/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460"
_SHCHUR = f"{_GITHUB}/shchur/gnn-benchmark/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz"
_LUO = f"{_GITHUB}/LUOyk1999/tunedGNN/23f9604e8b13a9a6d3faa2f691cd844006979153/medium_graph/data"
_PLATONOV = (
    f"{_GITHUB}/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318/data"
)
_TEMPORAL = (
    f"{_GITHUB}/benedekrozemberczki/pytorch_geometric_temporal"
    "/adefe44265ad8faf239fd6cf3b59b95ca3ee60aa"
)


def _define_raw_file(
    url: str, name: str = "", normalize_content: Callable[[bytes], bytes] = bytes
) -> RawFile:
    name = name or url.rpartition("/")[2].removesuffix(".gz")
    return RawFile(name, url, _CHECKSUMS[name], normalize_content)


def _define_citation_dataset(name: str, label: str, *linqs_splits: str) -> DatasetSpec:
    archive_url = f"https://linqs-data.soe.ucsc.edu/public/lbc/{name}.tgz"
    splits = {
        split: tuple(_define_raw_file(archive_url, f"{name}.{end}") for end in ("content", "cites"))
        for split in linqs_splits
    }
    splits["public"] = tuple(
        _define_raw_file(f"{_PLANETOID}/ind.{name}.{suffix}")
        for suffix in ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
    )
    return DatasetSpec(
        name=name,
        label=label,
        target="datamodules.citation:Citation",
        splits=splits,
        tags=("citation",),
        level="node",
        metric=ACCURACY,
        repeats=10,
    )


def _define_npz_dataset(label: str, metric: Metric, *urls: str) -> DatasetSpec:
    return DatasetSpec(
        name=label.lower().replace(" ", "-"),
        label=label,
        target="datamodules.npz_graph:NpzGraph",
        splits={"public": tuple(map(_define_raw_file, urls))},
        tags=("network",),
        level="node",
        metric=metric,
        repeats=10,
    )


def _define_molecule_dataset(
    label: str, file_name: str, size: str, metric: Metric, unit: str, *targets: str
) -> DatasetSpec:
    raw_files = (_define_raw_file(f"{_MOLECULENET}/{file_name}"),)
    return DatasetSpec(
        name=label.lower(),
        label=label,
        target="datamodules.molecules:Molecules",
        splits=dict.fromkeys(MOLECULE_SPLITS, raw_files),
        tags=("molecules", f"{size}-molecule-set"),
        level="graph",
        metric=metric,
        repeats=5,
        unit=unit,
        options={"targets": targets},
    )


def _define_motif_dataset(motif: str) -> DatasetSpec:
    return DatasetSpec(
        name=f"motif-{motif}",
        label=f"{motif.capitalize()} motif",
        target="datamodules.motifs:Motifs",
        splits={"random": ()},
        tags=("graphs", "motifs"),
        level="graph",
        metric=ACCURACY,
        repeats=5,
        options={"motif": motif},
    )


def _define_tu_dataset(label: str, *optional_tables: str, folds_path: str = "") -> DatasetSpec:
    archive_url = f"https://www.chrsmrrs.com/graphkerneldatasets/{label}.zip"
    table_names = ("A", "graph_indicator", "graph_labels", *optional_tables)
    raw_files = [_define_raw_file(archive_url, f"{label}_{name}.txt") for name in table_names]
    if folds_path:
        raw_files.append(_define_raw_file(f"{_ERRICA}/data_splits/{folds_path}_splits.json"))
    return DatasetSpec(
        name=label.lower(),
        label=label,
        target="datamodules.tu:TU",
        splits={"kfold": tuple(raw_files)},
        tags=("graphs", "tu"),
        level="graph",
        metric=ACCURACY,
        repeats=10,
    )


RNA_TARGETS = ("reactivity", "deg_Mg_pH10", "deg_pH10", "deg_Mg_50C", "deg_50C")


def _normalize_rna_records(content: bytes) -> bytes:
    """Return the rows with signal-to-noise above 1 as canonical JSON, equal for every mirror."""
    rows = [json.loads(line) for line in content.splitlines() if line.strip()]
    records = [
        {name: row[name] for name in ("id", "sequence", "structure", "predicted_loop_type")}
        | {name: [round(value, 6) + 0.0 for value in row[name]] for name in RNA_TARGETS}
        | {"SN_filter": int(row["SN_filter"])}
        for row in sorted(rows, key=lambda row: row["index"])
        if row["signal_to_noise"] > 1
    ]
    return json.dumps(records).encode()


_TOX21_TASKS = (
    *("NR-AR", "NR-AR-LBD", "NR-AhR", "NR-Aromatase", "NR-ER", "NR-ER-LBD", "NR-PPAR-gamma"),
    *("SR-ARE", "SR-ATAD5", "SR-HSE", "SR-MMP", "SR-p53"),
)
_ESOL_TARGET = "measured log solubility in mols per litre"
_OPENVACCINE_FILES = (
    _define_raw_file(
        f"{_DEGSCORE}/ReproduceDegScore/train.json", normalize_content=_normalize_rna_records
    ),
    _define_raw_file(
        f"{_KAGGLE}/Kaggle_RYOS_data/Kaggle_RYOS_testset.json.zip", "reshaped_test_data.json.zip"
    ),
    _define_raw_file(f"{_KAGGLE}/nullrecurrent_cleaned_12Aug2021.json.zip"),
)
MOTIFS = ("caveman", "cycle", "grid", "ladder", "star")

DATASETS = {
    dataset.name: dataset
    for dataset in (
        _define_citation_dataset("cora", "Cora", "sparse", "dense"),
        _define_citation_dataset("citeseer", "Citeseer", "sparse", "dense"),
        _define_citation_dataset("pubmed", "PubMed"),
        _define_npz_dataset(
            "Amazon Photo",
            ACCURACY,
            f"{_SHCHUR}/amazon_electronics_photo.npz",
            f"{_LUO}/amazon-photo_split.npz",
        ),
        _define_npz_dataset("Roman-empire", ACCURACY, f"{_PLATONOV}/roman_empire.npz"),
        _define_npz_dataset("Minesweeper", AUC, f"{_PLATONOV}/minesweeper.npz"),
        _define_npz_dataset("Chameleon", ACCURACY, f"{_PLATONOV}/chameleon_filtered.npz"),
        _define_npz_dataset("Squirrel", ACCURACY, f"{_PLATONOV}/squirrel_filtered.npz"),
        _define_molecule_dataset("Tox21", "tox21.csv.gz", "large", AUC, "", *_TOX21_TASKS),
        _define_molecule_dataset("FreeSolv", "SAMPL.csv", "small", RMSE, "kcal/mol", "expt"),
        _define_molecule_dataset(
            "Lipophilicity", "Lipophilicity.csv", "large", RMSE, "log D", "exp"
        ),
        _define_molecule_dataset(
            "ESOL", "delaney-processed.csv", "small", RMSE, "log mol/L", _ESOL_TARGET
        ),
        *map(_define_motif_dataset, MOTIFS),
        DatasetSpec(
            name="openvaccine",
            label="OpenVaccine",
            target="datamodules.openvaccine:OpenVaccine",
            splits={"kfold": _OPENVACCINE_FILES},
            tags=("rna",),
            level="node",
            metric=MCRMSE,
            repeats=5,
            options={"targets": RNA_TARGETS},
        ),
        _define_tu_dataset("MUTAG", "node_labels", "edge_labels"),
        _define_tu_dataset("PROTEINS", "node_labels", folds_path="CHEMICAL/PROTEINS_full"),
        _define_tu_dataset(
            "ENZYMES", "node_labels", "node_attributes", folds_path="CHEMICAL/ENZYMES"
        ),
        _define_tu_dataset("IMDB-BINARY", folds_path="COLLABORATIVE_DEGREE/IMDB-BINARY"),
        DatasetSpec(
            name="chickenpox",
            label="Chickenpox",
            target="datamodules.chickenpox:Chickenpox",
            splits={"time": (_define_raw_file(f"{_TEMPORAL}/dataset/chickenpox.json"),)},
            tags=("series",),
            level="node",
            metric=RMSE,
            repeats=5,
            unit="standard deviations",
        ),
    )
}
