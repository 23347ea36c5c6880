"""Resolution of the `split` option, and parsing of a column that names each row's subset."""

from collections.abc import Collection

import numpy as np

from datamodules.common.errors import InputError, make_unknown_name_error
from datamodules.custom.options import FileOptions
from datamodules.custom.table import Column, Table, normalize_header
from datamodules.graph.packed import Array
from datamodules.splits import TEST, TRAIN, VAL

SPLIT_HEADERS = ("split", "set", "subset", "part", "partition")
SUBSET_BY_NAME = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


def resolve_split(
    table: Table, split: str | None, methods: Collection[str] = ("random",)
) -> tuple[str, Column | None]:
    """Resolve `split`, which is one of `methods`, a column name, or None for the default.

    Returns:
        One of `methods` or `column <name>`, and the table's split column. That is returned even if
        a method overrides it, so that the caller can exclude it from features and targets.
    """
    if split and split.lower() not in methods:
        if (column := table.find_column(split)) is None:
            valid_names = [*methods, *(column.name for column in table.columns)]
            raise make_unknown_name_error("split or column", split, valid_names)
        return f"column {column.name}", column
    column = next(filter(_is_split_column, table.columns), None)
    if split:
        return split.lower(), column
    return f"column {column.name}" if column else "random", column


def require_random_split(options: FileOptions, data_name: str) -> str:
    """Return `random`, or raise an `InputError` if `options` has another split."""
    if (options.split or "random").lower() != "random":
        raise InputError(f"{data_name} can be split only at random, not by {options.split!r}.")
    return "random"


def parse_assignment(column: Column, is_labeled: Array) -> Array:
    """Return [rows] `TRAIN`, `VAL` or `TEST`. Unlabeled rows are not parsed, and get `TRAIN`."""
    rows, assignment = np.flatnonzero(is_labeled), np.full(len(is_labeled), TRAIN)
    assignment[rows] = [SUBSET_BY_NAME.get(column.cells[row].lower(), -1) for row in rows.tolist()]
    if (assignment < 0).any():
        invalid_cell = column.describe_cell(int(assignment.argmin()))
        raise InputError(f"{column} must contain train, val or test, but {invalid_cell}.")
    if not {TRAIN, TEST} <= set(assignment[rows]):
        raise InputError(f"{column} needs both train and test rows. Or pass --split random.")
    return assignment


def _is_split_column(column: Column) -> bool:
    return normalize_header(column.name) in SPLIT_HEADERS and any(
        SUBSET_BY_NAME.get(cell.lower()) == TRAIN for cell in set(column.cells)
    )
