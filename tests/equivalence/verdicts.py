"""Comparing the outputs of probes, and deriving each unit's verdict from them."""

import math
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from bench.store.calibration import ENCODING_KEY
from tests.equivalence.outputs import Outputs, ProbeError
from tests.equivalence.probes import Probe

FLOAT64_TOLERANCE = 1e-9
"""Both relative and absolute."""
KEYED_OUTPUTS = {"settings", "data"}
"""A difference in one of these explains a difference in the record key."""


class Verdict(IntEnum):
    """In increasing order of precedence."""

    EQUAL = 0
    ROUNDING = 1
    DIFFERENT = 2
    KEY_MISMATCH = 3
    FAILED = 4


class Comparison(NamedTuple):
    verdict: Verdict
    reason: str = ""
    has_key_mismatch: bool = False


def compare_outputs(
    base: Outputs | ProbeError, working: Outputs | ProbeError, tolerance: float = 0.0
) -> Comparison:
    """Compare one probe's outputs: exactly, unless a `tolerance` for floats is given."""
    if isinstance(base, ProbeError) or isinstance(working, ProbeError):
        errors = (str(result) for result in (base, working) if isinstance(result, ProbeError))
        return Comparison(Verdict.FAILED, "; ".join(errors))
    base, working = map(_remove_calibration, (base, working))
    names = {name for name in base if not _is_close(base[name], working[name], tolerance)}
    has_key_mismatch = "key" in names and names.isdisjoint(KEYED_OUTPUTS)
    if names := names - {"key"}:
        return Comparison(Verdict.DIFFERENT, ", ".join(sorted(names)), has_key_mismatch)
    return Comparison(Verdict.EQUAL, "", has_key_mismatch)


def _remove_calibration(outputs: Outputs) -> Outputs:
    """A checkpoint's calibration data is derived after training, by code that is in no unit."""
    if "encoding" not in outputs:
        return outputs
    encoding = {key: value for key, value in outputs["encoding"].items() if key != ENCODING_KEY}
    return outputs | {"encoding": encoding}


def classify_unit(
    name: str, probes: Iterable[Probe], comparisons: Mapping[str, Comparison]
) -> Comparison:
    """Return the verdict with the highest precedence among the probes that cover unit `name`."""
    conclusive, own_probe_count = [], 0
    for probe in (probe for probe in probes if probe.covers_unit(name)):
        is_own = probe.unit.name == name
        own_probe_count += is_own
        failed_ids = [
            probe_id
            for probe_id in (probe.id, *probe.controls)
            if comparisons[probe_id].verdict == Verdict.FAILED
        ]
        if failed_ids:
            reason = comparisons[failed_ids[0]].reason
            return Comparison(Verdict.FAILED, f"{failed_ids[0]}: {reason}")
        if all(comparisons[control].verdict < Verdict.DIFFERENT for control in probe.controls):
            verdict, reason, has_key_mismatch = comparisons[probe.id]
            if is_own and has_key_mismatch:
                verdict, reason = Verdict.KEY_MISMATCH, "key"
            conclusive.append(Comparison(verdict, f"{probe.id}: {reason}"))
    if not own_probe_count:
        return Comparison(Verdict.FAILED, "all of its probes were skipped")
    default = Comparison(Verdict.DIFFERENT, "the controls of all of its probes differ")
    return max(conclusive, key=lambda comparison: comparison.verdict, default=default)


def _is_close(base: Any, working: Any, tolerance: float) -> bool:
    """Compare JSON values recursively. NaN equals NaN."""
    if isinstance(base, dict) and isinstance(working, dict):
        return base.keys() == working.keys() and all(
            _is_close(base[key], working[key], tolerance) for key in base
        )
    if isinstance(base, list) and isinstance(working, list):
        return len(base) == len(working) and all(
            _is_close(a, b, tolerance) for a, b in zip(base, working, strict=True)
        )
    if isinstance(base, float) and isinstance(working, float):
        is_nan = math.isnan(base) and math.isnan(working)
        return is_nan or math.isclose(base, working, rel_tol=tolerance, abs_tol=tolerance)
    return bool(base == working)
