"""The encoding of a node table's or edge table's columns as numbers, categories or bins.

Vocabularies and bins are fitted on the whole graph. They use no label, every node passes messages
during training, and an edge belongs to no subset. `CustomNetwork` standardizes the numbers.
"""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.custom import cells
from datamodules.custom.table import Column
from datamodules.graph.bins import fit_bin_bounds
from datamodules.graph.packed import Array

MAX_CATEGORIES = 100
"""A text column with more distinct values is not used as an attribute."""
_MAX_OFFSET_RATIO = 1_000
"""The ratio of magnitude to range above which float32 would lose the values' differences."""

Attribute = dict[str, Any]
"""The encoding of a column: its `name`, with `categories`, `centre` and `scale`, or `bounds`.

Categories ignore letter case. With `case_sensitive`, only words do.
"""


def fit_attribute(
    column: Column, row_mask: Array, use_bins: bool
) -> tuple[Attribute, Array] | None:
    """Fit an encoding on the rows in `row_mask`, and apply it as `encode_attribute` does.

    Args:
        use_bins: whether numbers are discretized.

    Returns:
        None for free text and constants.
    """
    if (numbers := cells.cast_numbers(column)) is None:
        selected = column
        if not row_mask.all():
            selected = replace(column, cells=column.array.filter(row_mask).to_pylist())
        if cells.compute_numeric_fraction(selected) < 0.5:
            attribute = _fit_categories(selected)
            return (attribute, encode_attribute(column, attribute)) if attribute else None
        numbers = cells.parse_numbers(column)
    values = numbers[row_mask & ~np.isnan(numbers)]
    if not len(values) or (np.ptp(values) == 0 and len(values) == row_mask.sum()):
        return None
    if use_bins:
        attribute = {"name": column.name, "bounds": fit_bin_bounds(values)}
    else:
        has_offset = abs(values.min()) > _MAX_OFFSET_RATIO * np.ptp(values) > 0
        offset = float(values.min()) if has_offset else 0
        attribute = {"name": column.name, "centre": offset, "scale": 1}
    return attribute, _encode_numbers(numbers, attribute)


def encode_attribute(column: Column, attribute: Attribute) -> Array:
    """Return [rows] category or bin indices, with -1 for a missing or unseen value.

    For an attribute with a `scale`, return numbers, with NaN for a missing value.
    """
    if "categories" not in attribute:
        return _encode_numbers(cells.parse_numbers(column), attribute)
    get_key = _get_category_key if attribute.get("case_sensitive") else cells.normalize_cell
    return cells.encode_categories(column, attribute["categories"], get_key)


def get_width(attribute: Attribute) -> int:
    """Return the number of categories or bins, or 1 for a number."""
    return len(attribute.get("categories", ())) or len(attribute.get("bounds", ())) + 1


def find_unseen_rows(column: Column, attribute: Attribute, values: Array) -> list[int]:
    """Return the rows whose category is not in `attribute`. `values` is the encoded `column`."""
    rows = np.flatnonzero(values < 0).tolist() if "categories" in attribute else []
    return [row for row in rows if not cells.is_missing(column.cells[row])]


def _fit_categories(column: Column) -> Attribute | None:
    categories = sorted(cells.list_categories(column, _get_category_key))
    is_constant = len(categories) < 2 and not any(map(cells.is_missing, set(column.cells)))
    if is_constant or not 0 < len(categories) <= min(MAX_CATEGORIES, len(column.cells) / 2):
        return None
    categories.sort(key=str.casefold)
    return {"name": column.name, "categories": categories, "case_sensitive": True}


def _get_category_key(cell: str) -> str:
    """Ignore the case of words, but not of symbols, formulas and genotypes: `Co`, `CoS`, `AABB`."""
    key = cells.normalize_cell(cell)
    has_word_case = cell.isupper() or cell.istitle() or cell[1:] == cell[1:].lower()
    is_word = has_word_case and len(set(filter(str.isalpha, key))) > 2
    return key if is_word else unicodedata.normalize("NFC", cell)


def _encode_numbers(numbers: Array, attribute: Attribute) -> Array:
    if "bounds" in attribute:
        return np.where(np.isnan(numbers), -1, np.digitize(numbers, attribute["bounds"]))
    return ((numbers - attribute["centre"]) / attribute["scale"]).astype(np.float32)
