"""Parsing of a column's cells as numbers or categories. An ambiguous cell raises an error."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datamodules.common.errors import InputError
from datamodules.custom.table import SAMPLE_ROW_COUNT, Column
from datamodules.graph.packed import MAX_MAGNITUDE, Array

MISSING_VALUES = frozenset({"", "n/a", "na", "n.a", "#n/a", "<na>", "nan", "null", "?"})
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$"
_NUMBER_LIKE = re.compile(r"[<>≤≥~=±+$€£('\s-]*([.,]?\d[\d.,'\se+%)-]*(\s\S+)?|inf|infinity|∞)")
_POSSIBLE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_ELEMENT_SYMBOL = re.compile(r"(?!No|Ok)[A-Z][a-z]")
_DASH_TO_HYPHEN = str.maketrans(dict.fromkeys("−–—‐‑", "-"))


def normalize_cell(cell: str) -> str:
    """Normalize letter case, Unicode compatibility forms and dashes, and drop a final period."""
    if not cell.isascii():
        # NFKC is not applied to superscripts, since it would turn 10⁵ into 105.
        characters = (
            char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char)
            for char in cell
        )
        cell = unicodedata.normalize("NFC", "".join(characters)).translate(_DASH_TO_HYPHEN)
    return cell.casefold().removesuffix(".")


def normalize_category(cell: str) -> str:
    """Like `normalize_cell`, but keep the case of an element symbol: `Co` is not `CO`."""
    return cell if _ELEMENT_SYMBOL.fullmatch(cell) else normalize_cell(cell)


def is_missing(cell: str) -> bool:
    return normalize_category(cell) in MISSING_VALUES


def count_cells(array: pa.ChunkedArray) -> Counter[str]:
    """Count each spelling of the values that are not missing."""
    cells, counts = (field.to_pylist() for field in array.value_counts().flatten())
    pairs = zip(cells, counts, strict=True)
    return Counter({cell: count for cell, count in pairs if not is_missing(cell)})


def compute_numeric_fraction(column: Column) -> float:
    """Return the fraction of non-missing cells that look numeric, including `>10` and `5 %`."""
    is_number = pc.match_substring_regex(column.array, _NUMBER).combine_chunks()
    counts = count_cells(column.array.filter(pc.invert(is_number)))
    numeric_count = is_number.true_count + sum(
        count for cell, count in counts.items() if _NUMBER_LIKE.fullmatch(normalize_cell(cell))
    )
    return numeric_count / max(is_number.true_count + counts.total(), 1)


def cast_numbers(column: Column) -> Array | None:
    """A faster `parse_numbers`, which returns None unless each cell is a plain number or empty."""
    array = column.array
    if pc.min(pc.binary_length(array)).as_py() == 0:
        array = pc.if_else(pc.equal(array, ""), None, array)
    with suppress(pa.ArrowInvalid):
        array[:SAMPLE_ROW_COUNT].cast(pa.float64())  # A failing cast is slow, so a prefix is first.
        values = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not (np.abs(values) > MAX_MAGNITUDE).any():
            return values
    return None


def parse_numbers(column: Column, hint: str = "") -> Array:
    """Return [rows] floats, with NaN for missing values. Decimal commas are accepted.

    Raises:
        InputError: for a cell that is not a number, with `hint` appended to the message.
    """
    if (values := cast_numbers(column)) is not None:
        return values.copy()
    texts = _normalize_numbers(column.array.combine_chunks())
    has_comma = pc.match_substring(texts, ",")
    if has_comma.true_count and not pc.match_substring(texts, ".").true_count:
        ambiguous_count = pc.match_substring_regex(texts, _POSSIBLE_THOUSANDS).true_count
        if ambiguous_count == has_comma.true_count and column.table.delimiter != ";":
            row = has_comma.index(True).as_py()
            raise InputError(
                f"{column}, {column.describe_cell(row)}: the comma could separate decimals or "
                "thousands. Use a decimal point, and no thousands separator."
            )
        texts = pc.replace_substring(texts, ",", ".")
    is_number = pc.match_substring_regex(texts, _NUMBER.replace(",", ""))
    values = pc.if_else(is_number, texts, "inf").cast(pa.float64()).to_numpy(False, writable=True)
    if rows := np.flatnonzero(np.abs(values) > MAX_MAGNITUDE).tolist():
        count_note = f" (one of {len(rows)} invalid cells)" if len(rows) > 1 else ""
        raise InputError(
            f"{column} must contain numbers of magnitude at most {MAX_MAGNITUDE:g}, but "
            f"{column.describe_cell(rows[0])}{count_note}. "
            f"Enter a number, or leave the cell empty. {hint}".rstrip()
        )
    return values


def list_categories(
    column: Column, get_key: Callable[[str], str] = normalize_category
) -> list[str]:
    """Return the distinct values by decreasing frequency, each in its most frequent spelling.

    Cells with the same result of `get_key` are spellings of one value.
    """
    counts, spellings = Counter[str](), dict[str, str]()
    for cell, count in Counter(dict(sorted(count_cells(column.array).items()))).most_common():
        counts[spellings.setdefault(get_key(cell), cell)] += count
    return sorted(counts, key=lambda name: (-counts[name], normalize_cell(name), name))


def encode_categories(
    column: Column, categories: list[str], get_key: Callable[[str], str] = normalize_category
) -> Array:
    """Return the [rows] index of each cell in `categories`, or -1 if it is not among them."""
    index_by_key = {get_key(name): index for index, name in enumerate(categories)}
    encoded = column.array.combine_chunks().dictionary_encode()
    indices = [index_by_key.get(get_key(cell), -1) for cell in encoded.dictionary.to_pylist()]
    return np.array(indices, int)[encoded.indices.to_numpy()]


def _normalize_numbers(array: pa.Array) -> pa.Array:
    """Apply `normalize_cell` to the cells that are not numbers. Missing values become null."""
    is_other = pc.invert(pc.match_substring_regex(array, _NUMBER))
    encoded = array.filter(is_other).dictionary_encode()
    cells = encoded.dictionary.to_pylist()
    texts = pa.array([None if is_missing(cell) else normalize_cell(cell) for cell in cells], "str")
    return pc.replace_with_mask(array, is_other, texts.take(encoded.indices))
