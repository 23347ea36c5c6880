"""The effects behind each claim, and the rule that gives it a verdict."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from statistics import fmean
from typing import Any

from bench.analysis.results import StudyResults
from bench.analysis.ttest import (
    MIN_SEED_COUNT,
    PairedDifference,
    average_differences,
    run_paired_ttest,
)
from bench.core.study import Claim, Column

SUPPORTED, CONTRADICTED, NEGLIGIBLE = "supported", "contradicted", "negligible"
INCONCLUSIVE, UNDECIDED = "inconclusive", "no verdict"
VERDICT_PRECEDENCE = (CONTRADICTED, NEGLIGIBLE, UNDECIDED, INCONCLUSIVE, SUPPORTED)
SCORE_MARGIN = 0.01
"""The smallest gain in accuracy or AUC that is not negligible."""
ERROR_MARGIN = 0.05
"""The same for an error, as a fraction of the mean error of the pair's second row."""


@dataclass(frozen=True)
class Effect:
    """The gain of the first row of `pair` over the second, in one column or pooled over several."""

    pair: tuple[str, str]
    column: Column | None
    """None if it is pooled."""
    gain: PairedDifference | None = None
    """Positive if the first row is better. None if the pair cannot be tested."""
    margin: float = 1.0
    """The smallest gain that is not negligible. A pooled gain is in units of its margin."""
    claimed_range: tuple[float, float] = (0.0, math.inf)
    """In the unit of `gain`."""
    skip_reason: str = ""
    """Why `gain` is None."""
    is_outdated: bool = False

    def compute_outcome(self, comparison_count: int = 1) -> str:
        """Compare the confidence interval of the gain with the claimed range and the margin.

        A claim fails if any of its `comparison_count` pairs does, so those tests are
        Bonferroni-corrected. It is supported only if all are, so that test needs no correction.
        """
        if self.gain is None:
            return UNDECIDED
        above, below = self.claimed_range
        low, high = self.gain.compute_interval(comparison_count)
        if high <= above or low >= below:
            return CONTRADICTED
        if above >= 0 and below == math.inf and high < self.margin:
            return NEGLIGIBLE
        low, high = self.gain.compute_interval()
        return SUPPORTED if above < low and high < below else INCONCLUSIVE


@dataclass(frozen=True)
class ClaimResult:
    study_name: str
    claim: Claim
    effects_by_pair: list[list[Effect]]
    """For each pair its effect in each column, followed by the pooled one if there are several.

    The last effect of each pair decides the verdict.
    """

    @property
    def effects(self) -> list[Effect]:
        return [effect for effects in self.effects_by_pair for effect in effects]

    @property
    def deciding_effects(self) -> list[Effect]:
        return [effects[-1] for effects in self.effects_by_pair]

    @property
    def verdict(self) -> str:
        """The first outcome in `VERDICT_PRECEDENCE` that any deciding effect has."""
        return min(map(self.get_outcome, self.deciding_effects), key=VERDICT_PRECEDENCE.index)

    @property
    def is_outdated(self) -> bool:
        return any(effect.is_outdated for effect in self.effects)

    def get_outcome(self, effect: Effect) -> str:
        return effect.compute_outcome(self.get_comparison_count(effect))

    def get_comparison_count(self, effect: Effect) -> int:
        """An effect that does not decide the verdict is descriptive, and gets no correction."""
        return len(self.effects_by_pair) if effect in self.deciding_effects else 1


def evaluate_claims(results: StudyResults) -> list[ClaimResult]:
    """Test each pair of each of the study's claims, in the columns that the claim covers."""
    claim_results = []
    for claim in results.study.claims:
        columns = [
            c for c in results.study.columns if not claim.columns or c.label in claim.columns
        ]
        effects_by_pair = [
            [_compare_pair(results, claim, pair, column) for column in columns]
            for pair in claim.pairs
        ]
        if len(columns) > 1:
            effects_by_pair = [[*effects, pool_effects(effects)] for effects in effects_by_pair]
        claim_results.append(ClaimResult(results.study.name, claim, effects_by_pair))
    return claim_results


def pool_effects(effects: Sequence[Effect]) -> Effect:
    """Average one pair's `effects`, each in units of its margin. Data sets have equal weights.

    Data sets are independent, but the columns of one data set or file are not. Their mean has at
    most the mean of their standard errors.
    """
    pair, is_outdated = effects[0].pair, any(effect.is_outdated for effect in effects)
    groups = defaultdict[str, list[tuple[Effect, PairedDifference]]](list)
    for effect in effects:
        if effect.gain is None or (column := effect.column) is None:
            return Effect(pair, None, skip_reason=effect.skip_reason, is_outdated=is_outdated)
        groups[column.source.get("path", column.dataset.name)].append((effect, effect.gain))
    differences = [
        PairedDifference(
            fmean(gain.mean / effect.margin for effect, gain in group),
            fmean(gain.standard_error / effect.margin for effect, gain in group),
            min(gain.seed_count for _, gain in group),
            min(gain.degrees_of_freedom for _, gain in group),
        )
        for group in groups.values()
    ]
    above, below = (
        fmean(fmean(e.claimed_range[i] / e.margin for e, _ in group) for group in groups.values())
        for i in (0, 1)
    )
    gain = average_differences(differences)
    return Effect(pair, None, gain, claimed_range=(above, below), is_outdated=is_outdated)


def measure_effect(
    claim: Claim, pair: tuple[str, str], column: Column, samples: Sequence[dict[int, float]]
) -> Effect:
    """Estimate the effect from the two rows' `samples`, which are scores by seed."""
    first, second = samples
    seeds = first.keys() & second.keys()
    if column.dataset.metric.higher_is_better and not claim.measurement:
        margin = SCORE_MARGIN
    else:
        # The floor keeps the effect finite if the second row has no error at all.
        margin = max(ERROR_MARGIN * fmean(second[seed] for seed in seeds), 1e-12)
        first, second = second, first
    gain = run_paired_ttest(first, second, column)
    return Effect(pair, column, gain, margin, (claim.above, claim.below))


def _compare_pair(
    results: StudyResults, claim: Claim, pair: tuple[str, str], column: Column
) -> Effect:
    untested = Effect(pair, column, claimed_range=(claim.above, claim.below))
    if results.quick:
        return replace(untested, skip_reason="quick only")
    if claim.measurement:
        measurements = results.list_measurements(claim.measurement)
        value = next(value for measurement, value in measurements if measurement.column == column)
        samples = [_get_distances_by_seed(value, key_path) for key_path in pair]
        is_outdated = results.has_outdated_measurements
    else:
        cells = [results.cells_by_label[label, column.label] for label in pair]
        if any(cell.failure_count for cell in cells):
            return replace(untested, skip_reason="with failed runs")
        if all(cell.scores for cell in cells) and not cells[0].has_same_data(cells[1]):
            return replace(untested, skip_reason="on different data")
        samples = [cell.scores_by_seed for cell in cells]
        is_outdated = any(cell.is_outdated for cell in cells)
    # All default seeds are required, since optional stopping would inflate the error rate.
    seeds = set(column.list_seeds())
    if len(seeds) < MIN_SEED_COUNT or not all(seeds <= sample.keys() for sample in samples):
        return replace(untested, skip_reason="unfinished" if any(samples) else "not run")
    return replace(measure_effect(claim, pair, column, samples), is_outdated=is_outdated)


def _get_distances_by_seed(value: Any, key_path: str) -> dict[int, float]:
    """Look up `key_path`, such as `trained/nearest`, in a measurement's `value` or None."""
    return dict(enumerate(reduce(getitem, key_path.split("/"), value))) if value else {}
