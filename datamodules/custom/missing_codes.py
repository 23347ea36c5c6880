"""Codes that stand for a missing label, such as -1, -999 or `ND`.

A code could also be a value, so it is never removed unless the `missing` option declares it.
"""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.common.errors import InputError
from datamodules.custom import cells
from datamodules.custom.table import Column
from datamodules.graph.packed import Array
from datamodules.task import Task

SENTINELS = [sign * (10**digit_count - 1) for sign in (-1, 1) for digit_count in range(1, 8)]
SENTINELS += [-99.9, -99.99, -999.9, -999.99, -9999.9, 999.9, 9999.9]
_OUTLIER_FACTOR = 10
"""The distance of an outlier from the other values, in multiples of their range."""
_PLACEHOLDER = re.compile(
    r"-+|n[./]?[dt]|not (determined|tested|measured|available|reported)|no data|tbd"
    r"|missing|unknown|unspecified|undetermined|untested|unlabell?ed|inconclusive"
)
_NULL_LITERALS = ("None", "NaT", "nil", "undefined")
"""As programs print a missing value. The case matters: `none` is usually the lowest of a scale."""


def clear_cells(column: Column, codes: Collection[str]) -> Column:
    """Return `column` with the cells that equal one of `codes`, as text or as numbers, emptied."""
    if not codes:
        return column
    texts = column.array.to_pandas()
    distinct = pd.Series(texts.unique(), dtype=object)
    normalized = distinct.map(cells.normalize_cell)
    numbers = pd.to_numeric(normalized.str.replace(",", "."), errors="coerce")
    is_code = normalized.isin([cells.normalize_cell(code.strip()) for code in codes])
    is_code |= numbers.isin(_parse_numeric_codes(codes))
    return replace(column, cells=texts.mask(texts.isin(distinct[is_code]), "").tolist())


def clear_values(y: Array, codes: Collection[str]) -> Array:
    """Return `y` as floats, with NaN for the values that equal one of `codes`."""
    numbers = np.array(_parse_numeric_codes(codes), np.result_type(y, np.float32))
    return np.where(np.isin(y, numbers), np.nan, y)


def find_numeric_code(y: Array) -> str | None:
    """Return a value of `y` that is probably a code, or None.

    That is one of `SENTINELS` whose distance from the other values exceeds their range, or a
    negative one or -1 as the only negative value, or an isolated integer. Two distinct values are
    taken to be classes.
    """
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    is_sentinel = np.isin(values, np.array(SENTINELS, y.dtype))
    others = values[~is_sentinel]
    if len(values) < 3 or len(others) < 2:
        return None
    is_code = is_sentinel & (abs(values - values.clip(others[0], others[-1])) > np.ptp(others))
    if values[0] < 0 <= values[1] and (is_sentinel[0] or values[0] == -1):
        # In measurements that are rounded, a single -1 is plausible as the minimum.
        is_code[0] |= is_sentinel[0] or counts[0] > 1 or not (values % 1).any()
    codes = [*values[is_code], *_find_isolated_integers(others, counts[~is_sentinel])]
    return f"{codes[0]:.7g}" if codes else None


def find_placeholder(classes: Collection[str]) -> str | None:
    """Return the first of `classes` that usually means "not measured", or None."""
    is_sign_scale = any(name.startswith("+") for name in classes)
    placeholders = (
        name
        for name in classes
        if name in _NULL_LITERALS or _PLACEHOLDER.fullmatch(cells.normalize_cell(name))
    )
    return next((name for name in placeholders if not is_sign_scale or name[0].isalpha()), None)


def check_code(code: str | None, source: object, task: Task | None, tasks: str) -> list[str]:
    """Reject a probable `code` in `source`, or return a message on it if `task` is explicit.

    Args:
        tasks: the values of `--task` for the error message to suggest.
    """
    if code is None:
        return []
    option = f"--missing {shlex.quote(code)}"
    if task:
        return [f"{source} has {code!r}, which counts as a value unless you pass {option}."]
    raise InputError(
        f"{source} has {code!r}, which could be a value or a code for a missing label. If it is a "
        f"code, pass {option}. If it is a value, pass --task {tasks}."
    )


def _find_isolated_integers(values: Array, counts: Array) -> Iterator[float]:
    """Yield the extremes of the sorted, distinct `values` that are integers far from the others.

    Measurements often have a long upper tail, so the maximum needs more evidence than the minimum.
    """
    if len(values) < 3:
        return
    low, high = values[0], values[-1]
    is_plausible_code = counts[0] > 1 or values[1] >= 0
    low_factor = 1 if is_plausible_code else _OUTLIER_FACTOR
    if low < 0 and low % 1 == 0 and values[1] - low > low_factor * (high - values[1]):
        yield low
    is_plausible_code = counts[-1] > 1 or values[:-1].tolist() == [0, 1]
    is_outlier = high - values[-2] > _OUTLIER_FACTOR * (values[-2] - low)
    if is_plausible_code and is_outlier and high % 1 == 0:
        yield high


def _parse_numeric_codes(codes: Iterable[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(cells.normalize_cell(code).replace(",", ".")))
    return numbers
