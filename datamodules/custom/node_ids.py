"""Selection of the node id column and the endpoint columns, by matching their values."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datamodules.common.errors import InputError
from datamodules.custom.edge_table import EdgeTable
from datamodules.custom.table import Column, Table, format_column_names, normalize_header
from datamodules.graph.packed import Array

ID_HEADERS = ("node id", "id", "node", "name")
"""In order of precedence."""
MIN_MATCH_FRACTION = 0.5
"""The fraction of an endpoint column's cells that must be node ids."""
_MIN_UNNAMED_MATCH_FRACTION = 0.95
"""The same fraction, if the header of the id column does not denote ids."""
_SAMPLE_SIZE = 1_000
_INDEX_HEADER = re.compile(r"|#|index|level 0|row( ?id)?|unnamed: \d+|\.\.\.1")
_KEY_HEADER = re.compile(r"(.*[ .])?(id|name|key)|(node|user|paper|vertex)(id|name)")
_ATTRIBUTE_HEADER = re.compile(r"(edge )?(weight|count|type|label|rating|sign|time(stamp)?|id|key)")
_FRACTION = re.compile(r"-?\d*[.,](?!0$)\d+(e[-+]\d+)?")
_SCIENTIFIC_NUMBER = r"^-?\d((\.\d{15,})?e\+(0\d|1[0-4])|\.\d{6,}e\+0[0-6])$"
"""As NumPy and R write integers. `1.23457e+06` does not match, since it may have been rounded."""


def is_index_column(column: Column) -> bool:
    """Return whether `column` has a header that data frame libraries give to row numbers."""
    return bool(_INDEX_HEADER.fullmatch(normalize_header(column.name)))


def list_id_candidates(nodes: Table) -> list[Column]:
    """Return the columns that have the header of an id, or mostly distinct values.

    Columns of fractions are measurements, and qualify only if no other named column does.
    """
    distinct_columns, candidates = [], []
    for column in nodes.columns:
        sample = column.sample_cells()
        if is_distinct := 2 * len(set(sample)) > len(sample):
            distinct_columns.append(column)
        if _rank_header(column) or (is_distinct and not any(map(_FRACTION.fullmatch, sample))):
            candidates.append(column)
    has_own_candidate = not all(map(is_index_column, candidates))
    return candidates if has_own_candidate else distinct_columns or nodes.columns


def select_id_column(candidates: Sequence[Column], edges: EdgeTable) -> Column:
    """Return the one of `candidates` whose values the edges refer to.

    A column that contains every endpoint takes precedence, and among several the header decides.
    """
    endpoint_candidates = _list_endpoint_candidates(edges)
    sample = pa.array(
        [cell for column in endpoint_candidates for cell in column.sample_cells(_SAMPLE_SIZE)]
    )
    sample = _normalize_ids(sample)
    related = [
        ids for ids in candidates if pc.any(pc.is_in(_normalize_ids(ids.array), sample)).as_py()
    ]
    related.sort(key=lambda ids: (-_rank_header(ids), not is_index_column(ids), ids.name))
    named = max(candidates, key=_rank_header)
    is_explicit = normalize_header(named.name) in ID_HEADERS[:-1]
    # Beside an explicit id column, a column without the header of an id is an attribute.
    if not any(_rank_header(ids) or is_index_column(ids) or not is_explicit for ids in related):
        return named
    # The score is the match fraction of the second endpoint column.
    scores: dict[Column, float] = {}
    for ids in related:
        if not any(
            _normalize_ids(ids.array).equals(_normalize_ids(other.array)) for other in scores
        ):
            fractions = [_compute_match_fraction(column, ids) for column in endpoint_candidates]
            scores[ids] = sorted(fractions)[-2]
    plausible = [ids for ids, score in scores.items() if score >= MIN_MATCH_FRACTION]
    if not plausible:
        return max(scores, key=scores.__getitem__)
    best, *others = [ids for ids in plausible if scores[ids] == 1] or plausible
    if normalize_header(plausible[0].name) == ID_HEADERS[0]:
        return plausible[0]
    rivals = [ids for ids in plausible if _rank_header(ids) > _rank_header(best)]
    rivals += [ids for ids in others if _rank_header(ids) == _rank_header(best)]
    if rivals:
        raise InputError(
            f"{best.table.path.name} has several columns that match the endpoints in "
            f"{edges.path.name}: {format_column_names([best, *rivals])}. Rename the one with the "
            "node ids to 'node_id'."
        )
    return best


def select_endpoint_columns(edges: EdgeTable, ids: Column, needs_direction: bool) -> list[Column]:
    """Return the source and target columns: those that the header names, or that contain `ids`.

    Args:
        needs_direction: whether the header must state which of the two is the source.
    """
    if named_columns := edges.find_named_endpoints():
        return named_columns
    candidates = _list_endpoint_candidates(edges)
    columns = [
        column
        for column in candidates
        if _compute_match_fraction(column, ids) >= MIN_MATCH_FRACTION
    ]
    if len(columns) > 2 and not edges.has_header and _has_leading_endpoints(columns):
        columns = columns[:2]
    if len(columns) == 2 and not (needs_direction and edges.has_header):
        return columns
    if len(candidates) == 2 and len(columns) < 2:
        return candidates  # `resolve_endpoints` reports the first unknown id.
    cause = f"{len(columns)} column(s) with the ids of {ids}"
    if len(columns) == 2:
        cause = "no column names that state the direction of an edge"
    remedy = "Name" if edges.has_header else "Add one that names"
    raise InputError(
        f"{edges.path.name} has {cause}. {edges.describe_header()} {remedy} the two endpoint "
        "columns 'source' and 'target'."
    )


def check_partial_match(
    columns: Sequence[Column], ids: Column, candidates: Sequence[Column]
) -> None:
    """Check that the endpoints that are not in `ids` are unlisted nodes, not another numbering.

    Args:
        columns: the source and target columns.
        candidates: the columns that may contain the node ids.

    Raises:
        InputError: if a candidate, or the row numbers, match the same endpoints and more, or if
            many endpoints are unmatched and the header of `ids` does not denote ids, or if `ids` is
            an index column and the row numbers from both 0 and 1 match the same endpoints.
    """
    endpoints = [_normalize_ids(column.array) for column in columns]

    def match_endpoints(values: pa.ChunkedArray) -> Array:
        return np.array([pc.is_in(array, _normalize_ids(values)).to_numpy() for array in endpoints])

    def describe_mismatch(is_unmatched: Array) -> str:
        row, side = np.argwhere(is_unmatched.T)[0].tolist()
        return f"{columns[side]}, {columns[side].describe_cell(row)}, which is not in {ids}"

    is_matched = match_endpoints(ids.array)
    numberings = [_build_row_numbers(len(ids.cells), start) for start in (0, 1)]
    if (
        is_index_column(ids)
        and is_row_number(ids)
        and np.array_equal(match_endpoints(numberings[0]), match_endpoints(numberings[1]))
    ):
        raise InputError(
            f"{ids.table.path.name} has an index column as its node ids. The endpoints in "
            f"{columns[0].table.path.name} are ambiguous, since they include neither 0 nor "
            f"{len(ids.cells)} and so may count the rows from 0 or from 1. Put the ids that the "
            "edges refer to in a column 'node_id'."
        )
    if is_matched.all():
        return
    alternatives = {
        f"column {column.name!r}" if column.name else "the index column": column.array
        for column in candidates
    }
    for start, numbers in enumerate(numberings):
        alternatives[f"the row numbers from {start}"] = numbers
    for name, values in alternatives.items():
        is_alternative = match_endpoints(values)
        if (is_alternative >= is_matched).all() and (is_alternative > is_matched).any():
            raise InputError(
                f"{describe_mismatch(is_alternative > is_matched)}. The node ids are ambiguous, "
                f"since more endpoints match {name}. If the edges refer to those values, put them "
                "in a column 'node_id'. Otherwise add the unlisted nodes, or remove their edges."
            )
    fraction = is_matched.mean(axis=1).min()
    if not _rank_header(ids) and fraction < _MIN_UNNAMED_MATCH_FRACTION:
        raise InputError(
            f"{describe_mismatch(~is_matched)}. The node ids are ambiguous, since that column "
            f"matches only {is_matched.mean():.0%} of the endpoints. Put the ids that the edges "
            "refer to in a column 'node_id'."
        )


def is_row_number(column: Column) -> bool:
    """Return whether the cells count the rows, from 0 or 1."""
    array = _normalize_ids(column.array)
    return array.equals(_build_row_numbers(len(array), int(array[0].as_py() == "1")))


def sort_by_id(ids: Column) -> Array:
    """Return the row indices in order of `ids`, shortest first, so integers sort by value.

    Raises:
        InputError: if an id is empty or repeated.
    """
    keys = _normalize_ids(ids.array)
    is_first = pc.index_in(keys, keys).to_numpy() == np.arange(len(ids.cells))
    lengths = pc.binary_length(keys).to_numpy()
    if rows := np.flatnonzero(~is_first | (lengths == 0)).tolist():
        raise InputError(f"{ids} must name each node once, but {ids.describe_cell(rows[0])}.")
    order = pc.sort_indices(keys).to_numpy().astype(np.int64)
    return order[np.argsort(lengths[order], kind="stable")]


def resolve_endpoints(columns: Sequence[Column], ids: Column, node_rows: Array) -> Array:
    """Return [2, edge rows] indices into `node_rows`, with -1 for an id that is not in `ids`."""
    sorted_ids = _normalize_ids(ids.array).take(node_rows)
    endpoints = np.array(
        [
            pc.index_in(_normalize_ids(column.array), sorted_ids).fill_null(-1).to_numpy()
            for column in columns
        ],
        np.int64,
    )
    is_valid = np.min(endpoints, axis=0) >= 0
    if is_valid.mean() < MIN_MATCH_FRACTION:
        row = int(is_valid.argmin())
        column = columns[int(endpoints[:, row].argmin())]
        raise InputError(f"{column} must name nodes of {ids}, but {column.describe_cell(row)}.")
    return endpoints


def _list_endpoint_candidates(edges: EdgeTable) -> list[Column]:
    columns = edges.find_named_endpoints() or [
        column
        for column in edges.columns
        if not (
            is_index_column(column) or _ATTRIBUTE_HEADER.fullmatch(normalize_header(column.name))
        )
    ]
    if len(columns) < 2:
        raise InputError(
            f"{edges.path.name} needs two endpoint columns, 'source' and 'target'. "
            f"{edges.describe_header()}"
        )
    return columns


def _has_leading_endpoints(columns: Sequence[Column]) -> bool:
    """Return whether the first two of `columns`, which all contain node ids, are the endpoints.

    Integer weights have far fewer distinct values than either endpoint. So do the targets in
    `time source target` if they are a few hubs, so the first two columns must also be the only pair
    without a self-loop: an attribute equals an endpoint in some rows by chance.
    """
    arrays = [_normalize_ids(column.array) for column in columns]
    counts = [pc.count_distinct(array).as_py() for array in arrays]
    smaller, larger = sorted(counts[:2])
    if smaller / max(counts[2:]) < 2 * larger / smaller or is_row_number(columns[0]):
        return False

    def has_self_loop(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
        return pc.any(pc.equal(first, second)).as_py()

    attributes = [array for array, count in zip(arrays[2:], counts[2:], strict=True) if count > 1]
    if attributes and has_self_loop(*arrays[:2]):
        return False
    return all(has_self_loop(*pair) for pair in product(arrays[:2], attributes))


def _build_row_numbers(row_count: int, start: int) -> pa.ChunkedArray:
    return pa.chunked_array([np.arange(row_count) + start]).cast(pa.string())


def _normalize_ids(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite integers that were saved as floats, such as `38.0` and `1e+05`, as plain digits."""
    if pc.any(pc.ends_with(array, ".0")).as_py():
        array = pc.replace_substring_regex(array, r"^(-?\d+)\.0$", r"\1")
    if pc.any(pc.match_substring(array, "e+")).as_py():
        is_number = pc.match_substring_regex(array, _SCIENTIFIC_NUMBER)
        numbers = pc.if_else(is_number, array, "0").cast(pa.float64())
        is_integer = pc.and_(is_number, pc.equal(numbers, pc.floor(numbers)))
        array = pc.if_else(is_integer, pc.floor(numbers).cast(pa.int64()).cast(pa.string()), array)
    return array


def _compute_match_fraction(column: Column, ids: Column) -> float:
    return pc.mean(pc.is_in(_normalize_ids(column.array), _normalize_ids(ids.array))).as_py()


def _rank_header(column: Column) -> int:
    """Return how strongly the header denotes node ids, or 0 if it does not."""
    name = normalize_header(column.name)
    if name in ID_HEADERS:
        return len(ID_HEADERS) + 1 - ID_HEADERS.index(name)
    return int(bool(_KEY_HEADER.fullmatch(name)) and not is_index_column(column))
