"""One certification: select the probes, execute them in both trees, and update the revisions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from bench.core.keys import DDP_UNIT
from bench.core.revisions import Revision, load_revisions
from datamodules.common.hashing import hash_json
from datamodules.common.source import ROOT, SourceSnapshot
from tests.equivalence.lines import Line, find_changed_lines, format_lines, read_executed_lines
from tests.equivalence.probes import Probe, list_probes
from tests.equivalence.reference import REFERENCE, list_outdated_ids
from tests.equivalence.runner import ProbeRunner
from tests.equivalence.trees import copy_working_tree, export_commit, read_catalog, write_revisions
from tests.equivalence.verdicts import (
    FLOAT64_TOLERANCE,
    Comparison,
    Verdict,
    classify_unit,
    compare_outputs,
)


@dataclass(frozen=True)
class Options:
    base_commit: str
    unit_patterns: Sequence[str] = ("*",)
    skip_patterns: Sequence[str] = ()
    accept_rounding: bool = False
    worker_count: int | None = None


class Certification:
    """Freezes both source trees in `work_directory`, and selects the units and probes."""

    def __init__(self, options: Options, work_directory: Path) -> None:
        self.options, self.work_directory = options, work_directory
        self.base_root = work_directory / "base-commit"
        self.working_root = work_directory / "working-tree"
        export_commit(options.base_commit, self.base_root)
        copy_working_tree(self.working_root)

        all_probes = list_probes()
        self.units = {probe.unit.name: probe.unit for probe in all_probes.values()}
        self.source = SourceSnapshot(self.working_root)
        self.stored = load_revisions(self.source)
        self.candidates = {name: self._build_candidate(name) for name in self.units}
        """Each unit's revision if its outputs are equal."""
        self.uncertified_names = {
            name
            for name in self.units.keys() & self.stored.keys()
            if self.stored[name] != self.candidates[name]
        }
        self.selected_names = self._select_units(all_probes)
        self.probes = self._select_probes(all_probes)
        self.changed_lines = find_changed_lines(
            self.base_root, self.working_root, self._list_paths(self.selected_names)
        )
        # With these revisions, the trees' record keys are equal if the base uses the same ones.
        write_revisions(self.working_root, self.candidates)

    def classify_units(self) -> dict[str, Comparison]:
        """Execute the probes, and return the verdict of each selected unit."""
        comparisons = self._compare_trees("float32")
        verdicts = self._classify_selected_units(comparisons)
        if not self.options.accept_rounding or not _list_different_probes(verdicts):
            return verdicts

        float64_comparisons = self._compare_trees("float64")
        for probe_id in _list_different_probes(comparisons):
            verdict, reason, _ = float64_comparisons[probe_id]
            if verdict == Verdict.EQUAL:
                comparisons[probe_id] = comparisons[probe_id]._replace(verdict=Verdict.ROUNDING)
            else:
                comparisons[probe_id] = comparisons[probe_id]._replace(reason=f"float64: {reason}")
        verdicts = self._classify_selected_units(comparisons)
        # Agreement in float64 says nothing about a branch that only float32 takes.
        float32_lines = self.list_unexecuted_lines("float64") - self.list_unexecuted_lines()
        for name, comparison in verdicts.items():
            paths = self._list_paths([name])
            lines = "; ".join(format_lines(line for line in float32_lines if line[0] in paths))
            if comparison.verdict == Verdict.ROUNDING and lines:
                verdicts[name] = Comparison(Verdict.DIFFERENT, f"not executed in float64: {lines}")
        return verdicts

    def list_unexecuted_lines(self, dtype: str = "float32") -> set[Line]:
        """Return the changed lines of the selected units that no probe executed in `dtype`."""
        return self.changed_lines - read_executed_lines(self._get_trace_path(dtype))

    def save_revisions(self, verdicts: Mapping[str, Comparison]) -> list[str]:
        """Write the revisions, and return the ids of the reference results that they outdate.

        Units that remain uncertified do not count toward those ids.
        """
        certified = {
            name: self._apply_verdict(name, comparison.verdict)
            for name, comparison in verdicts.items()
            if comparison.verdict <= Verdict.DIFFERENT
        }
        unchanged = {name: self.stored[name] for name in self.uncertified_names}
        write_revisions(ROOT, self.candidates | unchanged | certified)
        write_revisions(self.working_root, self.candidates | certified)
        return list_outdated_ids(REFERENCE, SourceSnapshot(self.working_root))

    def _build_candidate(self, name: str) -> Revision:
        fingerprint = self.source.compute_fingerprint(*self.units[name].targets)
        new_unit = Revision(fingerprint, fingerprint)
        return self.stored.get(name, new_unit)._replace(source=fingerprint)

    def _apply_verdict(self, name: str, verdict: Verdict) -> Revision:
        candidate = self.candidates[name]
        if verdict == Verdict.EQUAL:
            return candidate
        if verdict == Verdict.ROUNDING:
            return candidate._replace(numerics=candidate.numerics + 1)
        if name in self.uncertified_names and candidate.source != candidate.revision:
            return Revision(candidate.source, candidate.source)
        # The fingerprint is not new, so stored results may have it as their revision.
        return Revision(candidate.source, hash_json([candidate.revision, self.options.base_commit]))

    def _select_units(self, probes: Mapping[str, Probe]) -> set[str]:
        names = set(self.uncertified_names)
        # Code that only DDP executes, such as batch sharding, is also in the runs' fingerprints.
        ddp_controls = (c for p in probes.values() if p.unit == DDP_UNIT for c in p.controls)
        if all(probes[control].unit.name in names for control in ddp_controls):
            names.add(DDP_UNIT.name)
        return {name for name in names if _matches_any(name, self.options.unit_patterns)}

    def _select_probes(self, probes: Mapping[str, Probe]) -> list[Probe]:
        """Select the probes of the selected units, with their controls.

        New units have none. The base commit would reject a new data set, split or setting too.
        """
        base_catalog = read_catalog(self.base_root)
        skipped_ids = {
            probe.id
            for probe in probes.values()
            if probe.unit.name not in self.stored
            or not probe.is_supported_by(base_catalog)
            or _matches_any(probe.id, self.options.skip_patterns)
        }
        selected_ids: set[str] = set()
        for probe in probes.values():
            ids = {probe.id, *probe.controls}
            if any(map(probe.covers_unit, self.selected_names)) and ids.isdisjoint(skipped_ids):
                selected_ids |= ids
        return [probe for probe in probes.values() if probe.id in selected_ids]

    def _compare_trees(self, dtype: str) -> dict[str, Comparison]:
        is_float64, worker_count = dtype == "float64", self.options.worker_count
        directory, trace_path = self.work_directory / dtype, self._get_trace_path(dtype)
        base = ProbeRunner(self.base_root, directory / "base", is_float64, worker_count)
        working = ProbeRunner(
            self.working_root, directory / "working", is_float64, worker_count, trace_path
        )
        with ThreadPoolExecutor(1) as executor:
            commit = self.options.base_commit
            future = executor.submit(base.execute_cached_probes, self.probes, commit)
            working_results = working.execute_probes(self.probes)
            base_results = future.result()
        tolerance = FLOAT64_TOLERANCE if is_float64 else 0.0
        return {
            probe.id: compare_outputs(base_results[probe.id], working_results[probe.id], tolerance)
            for probe in self.probes
        }

    def _classify_selected_units(
        self, comparisons: Mapping[str, Comparison]
    ) -> dict[str, Comparison]:
        names = sorted(self.selected_names)
        return {name: classify_unit(name, self.probes, comparisons) for name in names}

    def _list_paths(self, unit_names: Iterable[str]) -> set[str]:
        """Return the fingerprinted files of the units, relative to the source root."""
        targets = (target for name in unit_names for target in self.units[name].targets)
        modules = self.source.list_dependencies(*targets)
        return {f"{module.replace('.', '/')}.py" for module in modules}

    def _get_trace_path(self, dtype: str) -> Path:
        return self.work_directory / f"executed-{dtype}.txt"


def _list_different_probes(comparisons: Mapping[str, Comparison]) -> list[str]:
    return [name for name, each in comparisons.items() if each.verdict == Verdict.DIFFERENT]


def _matches_any(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
