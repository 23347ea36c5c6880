"""The reader for graphs in the TU format, as a zip archive or a directory."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from datamodules.common.errors import InputError
from datamodules.custom import limits, missing_codes
from datamodules.custom.files import check_archive_size, decode_text, read_file
from datamodules.custom.options import FileOptions
from datamodules.custom.reader import (
    Encoding,
    FeaturizedChunk,
    PredictionInput,
    Reader,
    TrainingInput,
)
from datamodules.custom.split_column import require_random_split
from datamodules.custom.targets import Targets
from datamodules.graph.packed import Array, PackedGraphs, find_unique_rows
from datamodules.tu import discretize_edge_attributes, pack_tables, standardize_attributes
from datamodules.tu_format import LABEL_TABLES, get_table_name, parse_tables, split_label_columns

REQUIRED_TABLES = ("A", "graph_indicator")


class TUReader(Reader):
    def read_training_input(self, options: FileOptions) -> TrainingInput:
        split, tables = require_random_split(options, "TU graphs"), _read_tables(options.path)
        targets = _parse_targets(tables, options)
        rows = np.arange(len(targets.y))
        _check_parallel_edges(tables, options.path.name)
        packed = pack_tables(tables, targets.select_labels(rows))
        messages = [f"Read {', '.join(tables)}."]
        messages += [f"{count:,} {note}." for note, count in packed.notes.items()]
        if loop_count := np.count_nonzero(np.diff(tables["A"]) == 0):
            messages.append(f"{loop_count:,} self-loop(s) dropped.")
        if unlabeled_count := np.count_nonzero(~targets.is_labeled):
            messages.append(f"{unlabeled_count:,} graph(s) without a target are in no subset.")
        groups = np.where(targets.is_labeled, rows, -1)
        packed = replace(packed, extras=packed.extras | {"group": groups})
        return TrainingInput(packed, targets, split, messages, rows, tags=("graphs", "tu"))

    def read_prediction_input(
        self, options: FileOptions, encoding: Encoding, extras: Collection[str]
    ) -> PredictionInput:
        tables, vocabularies = _read_tables(options.path), encoding["labels"]
        graph_ids, node_batch = np.unique(tables["graph_indicator"][:, 0], return_inverse=True)
        widths = {
            "node_attributes": len(encoding["centre"]),
            "edge_attributes": len(encoding.get("edge_bounds", ())),
        } | {name: sum(key.startswith(name) for key in vocabularies) for name in LABEL_TABLES}
        tables, messages = _select_feature_tables(tables, widths, options.path.name)
        _check_parallel_edges(tables, options.path.name)

        reasons: dict[int, str] = {}
        batches = {"node": node_batch, "edge": node_batch[tables["A"][:, 0] - 1]}
        for name, column in split_label_columns(tables).items():
            rejected_rows = batches[name.partition("_")[0]][~np.isin(column, vocabularies[name])]
            reason = f"with {name} that training did not see"
            reasons |= dict.fromkeys(rejected_rows.tolist(), reason)
        packed = pack_tables(tables, np.zeros((0, 1)), vocabularies)
        load_chunk = partial(FeaturizedChunk, packed, range(len(graph_ids)), reasons)
        return PredictionInput([("graph", graph_ids.tolist())], [load_chunk], messages)

    def apply_encoding(self, packed: PackedGraphs, encoding: Encoding) -> PackedGraphs:
        mean, std = np.array(encoding["centre"]), np.array(encoding["scale"])
        packed = standardize_attributes(packed, mean, std)
        return discretize_edge_attributes(packed, encoding.get("edge_bounds", []))


def _parse_targets(tables: dict[str, Array], options: FileOptions) -> Targets:
    """Use `graph_labels` as classes or, for regression, `graph_attributes` if it exists."""
    file_name = options.path.name
    if options.targets:
        raise InputError("TU graphs take no --target: their graph_labels file has the classes.")
    is_regression = options.task == "regression" or "graph_labels" not in tables
    name = "graph_attributes" if is_regression and "graph_attributes" in tables else "graph_labels"
    if (y := tables.get(name)) is None:
        raise InputError(f"{file_name} has no file that ends in _graph_labels.txt.")
    values = missing_codes.clear_values(y, options.missing).astype(float)
    messages = []
    if name == "graph_labels" and "graph_attributes" in tables:
        messages.append("graph_attributes is not used; --task regression makes it the target.")
    # All columns of classes share one set of values, whereas each attribute has its own scale.
    for column in values.T if is_regression else [values]:
        code = missing_codes.find_numeric_code(column.astype(np.float32))
        task = "regression" if is_regression else "multiclass"
        messages += missing_codes.check_code(code, f"{file_name}: {name}", options.task, task)
    stem = "attribute" if is_regression else "label"
    names = [f"{stem}_{index}" for index in range(y.shape[1])] if y.shape[1] > 1 else [stem]
    if is_regression:
        return Targets(names, "regression", values, messages=messages)
    classes = np.unique(y[~np.isnan(values)])
    limits.check_limit(len(classes), limits.MAX_CLASSES, "classes", file_name)
    if len(classes) < 2 or (options.task == "binary" and len(classes) > 2):
        raise InputError(f"{file_name} has {len(classes)} class(es) of graphs.")
    indices = np.where(np.isnan(values), np.nan, np.searchsorted(classes, y))
    if len(names) == 1:
        return Targets(names, options.task or "multiclass", indices, [*map(str, classes)], messages)
    if len(classes) > 2:
        raise InputError(
            f"{file_name}: the {len(names)} columns of graph_labels must be binary, but have "
            f"{len(classes)} different values. Keep one column, or pass --task regression."
        )
    return Targets(names, "binary", indices, messages=messages)


def _select_feature_tables(
    tables: dict[str, Array], widths: dict[str, int], file_name: str
) -> tuple[dict[str, Array], list[str]]:
    """Keep the `widths` columns of each table that a model reads, and report the others."""
    selected, messages = {name: tables[name] for name in REQUIRED_TABLES}, []
    for name, width in widths.items():
        if width and name not in tables:
            raise InputError(f"The model reads {name}, which {file_name} lacks.")
        actual_width = tables[name].shape[1] if name in tables else 0
        if actual_width < width or (0 < width < actual_width and name not in LABEL_TABLES):
            raise InputError(
                f"The model reads {width} column(s) of {name}, but {file_name} has {actual_width}."
            )
        if actual_width > width:
            messages.append(f"The model reads {width} of the {actual_width} column(s) of {name}.")
        if width:
            selected[name] = tables[name][:, :width]
    return selected, messages


def _check_parallel_edges(tables: dict[str, Array], file_name: str) -> None:
    """Require equal labels and attributes of repeated edges, since only one of them is kept."""
    for name in [name for name in tables if name.startswith("edge_")]:
        first_lines, inverse = find_unique_rows(tables["A"])
        differs = (tables[name] != tables[name][first_lines[inverse]]).any(1)
        if len(lines := np.flatnonzero(differs & np.diff(tables["A"]).any(1))):
            raise InputError(
                f"{file_name}: edges {first_lines[inverse[lines[0]]] + 1} and {lines[0] + 1} of A "
                f"join the same nodes, but differ in {name}. Merge them into one edge, with a "
                "column for each kind of label or attribute."
            )


def _read_tables(path: Path) -> dict[str, Array]:
    """Return the tables by name, after checking that they are consistent with each other."""
    tables = parse_tables(_read_texts(path))
    if missing_tables := [name for name in REQUIRED_TABLES if name not in tables]:
        raise InputError(
            f"{path.name} has no file that ends in _{missing_tables[0]}.txt, "
            "which the TU format requires."
        )
    graph_ids, edges = tables["graph_indicator"][:, 0], tables["A"]
    node_count = len(graph_ids)
    limits.check_limit(node_count, limits.MAX_NODES, "nodes", path.name)
    if tables["graph_indicator"].shape[1] > 1:
        raise InputError(f"{path.name}: each line of graph_indicator must name one graph.")
    if (np.diff(graph_ids) < 0).any():
        raise InputError(f"{path.name}: graph_indicator must list the graphs in ascending order.")
    if edges.shape[1] != 2 or edges.min() < 1 or edges.max() > node_count:
        raise InputError(f"{path.name}: each line of A must name two nodes, 1 to {node_count}.")
    if len(crossing_edges := np.flatnonzero(np.diff(graph_ids[edges - 1]))):
        raise InputError(f"{path.name}: edge {crossing_edges[0] + 1} of A joins two graphs.")
    counts = {"node": node_count, "edge": len(edges), "graph": len(np.unique(graph_ids))}
    for name, table in tables.items():
        unit = name.partition("_")[0]
        if name not in REQUIRED_TABLES and len(table) != counts[unit]:
            raise InputError(
                f"{path.name}: {name} has {len(table)} lines for {counts[unit]} {unit}s."
            )
    value_count = 0
    for name, column in split_label_columns(tables).items():
        label_count = len(np.unique(column))
        limits.check_limit(label_count, limits.MAX_CLASSES, f"different {name}", path.name)
        value_count += label_count * len(column)
    limits.check_limit(value_count, limits.MAX_FEATURE_VALUES, "one-hot values", path.name)
    return tables


def _read_texts(path: Path) -> dict[str, str]:
    """Return the TU files in `path` by base name, checking the node limit before any is parsed."""
    texts: dict[str, str] = {}
    for name, content in _iterate_files(path):
        if (table_name := get_table_name(name)) in map(get_table_name, texts):
            raise InputError(
                f"{path.name} contains several data sets. Put each in its own directory."
            )
        if table_name not in ("A", "edge_labels", "edge_attributes"):
            unit = f"nodes or graphs in {name}"
            limits.check_limit(content.count(b"\n"), limits.MAX_NODES, unit, path.name)
        texts[name] = decode_text(content, name)
    return texts


def _iterate_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the base name and content of each TU file in the directory or archive `path`."""
    try:
        if path.is_dir():
            paths = sorted(path.glob("*.txt")) or sorted(path.glob("*/*.txt"))
            paths = [file for file in paths if _is_tu_file(file.name)]
            byte_count = sum(file.stat().st_size for file in paths)
            limits.check_limit(byte_count, limits.MAX_FILE_BYTES, "bytes", path.name)
            yield from ((file.name, read_file(file)) for file in paths)
            return
        with zipfile.ZipFile(path) as archive:
            check_archive_size(archive, path.name)
            for member in filter(_is_tu_file, archive.namelist()):
                yield PurePosixPath(member).name, archive.read(member)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a directory or zip archive of TU graphs: {error}."
        ) from None


def _is_tu_file(name: str) -> bool:
    return get_table_name(name) is not None and not PurePosixPath(name).name.startswith(".")
