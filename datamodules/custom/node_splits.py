"""The splits in a node table: columns of subset names, and masks such as `train_mask`."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from datamodules.common.errors import InputError
from datamodules.custom import cells
from datamodules.custom.split_column import SUBSET_BY_NAME, parse_assignment, resolve_split
from datamodules.custom.table import Column, Table, format_column_names, normalize_header
from datamodules.graph.packed import Array
from datamodules.splits import TEST, TRAIN, VAL

UNASSIGNED = -1
"""In an assignment, a node that is in no subset."""
_MASKS = "masks"
_MASK_AFFIX = "masks?|set|split|idx|index"
_MASK_HEADER = re.compile(
    rf"((?P<prefix>is|in|{_MASK_AFFIX})[ .]?)?(?P<subset>{'|'.join(SUBSET_BY_NAME)})"
    rf"([ .]?(?P<suffix>{_MASK_AFFIX}))?[ .]?(?P<number>\d*)"
)
_UNASSIGNED_NAME = re.compile(r"unlabell?ed|unassigned|unused|none", re.IGNORECASE)
_OTHER_SPLIT_HEADER = re.compile(
    r"(split|((k|cv)[ .]?)?fold)([ .]?(id|idx|index))?[ .]?\d*"
    rf"|({_MASK_AFFIX})[ .]?({_UNASSIGNED_NAME.pattern})"
    rf"|({_UNASSIGNED_NAME.pattern})[ .]?({_MASK_AFFIX})"
)
"""Columns that describe a split but do not define its subsets, such as `fold`."""
_MAX_SPLIT_VALUES = 10
"""A column with more distinct values is text, even if `train` and `test` are among them."""
_TRUE_VALUES = ("true", "1", "1.0", "1,0", "yes", "t", "y")
_FALSE_VALUES = ("false", "0", "0.0", "0,0", "no", "f", "n", "")


class NodeSplits(NamedTuple):
    name: str
    sources: list[Column | dict[int, Column]]
    """For each of the selected splits, its column, or its masks by subset. Empty if `random`."""
    columns: list[Column]
    """All columns that describe a split, whether it is selected or not."""

    def parse_assignments(self, is_labeled: Array) -> Array:
        """Return [rows, splits] `TRAIN`, `VAL`, `TEST` or `UNASSIGNED`."""
        return np.column_stack(
            [
                _parse_masks(source, is_labeled)
                if isinstance(source, dict)
                else _parse_subset_names(source, is_labeled)
                for source in self.sources
            ]
        )


def find_node_splits(table: Table, split: str | None, targets: Collection[str]) -> NodeSplits:
    """Resolve the option `split`. Columns that differ only in a final number form one series.

    Args:
        targets: the names of the target columns, since a protein's `fold` may be a label.
    """
    series: dict[str, dict[int, Column | dict[int, Column]]] = defaultdict(dict)
    columns = [column for column in table.columns if _has_subset_names(column)]
    for column in columns:
        stem = column.name.rstrip("0123456789")
        series[f"column {stem}"][int(column.name[len(stem) :] or -1)] = column
    masks_by_number = _find_masks(table)
    for number, masks in masks_by_number.items():
        series[_MASKS][number] = masks
        columns += masks.values()
    candidates = list(columns)
    columns += [
        column
        for column in table.columns
        if _OTHER_SPLIT_HEADER.fullmatch(normalize_header(column.name))
        if normalize_header(column.name) not in map(normalize_header, targets)
    ]
    name, selected = resolve_split(
        table, split, ("random", _MASKS) if _MASKS in series else ("random",)
    )
    columns += filter(None, [selected])
    if split and name == "random":
        return NodeSplits(name, [], columns)
    if selected and name != _MASKS:
        groups = [masks for masks in masks_by_number.values() if selected in masks.values()]
        return NodeSplits(name, [groups[0] if groups else selected], columns)
    if len(series) > 1 and not split:
        raise InputError(
            f"{table.path.name} has several splits: {format_column_names(candidates)}. Name a "
            "column with --split, or pass --split random."
        )
    if not series:
        return NodeSplits(name, [], columns)
    name = _MASKS if split else next(iter(series))
    sources = [source for _, source in sorted(series[name].items())]
    if len(sources) == 1 and isinstance(sources[0], Column):
        name = f"column {sources[0].name}"
    return NodeSplits(name, sources, columns)


def _has_subset_names(column: Column) -> bool:
    """Return whether `column` has `train` and `test`, or only `train` and `val`."""
    if len(set(map(str.lower, column.sample_cells()))) > _MAX_SPLIT_VALUES:
        return False
    names = pc.utf8_lower(column.array).unique()
    if len(names) > _MAX_SPLIT_VALUES:
        return False
    subsets = {SUBSET_BY_NAME.get(name) for name in names.to_pylist() if not _is_unassigned(name)}
    return subsets >= {TRAIN, TEST} or subsets == {TRAIN, VAL}


def _is_unassigned(cell: str) -> bool:
    return cells.is_missing(cell) or bool(_UNASSIGNED_NAME.fullmatch(cell))


def _find_masks(table: Table) -> dict[int, dict[int, Column]]:
    """Return the masks by their split's number and by subset.

    A column that is named just `valid` or `test` may be an attribute, so it needs a `train` column.
    """
    masks: dict[int, dict[int, Column]] = defaultdict(dict)
    numbers = set()
    for column in table.columns:
        if match := _MASK_HEADER.fullmatch(normalize_header(column.name)):
            values = set(pc.utf8_lower(column.array).unique().to_pylist())
            if re.search("mask|idx", match[0]) or values <= {*_TRUE_VALUES, *_FALSE_VALUES}:
                number, subset = int(match["number"] or -1), SUBSET_BY_NAME[match["subset"]]
                masks[number][subset] = column
                is_qualified = match["prefix"] or match["suffix"]
                if "mask" in match[0] or (is_qualified and subset in (TRAIN, TEST)):
                    numbers.add(number)
    return {
        number: columns
        for number, columns in masks.items()
        if number in numbers or (TRAIN in columns and len(columns) > 1)
    }


def _parse_subset_names(column: Column, is_labeled: Array) -> Array:
    is_assigned = is_labeled & ~np.array(list(map(_is_unassigned, column.cells)))
    return np.where(is_assigned, parse_assignment(column, is_assigned), UNASSIGNED)


def _parse_masks(masks: dict[int, Column], is_labeled: Array) -> Array:
    """Without a mask for training or for testing, the remaining nodes are that subset."""
    default = next((subset for subset in (TRAIN, TEST) if subset not in masks), UNASSIGNED)
    assignment, counts = np.full(len(is_labeled), default), np.zeros(len(is_labeled), int)
    for subset, column in masks.items():
        indices = cells.encode_categories(column, [*_TRUE_VALUES, *_FALSE_VALUES], str.lower)
        if rows := np.flatnonzero(is_labeled & (indices < 0)).tolist():
            raise InputError(
                f"{column} must contain true or false, but {column.describe_cell(rows[0])}. "
                "Or pass --split random."
            )
        is_member = is_labeled & (indices < len(_TRUE_VALUES))
        assignment[is_member] = subset
        counts += is_member
    names = f"{column.table.path.name}: the masks {format_column_names(list(masks.values()))}"
    if rows := np.flatnonzero(counts > 1).tolist():
        raise InputError(
            f"{names} overlap on line {column.table.line_numbers[rows[0]]}. Put each node "
            "in one subset, or pass --split random."
        )
    if not {TRAIN, TEST} <= set(assignment[is_labeled].tolist()):
        raise InputError(f"{names} need both training and test nodes. Or pass --split random.")
    return np.where(is_labeled, assignment, UNASSIGNED)
