"""Sparsity patterns. A pattern is immutable, so tensors derived from it are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor


def cache_on_instance[F: Callable[..., Any]](function: F) -> F:
    """Memoize `function` in the `__dict__` of its first argument, keyed by its other arguments.

    The result is computed without gradients, and is freed together with that first argument.
    """
    name = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def get_cached_result(instance: Any, *args: Any) -> Any:
        cache, key = instance.__dict__.setdefault("_cached_results", {}), (name, *args)
        if key not in cache:
            # Autograd rejects tensors created in inference mode, so later training would fail.
            with torch.inference_mode(False), torch.no_grad():
                cache[key] = function(instance, *args)
        return cache[key]

    return cast(F, get_cached_result)


def compute_offsets(counts: Tensor) -> Tensor:
    """Return the cumulative sum of `counts`, with a leading zero."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def concatenate_ranges(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Concatenate `arange(start, start + count)` for each of [ranges] `starts` and `counts`.

    Returns:
        The [sum(counts)] values, the range index of each value, and the [ranges + 1] offsets.
    """
    ptr, range_index = compute_offsets(counts), torch.repeat_interleave(counts)
    values = torch.arange(len(range_index), device=range_index.device)
    return values.add_((starts - ptr[:-1]).index_select(0, range_index)), range_index, ptr


@dataclass(frozen=True, eq=False)
class SparsityPattern:
    """The coordinates of a sparse matrix's entries, sorted by row."""

    row: Tensor
    col: Tensor
    shape: tuple[int, int]
    reverse: Tensor | None = None
    """For a symmetric pattern: the index of entry (j, i) for each entry (i, j)."""

    @cache_on_instance
    def get_row_ptr(self) -> Tensor:
        """Return the [rows + 1] CSR row pointer."""
        return compute_offsets(torch.bincount(self.row, minlength=self.shape[0]))

    @cache_on_instance
    def get_entry_indices(self) -> Tensor:
        return torch.arange(len(self.row), device=self.row.device)

    def transpose(self) -> tuple["SparsityPattern", Tensor]:
        """Return the transposed pattern, and the index in this pattern of each of its entries."""
        return self._sort_by_column() if self.reverse is None else (self, self.reverse)

    @cache_on_instance
    def _sort_by_column(self) -> tuple["SparsityPattern", Tensor]:
        row, order = self.col.sort(stable=True)
        shape = self.shape[1], self.shape[0]
        return SparsityPattern(row, self.row.index_select(0, order), shape), order

    def filter_entries(self, mask: Tensor) -> "SparsityPattern":
        """Keep the entries where `mask` is true. A symmetric pattern needs a symmetric `mask`."""
        reverse = None if self.reverse is None else (mask.cumsum(0) - 1)[self.reverse[mask]]
        return SparsityPattern(self.row[mask], self.col[mask], self.shape, reverse)

    def to(self, device: torch.device) -> "SparsityPattern":
        reverse = None if self.reverse is None else self.reverse.to(device)
        return SparsityPattern(self.row.to(device), self.col.to(device), self.shape, reverse)
