"""Selection of the target columns, and inference of the task from their values."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from datamodules.common.errors import InputError
from datamodules.custom import cells, limits, missing_codes
from datamodules.custom.assays import check_measurements
from datamodules.custom.table import Column, Table, format_column_names, normalize_header
from datamodules.graph.packed import Array
from datamodules.task import ACCURACY, AUC, MCRMSE, RMSE, Metric, Task

TARGET_HEADERS = ("y", "target", "label", "class", "activity")
MAX_INFERRED_CLASSES = 10
_MAX_LISTED_CLASSES = 20
_RARE_CLASS_FRACTION = 0.15
_NEGATION_PREFIX = re.compile(r"(in|im|un|non|not)[ _-]?")
_IDENTIFIER_HEADER = re.compile(
    r"|#|no\.?|nr\.?|row|index|idx|cid|cas|(.* )?(id|name)|unnamed: \d+"
)
_POSITIVE_CLASS_NAMES = ("true", "yes", "y", "active", "positive", "pos", "toxic", "+")
_NEGATIVE_CLASS_NAMES = ("false", "no", "n", "inactive", "negative", "neg", "nontoxic", "-")

_Labels = tuple[Array, list[str]]
"""[rows] numbers and an empty list, or [rows] class indices and the class names."""


@dataclass(frozen=True)
class Targets:
    names: list[str]
    task: Task
    y: Array
    """[rows, targets] values or class indices, with NaN for missing labels."""
    classes: list[str] = field(default_factory=list)
    """The class names, if there is one target. In a binary task, the second is positive."""
    messages: list[str] = field(default_factory=list)
    positive_classes: list[str] = field(default_factory=list)
    """Each target's positive class, if the task is binary and any target has words."""

    @property
    def metric(self) -> Metric:
        if self.task == "regression":
            return RMSE if len(self.names) == 1 else MCRMSE
        return AUC if self.task == "binary" else ACCURACY

    @property
    def is_labeled(self) -> Array:
        """[rows] whether a row has at least one label."""
        return np.isfinite(self.y).sum(1) > 0

    def select_labels(self, rows: Array) -> Array:
        """Return the labels of `rows`, in the shape and dtype of `PackedGraphs.y`."""
        if self.task == "multiclass":
            return np.nan_to_num(self.y[rows, 0]).astype(np.int64)
        return self.y[rows].astype(np.float32)

    def __str__(self) -> str:
        task = "regression"
        if self.task == "multiclass":
            task = f"{len(self.classes)} classes"
        elif self.task == "binary":
            task = "binary classification"
            if len(self.classes) == 2:
                task += f", with {self.classes[1]!r} as positive"
        noun = "Targets" if len(self.names) > 1 else "Target"
        summary = f"{noun}: {', '.join(map(repr, self.names))} ({task})."
        class_counts = ", ".join(
            f"{name!r} {(self.y == index).sum():,}"
            for index, name in enumerate(self.classes[:_MAX_LISTED_CLASSES])
        )
        return f"{summary} Rows by class: {class_counts}." if self.classes else summary


def select_target_columns(
    table: Table,
    names: Sequence[str],
    input_columns: Sequence[Column | None],
    has_feature_columns: bool = False,
    missing: Collection[str] = (),
) -> list[Column]:
    """Return the columns in `names`, or else infer the targets if they are unambiguous.

    Args:
        input_columns: columns that cannot be targets.
        has_feature_columns: whether the remaining columns are features. Then only its header, and
            not its values, can identify a target.
        missing: codes for a missing label.
    """
    if names:
        columns = list(dict.fromkeys(map(table.get_column, names)))
        if conflicts := [column for column in columns if column in input_columns]:
            raise InputError(f"{conflicts[0]} is an input, so it cannot be a target.")
        return columns
    candidates = [
        column
        for column in table.columns
        if column not in input_columns and not is_identifier(column)
    ]
    named = [column for column in candidates if normalize_header(column.name) in TARGET_HEADERS]
    if has_feature_columns:
        return _require_single_candidate(table, named or candidates)
    cleared = {column: missing_codes.clear_cells(column, missing) for column in candidates}
    numeric = [
        column for column in candidates if cells.compute_numeric_fraction(cleared[column]) >= 0.5
    ]
    if len(numeric) > 1 and all(_is_zero_one_column(cleared[column]) for column in numeric):
        return numeric
    categorical = [
        column
        for column in candidates
        if 2 <= len(cells.list_categories(cleared[column])) <= MAX_INFERRED_CLASSES
    ]
    # A text column named `label` or `target` could also be a compound's name or a protein, so it
    # does not take precedence over numeric columns.
    named_numeric = [column for column in named if column in numeric]
    named_categorical = [column for column in named if column in categorical]
    return _require_single_candidate(
        table, named_numeric or [*numeric, *named_categorical] or categorical
    )


def is_identifier(column: Column) -> bool:
    """Return whether the header of `column` denotes an id, a name or a row number."""
    return bool(_IDENTIFIER_HEADER.fullmatch(normalize_header(column.name)))


def parse_targets(
    columns: Sequence[Column], task: Task | None = None, missing: Collection[str] = ()
) -> Targets:
    """Parse `columns` as the labels of `task`, which by default is inferred from the values.

    Args:
        missing: codes for a missing label, in addition to `cells.MISSING_VALUES`.
    """
    names, is_multitask = [column.name for column in columns], len(columns) > 1
    messages = [text for column in columns for text in _describe_missing_values(column, missing)]
    columns = [missing_codes.clear_cells(column, missing) for column in columns]
    parsed = [_parse_column(column, task) for column in columns]
    messages += _check_undeclared_codes(columns, parsed, task)
    numbers = _list_target_values(parsed)
    tasks = [
        task or _infer_task(*labels, values, is_multitask)
        for labels, values in zip(parsed, numbers, strict=True)
    ]
    for column, (y, classes), column_task in zip(columns, parsed, tasks, strict=True):
        value_count = len(np.unique(y[~np.isnan(y)]))
        if value_count < 2 and not is_multitask:
            raise InputError(f"{column} needs at least two different values to be a target.")
        if classes and column_task == "regression":
            cells.parse_numbers(column)  # Raises the error for the first non-numeric cell.
        if column_task != tasks[0] or (column_task == "multiclass" and is_multitask):
            raise InputError(
                f"{column.table.path.name}: several targets must be all numeric or all binary, "
                f"unlike {format_column_names(columns)}. Select one, or pass --task regression."
            )
        if column_task == "binary" and value_count > 2:
            raise InputError(
                f"{column} has {value_count} different values, so it is not binary. If one is a "
                "code for a missing label, declare it with --missing."
            )
        if column_task == "multiclass":
            limits.check_limit(value_count, limits.MAX_CLASSES, "classes", column)
        if column_task == "regression":
            non_identifiers = [each for each in column.table.columns if not is_identifier(each)]
            check_measurements(column, ~np.isnan(y), non_identifiers)
    has_words = any(classes for _, classes in parsed)
    if tasks[0] != "regression":
        parsed = [
            _convert_to_classes(*labels, values)
            for labels, values in zip(_align_binary_classes(parsed), numbers, strict=True)
        ]
    positive_classes = [classes[1] for _, classes in parsed] if tasks[0] == "binary" else []
    if is_multitask:
        messages += [
            f"In {name!r}, {classes[1]!r} is positive."
            for name, (_, classes) in zip(names, parsed, strict=True)
            if len(classes) == 2 and classes != ["0", "1"]
        ]
    elif tasks[0] == "multiclass" and not task and not has_words:
        messages.append("Its integers are treated as classes; --task regression overrides that.")
    y = np.column_stack([y for y, _ in parsed])
    classes = [] if is_multitask else parsed[0][1]
    return Targets(names, tasks[0], y, classes, messages, positive_classes if has_words else [])


def _require_single_candidate(table: Table, candidates: list[Column]) -> list[Column]:
    if len(candidates) == 1:
        return candidates
    if candidates:
        raise InputError(
            f"{table.path.name} has several columns that could be the target: "
            f"{format_column_names(candidates)}. Name one or more with --target."
        )
    raise InputError(
        f"{table.path.name} has no column that looks like a target. {table.describe_header()} "
        "Name one with --target."
    )


def _parse_column(column: Column, task: Task | None) -> _Labels:
    if cells.compute_numeric_fraction(column):
        hint = (
            "Declare a code for a missing label with --missing. If the values are classes, pass "
            "--task multiclass."
        )
        try:
            return cells.parse_numbers(column, hint), []
        except InputError:
            if task != "multiclass":
                raise
    classes = sorted(cells.list_categories(column), key=str.casefold)
    indices = cells.encode_categories(column, classes)
    return np.where(indices < 0, np.nan, indices), classes


def _check_undeclared_codes(
    columns: Sequence[Column], parsed: list[_Labels], task: Task | None
) -> list[str]:
    """Apply `missing_codes.check_code` to each column, and to two-valued columns together."""
    messages, two_valued = [], {}
    for column, (y, classes) in zip(columns, parsed, strict=True):
        if classes:
            code = missing_codes.find_placeholder(classes) or _find_stray_class(y, classes)
            tasks = "multiclass" if len(classes) > 2 else "binary"
        else:
            code = missing_codes.find_numeric_code(y)
            tasks = "regression" if len(columns) > 1 else "regression or --task multiclass"
            if len(np.unique(y[~np.isnan(y)])) <= 2:
                two_valued[column] = y
        messages += missing_codes.check_code(code, column, task, tasks)
    # A target without negative examples has only 1 and the code, whereas the others have 0 and 1.
    if two_valued and (code := missing_codes.find_numeric_code(np.hstack([*two_valued.values()]))):
        column = next(column for column, y in two_valued.items() if float(code) in y)
        messages += missing_codes.check_code(code, column, task, "binary")
    return messages


def _find_stray_class(y: Array, classes: list[str]) -> str | None:
    """Return `None` or a rare class beside a pair such as `active` and `inactive`, if there is one.

    A grade of the pair, such as `slightly soluble`, is a class.
    """
    counts = _count_classes(y, classes)
    most_common = [key for key, _ in counts.most_common(3)]
    pair = next((pair for pair in permutations(most_common, 2) if _are_opposites(*pair)), None)
    if pair is None:
        return None
    for name in sorted(classes, key=lambda name: counts[cells.normalize_category(name)]):
        key = cells.normalize_category(name)
        is_rare = counts[key] <= _RARE_CLASS_FRACTION * counts.total()
        if set(pair).isdisjoint([key, *key.split()]) and (is_rare or key == "none"):
            return name
    return None


def _are_opposites(positive: str, negative: str) -> bool:
    if positive in _POSITIVE_CLASS_NAMES and negative in _NEGATIVE_CLASS_NAMES:
        return True
    prefix = negative.removesuffix(positive)
    return prefix != negative and bool(_NEGATION_PREFIX.fullmatch(prefix))


def _count_classes(y: Array, classes: list[str]) -> Counter[str]:
    """Return the number of rows by normalized class name."""
    counts = np.bincount(y[~np.isnan(y)].astype(int), minlength=len(classes)).tolist()
    return Counter(dict(zip(map(cells.normalize_category, classes), counts, strict=True)))


def _align_binary_classes(parsed: list[_Labels]) -> list[_Labels]:
    """Order the words of each target as negative and positive, alike for targets that share them.

    Unless a name decides, the minority class over all targets with those words is positive.
    """
    counts = [_count_classes(y, classes) if classes else Counter[str]() for y, classes in parsed]
    spellings = {
        cells.normalize_category(name): name for _, names in parsed[::-1] for name in names
    }
    vocabularies = [set(count) for count in counts if len(count) == 2]
    aligned = []
    for (y, classes), count in zip(parsed, counts, strict=True):
        if len(classes) in (1, 2):
            words = next((words for words in vocabularies if words >= set(count)), set(count))
            totals = sum((other for other in counts if words >= set(other)), Counter[str]())
            keys = sorted(words, key=lambda key: (key in _POSITIVE_CLASS_NAMES, -totals[key], key))
            classes = [spellings[key] for key in keys]
            new_indices = np.array([keys.index(key) for key in count])
            y = np.where(np.isnan(y), np.nan, new_indices[np.nan_to_num(y).astype(int)])
        aligned.append((y, classes))
    return aligned


def _list_target_values(parsed: list[_Labels]) -> list[Array]:
    """Return each target's sorted, distinct values.

    A numeric target with a single value gets the pair of values that it shares with other targets.
    """
    distinct = [np.unique(y[~np.isnan(y)]) for y, _ in parsed]
    numeric = [values for values, (_, classes) in zip(distinct, parsed, strict=True) if not classes]
    candidates = [*numeric, np.unique(np.hstack([[], *numeric]))]
    pairs = sorted((pair for pair in candidates if len(pair) == 2), key=tuple)
    return [
        next((pair for pair in pairs if values[0] in pair), values) if len(values) == 1 else values
        for values in distinct
    ]


def _infer_task(y: Array, classes: list[str], values: Array, is_multitask: bool) -> Task:
    if len(classes) > 2:
        return "multiclass"
    if classes or set(values) <= {0, 1} or set(values) == {-1, 1}:
        return "binary"
    is_consecutive = values[0] in (0, 1) and (np.diff(values) == 1).all()
    if is_consecutive and not is_multitask and len(values) <= min(MAX_INFERRED_CLASSES, len(y) / 5):
        return "binary" if len(values) == 2 else "multiclass"
    return "regression"


def _convert_to_classes(y: Array, classes: list[str], values: Array) -> _Labels:
    """Convert words, or numbers among `values`, to class indices and class names."""
    if len(classes) == 1:
        is_positive = cells.normalize_category(classes[0]) in _POSITIVE_CLASS_NAMES
        opposite = f"not {classes[0]}"
        return (y + 1, [opposite, *classes]) if is_positive else (y, [*classes, opposite])
    if classes:
        return y, classes
    if set(values) <= {0, 1}:
        return y, ["0", "1"]
    if len(values) == 1:
        return _convert_to_classes(y * 0, [f"{values[0]:.15g}"], values)
    indices = np.where(np.isnan(y), np.nan, np.searchsorted(values, y))
    return indices, [f"{value:.15g}" for value in values]


def _is_zero_one_column(column: Column) -> bool:
    return all(re.fullmatch(r"[01]([.,]0*)?", cell) for cell in cells.list_categories(column))


def _describe_missing_values(column: Column, missing: Collection[str]) -> list[str]:
    texts = column.array.to_pandas()
    cleared = missing_codes.clear_cells(column, missing).array.to_pandas()
    is_missing = cleared.isin(list(filter(cells.is_missing, cleared.unique()))) & (texts != "")
    return [
        f"In {column.name!r}, {text!r} counts as missing: {len(group)} cell(s), the first on line "
        f"{column.table.line_numbers[group.index[0]]}."
        for text, group in texts[is_missing].groupby(texts, sort=False)
    ]
