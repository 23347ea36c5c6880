"""The geometry of the effect plot, which has the gains of all claims on one axis of margins."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bench.analysis.claims import ClaimResult, Effect
from bench.report.html.svg import Axis

WIDTH, LANE_HEIGHT = 560, 22
"""In pixels."""
MAX_GAIN = 50
TICKS = (-30, -10, -3, -1, 0, 1, 3, 10, 30)
AXIS = Axis(-math.asinh(MAX_GAIN), math.asinh(MAX_GAIN), 170, WIDTH - 6)


class Lane(NamedTuple):
    """The effects of one pair of rows, in pixels."""

    label: str
    y: float
    low: float
    mean: float
    high: float
    """With `low` and `mean`, the gain that decides the verdict and its 95 % interval."""
    claimed_bounds: list[float]
    """The bounds of the claimed range, except 0 and infinity."""
    outcome: str
    tooltip: str
    points: list[tuple[float, str]]
    """The position and tooltip of each column's gain, if several were pooled."""


def to_pixel(gain: float) -> float:
    """Map a `gain` in margins to an axis that is linear near 0 and logarithmic far from it."""
    return AXIS.to_pixel(math.asinh(max(-MAX_GAIN, min(gain, MAX_GAIN))))


def build_lanes(result: ClaimResult) -> list[Lane]:
    """Return a lane for each pair of the claim that was tested."""
    lanes: list[Lane] = []
    for *column_effects, effect in result.effects_by_pair:
        if effect.gain is None:
            continue
        low, high = (bound / effect.margin for bound in effect.gain.compute_interval())
        mean, label = effect.gain.mean / effect.margin, _format_pair(effect, result.claim.pairs)
        lanes.append(
            Lane(
                label,
                len(lanes) * LANE_HEIGHT + 8,
                to_pixel(low),
                to_pixel(mean),
                to_pixel(high),
                [
                    to_pixel(x / effect.margin)
                    for x in effect.claimed_range
                    if 0 < abs(x) < math.inf
                ],
                result.get_outcome(effect),
                f"{' vs '.join(effect.pair)}: {mean:+.2f} [{low:+.2f}, {high:+.2f}] margins",
                list(map(_build_point, column_effects)),
            )
        )
    return lanes


def _build_point(effect: Effect) -> tuple[float, str]:
    assert effect.column and effect.gain, "a pooled gain requires a gain in each column"
    gain = effect.gain.mean / effect.margin
    return to_pixel(gain), f"{effect.column.label}: {gain:+.2f} margins"


def _format_pair(effect: Effect, pairs: Sequence[tuple[str, str]]) -> str:
    """Omit the first row if all `pairs` share it, and both if there is only one pair."""
    first, second = effect.pair
    if len(pairs) == 1:
        return ""
    return f"vs {second}" if all(pair[0] == first for pair in pairs) else f"{first} vs {second}"
