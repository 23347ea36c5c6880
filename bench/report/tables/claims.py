"""The tables of verdicts. `bench.analysis.claims` computes them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bench.analysis.claims import ClaimResult, Effect, evaluate_claims
from bench.analysis.results import StudyResults
from bench.analysis.ttest import get_test_name
from bench.core.study import Claim
from bench.report.formats import Bold, Table
from bench.report.notation import format_difference, get_display_scale, is_percentage

COMPARISON_HEADER = ["Comparison", "Data", "Gain [95 % interval]", "Claimed", "Outcome"]
POOLED_LABEL = "Pooled"
GAIN_NOTE = "A gain is positive when the first is better."
MARGIN_NOTE = (
    "A margin is 1 accuracy point, 0.01 AUC, or 5 % of the second's error. A gain whose interval "
    "stays below one margin is negligible."
)
RULE_NOTE = (
    "A claim is judged on each pair's gain, pooled over the data sets. To contradict it or find it "
    "negligible, the interval is widened for the number of pairs. The margins and this rule were "
    "set after the first reference results had been seen."
)


def build_claim_table(results: StudyResults) -> Table | None:
    """List each claim of one study above its comparisons. Return None if none was tested."""
    claim_results = evaluate_claims(results)
    if not any(effect.gain for result in claim_results for effect in result.effects):
        return None
    rows: list[list[str]] = []
    for result in claim_results:
        rows.append([Bold(result.claim.text), "", "", "", Bold(format_verdict(result))])
        rows += format_comparisons(result)
    return Table(
        f"{results.study.name}-verdicts",
        f"Claims: {results.study.title}",
        COMPARISON_HEADER,
        rows,
        _build_data(claim_results),
        wrap_cells=True,
        caption=GAIN_NOTE,
        detail_notes=[MARGIN_NOTE, RULE_NOTE],
    )


def build_verdict_table(claim_results: Sequence[ClaimResult]) -> Table:
    """Summarize the claims of all studies, with one row for each, under their sources."""
    rows: list[list[str]] = []
    for source in dict.fromkeys(result.claim.source for result in claim_results):
        rows.append([Bold(source), "", "", ""])
        rows += (
            [
                f"{result.claim.text} ({result.study_name})",
                Bold(format_verdict(result)),
                format_deciding_gains(result),
                format_outcome_counts(result),
            ]
            for result in claim_results
            if result.claim.source == source
        )
    return Table(
        "verdicts",
        "Verdicts on the claims",
        ["Claim (study)", "Verdict", "Gain [95 % interval]", "By data set"],
        rows,
        _build_data(claim_results),
        wrap_cells=True,
        caption=GAIN_NOTE,
        detail_notes=[MARGIN_NOTE, RULE_NOTE, "A quick or unfinished study gives no verdicts."],
    )


def format_verdict(result: ClaimResult) -> str:
    return _append_outdated_marker(result.verdict, result.is_outdated)


def format_outcome_counts(result: ClaimResult) -> str:
    """Count the effects in single columns by outcome, as in `3 supported, 1 unfinished`."""
    counts = Counter(_get_outcome(result, effect) for effect in result.effects if effect.column)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


def format_comparisons(result: ClaimResult) -> list[list[str]]:
    """Return one row per effect, with the columns of `COMPARISON_HEADER`."""
    return [_format_effect(result, effect) for effect in result.effects]


def format_deciding_gains(result: ClaimResult) -> str:
    """Format the gains that decide the verdict, or the reason why there is none."""
    effects = result.deciding_effects
    texts = (_format_gain(result.claim, effect) or effect.skip_reason for effect in effects)
    return "\n".join(dict.fromkeys(texts))


def _format_effect(result: ClaimResult, effect: Effect) -> list[str]:
    scale = _get_notation(result.claim, effect)[0]
    above, below = (f"{x * scale:.3g}".replace("-", "−") for x in effect.claimed_range)
    claimed = f"above {above}" if below == "inf" else f"{above} to {below}"
    return [
        " vs ".join(effect.pair),
        effect.column.label if effect.column else POOLED_LABEL,
        _format_gain(result.claim, effect),
        claimed if effect.column or effect.gain else "",
        _append_outdated_marker(_get_outcome(result, effect), effect.is_outdated),
    ]


def _format_gain(claim: Claim, effect: Effect) -> str:
    scale, precision, unit = _get_notation(claim, effect)
    return f"{format_difference(effect.gain, 1, scale, precision)} {unit}" if effect.gain else ""


def _get_notation(claim: Claim, effect: Effect) -> tuple[float, int, str]:
    """Return the scale, the number of decimals and the unit of the gain."""
    if (column := effect.column) is None:
        return 1, 2, "margins"
    if claim.measurement:
        return 1, 4, "distance"
    if is_percentage(column):
        return get_display_scale(column), 2, "points"
    return 1, 4, column.dataset.metric.label


def _get_outcome(result: ClaimResult, effect: Effect) -> str:
    """Return the outcome of `effect`, or the reason why it has none."""
    return result.get_outcome(effect) if effect.gain else effect.skip_reason


def _append_outdated_marker(text: str, is_outdated: bool) -> str:
    return f"{text} (outdated)" if is_outdated else text


def _build_data(claim_results: Sequence[ClaimResult]) -> list[dict[str, Any]]:
    return [_build_effect_data(each, effect) for each in claim_results for effect in each.effects]


def _build_effect_data(result: ClaimResult, effect: Effect) -> dict[str, Any]:
    claim, column, gain = result.claim, effect.column, effect.gain
    low, high = gain.compute_interval() if gain else (None, None)
    widened = gain.compute_interval(result.get_comparison_count(effect)) if gain else (None, None)
    metric_name = column.dataset.metric.name if column else "margins"
    return {
        "study": result.study_name,
        "claim": claim.text,
        "source": claim.source,
        "verdict": result.verdict,
        "row": effect.pair[0],
        "against": effect.pair[1],
        "column": column.label if column else POOLED_LABEL,
        "metric": "distance" if claim.measurement and column else metric_name,
        "claimed_above": effect.claimed_range[0],
        "claimed_below": None if claim.below == math.inf else effect.claimed_range[1],
        "margin": effect.margin if gain else None,
        "gain": gain.mean if gain else None,
        "low": low,
        "high": high,
        "widened_low": widened[0],
        "widened_high": widened[1],
        "seeds": gain.seed_count if gain else None,
        "test": get_test_name(column) if column else "pooled t",
        "outcome": _get_outcome(result, effect),
        "outdated": effect.is_outdated,
    }
