"""The reader for RNAs in OpenVaccine's format: JSON Lines, with one RNA per line."""

import json
import re
from collections.abc import Collection, Iterable
from functools import partial
from itertools import accumulate, batched
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.common.errors import InputError, check_names
from datamodules.custom import limits, missing_codes
from datamodules.custom.files import decode_text, read_file
from datamodules.custom.messages import describe_dropped_rows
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
from datamodules.dot_bracket import SYMBOLS, derive_loop_types, find_base_pairs
from datamodules.graph.packed import MAX_MAGNITUDE
from datamodules.openvaccine import ALPHABETS, build_target_matrix, pack_rnas

CHUNK_SIZE = 256
REQUIRED_FIELDS = ("sequence", "structure")
LOOP_TYPE_FIELD = "predicted_loop_type"
_SEQUENCE_VALUE = re.compile(r'"sequence"\s*:\s*"([^"]*)')
Record = dict[str, Any]


class RNAReader(Reader):
    def read_training_input(self, options: FileOptions) -> TrainingInput:
        split, file_name = require_random_split(options, "RNAs"), options.path.name
        line_numbers, records = _read_records(options.path)
        if options.task not in (None, "regression"):
            raise InputError("RNA targets are always per-base regression targets. Omit --task.")
        target_names = _select_target_names(records, options)

        rnas, reasons = _validate_records(enumerate(records))
        y_by_row = {}
        for row, rna in rnas.items():
            for name in target_names:
                rna[name] = rna.get(name) or []
                if not _is_valid_target(rna[name], len(rna["sequence"])):
                    raise InputError(
                        f"{file_name}, line {line_numbers[row]}: {name!r} must be a list with a "
                        f"number or null for each of at most {len(rna['sequence'])} bases."
                    )
            y = missing_codes.clear_values(build_target_matrix(rna, target_names), options.missing)
            y_by_row[row] = y
            if isinstance(ratio := rna.get("signal_to_noise"), int | float) and ratio <= 1:
                reasons[row] = "with a signal_to_noise of 1 or less"
            elif np.isnan(y).all():
                reasons[row] = "without a target"
        rnas = {row: rna for row, rna in rnas.items() if row not in reasons}
        messages = describe_dropped_rows(reasons, lambda row: f"line {line_numbers[row]}")
        if not rnas:
            raise InputError(" ".join([f"{file_name} has no usable RNA.", *messages]))

        y = np.vstack([y_by_row[row] for row in rnas])
        for name, values in zip(target_names, y.T, strict=True):
            code, source = missing_codes.find_numeric_code(values), f"{file_name}: {name!r}"
            messages += missing_codes.check_code(code, source, options.task, "regression")
        if derived_count := sum(not records[row].get(LOOP_TYPE_FIELD) for row in rnas):
            messages.append(f"Derived the loop types of {derived_count:,} RNA(s) from `structure`.")
        group_ids: dict[str, int] = {}
        groups = [group_ids.setdefault(rna["sequence"], len(group_ids)) for rna in rnas.values()]
        if duplicate_count := len(rnas) - len(group_ids):
            messages.append(
                f"{duplicate_count:,} repeated sequence(s) kept, each in the same subset as its "
                "duplicates."
            )
        packed = pack_rnas(_remove_ids(rnas.values()), y, {"group": np.array(groups)}, {})
        ids = [str(records[row].get("id", "")) for row in rnas]
        targets = Targets(target_names, "regression", y)
        return TrainingInput(packed, targets, split, messages, np.array(list(rnas)), ids, ("rna",))

    def read_prediction_input(
        self, options: FileOptions, encoding: Encoding, extras: Collection[str]
    ) -> PredictionInput:
        _, records = _read_records(options.path)
        fields = dict.fromkeys(field for record in records for field in record)
        return PredictionInput(
            [(field, [record.get(field) for record in records]) for field in fields],
            [partial(_featurize_rows, rows) for rows in batched(enumerate(records), CHUNK_SIZE)],
        )


def _select_target_names(records: list[Record], options: FileOptions) -> list[str]:
    """Return `options.targets`, or else all list-valued fields without `error` in their name."""
    list_fields = dict.fromkeys(
        field for record in records for field, value in record.items() if isinstance(value, list)
    )
    names = list(dict.fromkeys(options.targets))
    check_names("list of values", names, list_fields)
    names = names or [field for field in list_fields if "error" not in field.lower()]
    if not names:
        raise InputError(f"{options.path.name} has no target: a list of numbers for each RNA.")
    return names


def _featurize_rows(rows: Iterable[tuple[int, Record]]) -> FeaturizedChunk:
    rnas, reasons = _validate_records(rows)
    packed = pack_rnas(_remove_ids(rnas.values()), np.zeros((0, 1)), {}, {}) if rnas else None
    return FeaturizedChunk(packed, list(rnas), reasons)


def _remove_ids(rnas: Iterable[Record]) -> list[Record]:
    """Give every RNA an empty id, so that the checksum does not depend on the ids."""
    return [rna | {"id": ""} for rna in rnas]


def _read_records(path: Path) -> tuple[list[int], list[Record]]:
    """Return the line numbers and the records. In a JSON array, the items count as lines."""
    text = decode_text(read_file(path), path.name).strip("\ufeff")
    # The limit is checked first, since parsed JSON takes many times the memory of its text.
    for base_count in accumulate(len(match[1]) for match in _SEQUENCE_VALUE.finditer(text)):
        limits.check_limit(base_count, limits.MAX_NODES, "or more bases", path.name)
    is_array = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for line_number, line in enumerate([text] if is_array else re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        try:
            records[line_number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path.name}, line {line_number} is not valid JSON ({error}). "
                "Put each RNA on one line."
            ) from None
    if is_array:
        records = dict(enumerate(records[1], 1))
    for line_number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path.name}, line {line_number} must be a JSON object for one RNA.")
    fields = {field for record in records.values() for field in record}
    if missing_fields := [field for field in REQUIRED_FIELDS if field not in fields]:
        raise InputError(f"{path.name} lacks {', '.join(missing_fields)}, which every RNA needs.")
    return list(records), list(records.values())


def _validate_records(
    rows: Iterable[tuple[int, Record]],
) -> tuple[dict[int, Record], dict[int, str]]:
    """Return the valid records, normalized, and the reasons for rejecting the others, by row."""
    rnas, reasons = {}, {}
    for row, record in rows:
        strings = {field: str(record.get(field) or "").strip().upper() for field in ALPHABETS}
        strings["sequence"] = strings["sequence"].replace("T", "U")
        if reason := _find_rejection_reason(strings):
            reasons[row] = reason
        else:
            loop_types = strings[LOOP_TYPE_FIELD] or derive_loop_types(strings["structure"])
            rnas[row] = record | strings | {LOOP_TYPE_FIELD: loop_types}
    return rnas, reasons


def _find_rejection_reason(strings: dict[str, str]) -> str | None:
    for field, alphabet in (ALPHABETS | {"structure": SYMBOLS}).items():
        if set(strings[field]) - set(alphabet) or (field in REQUIRED_FIELDS and not strings[field]):
            return f"with a {field} that is not made of {alphabet!r}"
    if len({len(string) for string in strings.values() if string}) > 1:
        return "with a sequence, structure and loop types of unequal length"
    try:
        find_base_pairs(strings["structure"])
    except ValueError:
        return "with unbalanced brackets in the structure"
    return None


def _is_valid_target(values: object, base_count: int) -> bool:
    return (
        isinstance(values, list)
        and len(values) <= base_count
        and all(
            value is None or (isinstance(value, int | float) and not abs(value) > MAX_MAGNITUDE)
            for value in values
        )
    )
