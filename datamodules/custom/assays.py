"""Checks of the columns with which assay exports, such as ChEMBL's, qualify a measured value."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from datamodules.common.errors import InputError
from datamodules.custom import cells
from datamodules.custom.table import Column, normalize_header
from datamodules.graph.packed import Array

_QUALIFIER_HEADER = re.compile(
    r"(?P<prefix>.*?) ?\b(?:(?P<relation>relation|qualifier|operator|modifier|prefix)"
    r"|(?P<unit>units?)|(?P<type>type))"
)
_WORD_BOUNDARY = re.compile(r"\.|(?<=\w)(?=[A-Z][a-z]{3})|(?i:(?<=^standard)(?=[a-z]))")
"""Separates the words of `Standard.Value`, `StandardValue` and `STANDARDVALUE`."""
_VALUE_HEADER = re.compile(r"(.* )?(value|result)\b.*")
_INEQUALITY = re.compile(r"[<>]+=?|[≤≥]")
_QUANTITY = re.compile(r"p?([a-z]c|gi|ld)\d\d|p?k[bdi]|mic|inhibition|potency")
_UNIT = re.compile(r".*[/%].*|.+-1|[fpnumk]?(m|g|l|s|mol|j|cal)|h|hr|min|ev|°?[cfk]")


def check_measurements(target: Column, is_labeled: Array, columns: Sequence[Column]) -> None:
    """Require the [rows] `is_labeled` values of `target` to be exact, and of one type and unit.

    Args:
        columns: the columns of the table, without identifiers.
    """
    problems = []
    for kind, column in _find_qualifiers(target, columns):
        texts = column.array.to_pandas()[is_labeled]
        # ChEMBL quotes its relations, and micro is spelled with u or µ.
        keys = {
            text: cells.normalize_cell(text.strip("'\" ")).replace("μ", "u")
            for text in texts.unique()
            if not cells.is_missing(text)
        }
        if kind == "relation":
            is_bound = texts.isin([text for text in keys if _INEQUALITY.fullmatch(keys[text])])
            if is_bound.any():
                problems.append(
                    f"{column.name!r} marks {np.count_nonzero(is_bound):,} value(s) as bounds "
                    f"({column.describe_cell(int(is_bound.idxmax()))})"
                )
        elif len(spellings := {key: text for text, key in keys.items()}) > 1:
            pattern = _UNIT if kind == "unit" else _QUANTITY
            # A `type`, or a `unit` without a prefix, could be any attribute of the row.
            is_qualifier = " " in _split_words(column.name) and (
                kind == "unit" or _VALUE_HEADER.fullmatch(_split_words(target.name))
            )
            if is_qualifier or any(map(pattern.fullmatch, spellings)):
                examples = ", ".join(map(repr, list(spellings.values())[:5]))
                problems.append(f"{column.name!r} has {len(spellings)} {kind}s ({examples})")
    if problems:
        names = (column.name for column in columns if _is_numeric(column))
        alternative = next((name for name in names if _is_pchembl(name)), None)
        raise InputError(
            f"{target} does not contain exact values of one quantity: {'; '.join(problems)}. "
            "Keep only rows with the relation '=', one type and one unit"
            + (f", or pass --target {alternative!r}." if alternative else ".")
            + f" If a listed column does not describe {target.name!r}, remove that column."
        )


def _find_qualifiers(target: Column, columns: Sequence[Column]) -> Iterator[tuple[str, Column]]:
    """Yield `relation`, `unit` or `type`, and the column of that kind that describes `target`.

    `Standard Units` describes `Standard Value` and `IC50`, and `IC50 relation` describes
    `IC50 (nM)`. Without such a column, `units` describes `value` or, if there is no `value`, a
    quantity such as `IC50` and the nearest numeric column.
    """
    name = _split_words(target.name)
    if _is_pchembl(target.name):
        return
    headers = {column: _split_words(column.name) for column in columns}
    matches = {column: _QUALIFIER_HEADER.fullmatch(header) for column, header in headers.items()}
    for kind in ("type", "unit", "relation"):
        qualifiers = {match["prefix"]: c for c, match in matches.items() if match and match[kind]}
        prefixes = [key for key in qualifiers if key and f"{name} ".startswith(f"{key} ")]
        # A pIC50 that was computed from a bound is a bound, but it has no unit.
        is_quantity = _QUANTITY.fullmatch(name) and not (kind == "unit" and name.startswith("p"))
        if is_quantity and kind != "type":
            prefixes += ["standard", ""]
        if "" in qualifiers and (name == "value" or "value" not in headers.values()):
            nearest = _find_nearest_numeric(qualifiers[""], columns, kind == "unit")
            if is_quantity or _VALUE_HEADER.fullmatch(name) or nearest in (target.name, None):
                prefixes.append("")
        if column := next((qualifiers[key] for key in prefixes if key in qualifiers), None):
            yield kind, column


def _find_nearest_numeric(
    qualifier: Column, columns: Sequence[Column], prefer_preceding: bool
) -> str | None:
    """Return the name of the numeric column that is nearest to `qualifier`, or None."""
    origin = columns.index(qualifier) + (-0.1 if prefer_preceding else 0.1)
    indices = sorted(range(len(columns)), key=lambda index: abs(index - origin))
    return next((columns[index].name for index in indices if _is_numeric(columns[index])), None)


def _is_numeric(column: Column) -> bool:
    return cells.compute_numeric_fraction(column) >= 0.5


def _split_words(header: str) -> str:
    return normalize_header(_WORD_BOUNDARY.sub(" ", header))


def _is_pchembl(name: str) -> bool:
    """ChEMBL states a pChEMBL value only for exact concentrations, and on one scale."""
    return normalize_header(name).startswith("pchembl")
