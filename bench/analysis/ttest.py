"""The paired t-test, with Nadeau & Bengio's (2003) correction for overlapping splits.

SciPy supplies the distribution. Neither it nor statsmodels has the correction.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from bench.core.study import Column
from datamodules.split_names import FOLD_COUNT

ALPHA = 0.05
MIN_SEED_COUNT = 3
"""With two seeds, differences in accuracy are often equal, which gives a standard error of 0."""
SCAFFOLD_OVERLAPS = {"freesolv": 0.39, "esol": 0.22, "lipophilicity": 0.12, "tox21": 0.18}
"""The fraction of test rows that two scaffold splits have in common, by data set.

Large scaffolds always go to training, so test rows come from a smaller pool than in a random split.
"""
DEFAULT_SCAFFOLD_OVERLAP = 0.5
"""The worst case: the pool is only as large as the validation and test subsets together."""


@dataclass(frozen=True)
class PairedDifference:
    """The mean difference between two samples that are paired by seed.

    In its methods, `correction` is the Bonferroni correction factor.
    """

    mean: float
    standard_error: float
    seed_count: int
    degrees_of_freedom: float

    def compute_interval(self, correction: float = 1) -> tuple[float, float]:
        """Return the two-sided confidence interval at level `1 - ALPHA / correction`."""
        # scipy.stats wraps these same functions, and takes a second longer to import.
        from scipy.special import stdtrit

        quantile = float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / correction / 2))
        half_width = quantile * self.standard_error
        return self.mean - half_width, self.mean + half_width

    def compute_p_value(self, correction: float = 1) -> float:
        """Return the two-sided p-value under the null hypothesis that the mean is 0."""
        from scipy.special import stdtr

        if not self.standard_error:
            return 0.0 if self.mean else 1.0
        t = abs(self.mean) / self.standard_error
        return min(1.0, correction * 2 * float(stdtr(self.degrees_of_freedom, -t)))


def run_paired_ttest(
    first: Mapping[int, float], second: Mapping[int, float], column: Column
) -> PairedDifference:
    """Estimate `first` minus `second`, both scores by seed in `column`, on their n shared seeds.

    The squared standard error is s² (1/n + r), with the r of `get_overlap_correction`.
    """
    differences = [first[seed] - second[seed] for seed in sorted(first.keys() & second.keys())]
    mean, n = fmean(differences), len(differences)
    variance = math.fsum((difference - mean) ** 2 for difference in differences) / (n - 1)
    factor = 1 / n + get_overlap_correction(column, n)
    return PairedDifference(mean, math.sqrt(variance * factor), n, n - 1)


def average_differences(differences: Sequence[PairedDifference]) -> PairedDifference:
    """Estimate the unweighted mean of independent `differences`, as Welch's test does."""
    variances = [(each.standard_error / len(differences)) ** 2 for each in differences]
    degrees = [each.degrees_of_freedom for each in differences]
    denominator = sum(v**2 / df for v, df in zip(variances, degrees, strict=True))
    return PairedDifference(
        fmean(each.mean for each in differences),
        math.sqrt(sum(variances)),
        sum(each.seed_count for each in differences),
        sum(variances) ** 2 / denominator if denominator else sum(degrees),
    )


def get_overlap_correction(column: Column, seed_count: int = FOLD_COUNT) -> float:
    """Return the variance that all splits of a set of graphs share, relative to that between them.

    Nadeau & Bengio estimate it as test rows over training rows. That suffices for one
    cross-validation. Where rows are tested more than once, an unstable learner needs about twice as
    much: see `tests/bench/analysis/test_error_rates.py`. It is 0 if no graphs are resampled.
    """
    dataset = column.dataset
    if dataset.is_single_graph:
        return 0.0
    if dataset.has_group_folds(column.split):
        # Repetitions add degrees of freedom, but no data, so 1/n + r does not fall any further.
        return 1 / (FOLD_COUNT - 2) + max(1 / FOLD_COUNT - 1 / seed_count, 0)
    if column.split == "kfold":
        return 1 / (0.9 * (dataset.repeats - 1))
    if column.split == "scaffold":
        overlap = SCAFFOLD_OVERLAPS.get(dataset.name, DEFAULT_SCAFFOLD_OVERLAP)
        return 2 * overlap / (1 - overlap)
    return 2 * 0.1 / 0.8 if column.split == "random" else 0.0


def get_test_name(column: Column) -> str:
    return "corrected t" if get_overlap_correction(column) else "paired t"
