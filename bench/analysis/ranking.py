"""Comparisons of a column's cells with its best cell or a control, and ranks across columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isclose
from statistics import fmean

from bench.analysis.results import Cell
from bench.analysis.ttest import ALPHA, MIN_SEED_COUNT, PairedDifference, run_paired_ttest


@dataclass(frozen=True)
class Differences:
    """The other ranked cells of a column, each minus `reference`."""

    reference: Cell
    by_cell: dict[Cell, PairedDifference]
    correction: float
    """The Bonferroni factor of the two-sided tests and intervals."""

    def is_tied(self, cell: Cell) -> bool:
        """Return whether `cell` was tested, and does not differ significantly from `reference`."""
        difference = self.by_cell.get(cell)
        return difference is not None and difference.compute_p_value(self.correction) >= ALPHA


@dataclass(frozen=True)
class Ranking:
    """The cells of one column that can be compared."""

    means: dict[Cell, float] = field(default_factory=dict)
    """Over the seeds that all of them share, and negated if lower scores are better."""
    samples: dict[Cell, dict[int, float]] = field(default_factory=dict)
    """Their scores on those seeds. Empty if the column is not tested."""

    @cached_property
    def best_cells(self) -> list[Cell]:
        """More than one only if their means are equal."""
        best_mean = max(self.means.values(), default=0)
        return [cell for cell, mean in self.means.items() if _is_equal(mean, best_mean)]

    @cached_property
    def differences_from_best(self) -> Differences | None:
        """Hsu's comparisons with the best, with a variance for each pair.

        The model that is truly best can be separated only by losing one of its own k - 1
        comparisons, so each is one-sided at `ALPHA` / (k - 1). Two cells get the two-sided test.
        """
        differences = self.compare_with(next(iter(self.best_cells), None))
        return differences and replace(differences, correction=max(differences.correction / 2, 1))

    def compare_with(self, reference: Cell | None) -> Differences | None:
        """Correct for the k - 1 comparisons. Return None unless `reference` and another cell are
        tested."""
        if reference not in self.samples or len(self.samples) < 2:
            return None
        by_cell = {
            cell: run_paired_ttest(sample, self.samples[reference], cell.column)
            for cell, sample in self.samples.items()
            if cell is not reference
        }
        return Differences(reference, by_cell, len(by_cell))


def rank_cells(cells: Sequence[Cell], quick: bool) -> Ranking:
    """Rank the cells of one column by their mean over the seeds that all eligible cells share.

    Training scores are not ranked. Quick runs and pooled scores are ranked, but not tested.
    """
    column, eligible_cells = cells[0].column, _select_eligible_cells(cells, quick)
    if not eligible_cells or column.subset == "train":
        return Ranking()
    seeds = set.intersection(*(set(cell.scores_by_seed) for cell in eligible_cells))
    samples = {cell: {seed: cell.scores_by_seed[seed] for seed in seeds} for cell in eligible_cells}
    sign = 1 if column.dataset.metric.higher_is_better else -1
    means = {
        cell: sign * fmean(cell.scores if column.measurement else sample.values())
        for cell, sample in samples.items()
    }
    is_tested = not (quick or column.measurement) and len(seeds) >= MIN_SEED_COUNT
    return Ranking(means, samples if is_tested else {})


def compute_mean_ranks(rankings: Sequence[Ranking]) -> dict[str, float]:
    """Average each row's rank over the columns that rank several rows, by row label.

    Only rows that are ranked in all of those columns take part, and equal means share their ranks.
    The result is empty unless several rows and several data sets remain.
    """
    rankings = [ranking for ranking in rankings if len(ranking.means) > 1]
    if len({cell.column.dataset.name for each in rankings for cell in each.means}) < 2:
        return {}
    columns = [{cell.row.label: mean for cell, mean in each.means.items()} for each in rankings]
    labels = [label for label in columns[0] if all(label in column for column in columns)]

    def compute_rank(means: dict[str, float], label: str) -> float:
        others = (means[other] for other in labels if other != label)
        return 1 + sum(0.5 if _is_equal(x, means[label]) else x > means[label] for x in others)

    ranks = {label: fmean(compute_rank(means, label) for means in columns) for label in labels}
    return ranks if len(ranks) > 1 else {}


def _is_equal(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=1e-7)


def select_comparable_cells(cells: Sequence[Cell]) -> list[Cell]:
    """Return the `cells` on the current data, or if none is current, on the most common data."""
    references = [cell for cell in cells if not cell.is_outdated] or cells
    groups = ([cell for cell in cells if cell.has_same_data(each)] for each in references)
    return max(groups, key=len, default=[])


def _select_eligible_cells(cells: Sequence[Cell], quick: bool) -> list[Cell]:
    """Return the cells on one version of the data that have no failed run, and that have every
    seed of the most complete cell.

    Only the column's default seeds are required.
    """
    candidates = [
        cell for cell in cells if cell.scores and cell.scores_by_seed and not cell.failure_count
    ]
    candidates = select_comparable_cells(candidates)
    default_seeds = set(cells[0].column.list_seeds(quick))
    seed_sets = (default_seeds & cell.scores_by_seed.keys() for cell in candidates)
    if not (required_seeds := max(seed_sets, key=len, default=set())):
        return []
    return [cell for cell in candidates if required_seeds <= cell.scores_by_seed.keys()]
