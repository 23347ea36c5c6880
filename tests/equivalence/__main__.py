"""Certify the working tree against a base commit, and update bench/core/revisions.toml."""

import os
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterable, Mapping
from pathlib import Path

from bench.core.console import pluralize
from datamodules.common.errors import InputError
from tests.equivalence.certification import Certification, Options
from tests.equivalence.lines import format_lines
from tests.equivalence.reference import RERUN_LIST_PATH, update_rerun_list
from tests.equivalence.trees import resolve_commit
from tests.equivalence.verdicts import Comparison, Verdict

HEADINGS = {
    Verdict.ROUNDING: "Only rounding differs, so the revision is kept and numerics is incremented",
    Verdict.DIFFERENT: "Outputs differ, so the revision is new",
    Verdict.KEY_MISMATCH: "Not certified, because the base commit has other record keys. "
    "Use the commit at which these units were last certified",
    Verdict.FAILED: "Not certified, because a probe failed",
}


def parse_options() -> Options:
    parser = ArgumentParser("python -m tests.equivalence", description=__doc__)
    add = parser.add_argument
    add("base_commit", metavar="BASE_COMMIT", help="a commit whose source is certified")
    add("--unit", action="append", metavar="GLOB", help="certify only these units; repeatable")
    add("--skip", action="append", metavar="GLOB", help="omit these probe ids; repeatable")
    add("--rounding", action="store_true", help="keep a revision if outputs agree in float64")
    add("--workers", type=int, metavar="N", help="concurrent runs in each source tree")
    args = parser.parse_args()
    commit = resolve_commit(args.base_commit)
    return Options(commit, args.unit or ["*"], args.skip or [], args.rounding, args.workers)


def certify_working_tree(options: Options, work_directory: Path) -> Mapping[str, Comparison]:
    """Execute and report a certification, and return the verdicts by unit name."""
    certification = Certification(options, work_directory)
    probes, units, stored = certification.probes, certification.units, certification.stored
    if not os.environ.get("BENCH_DATA") and any(probe.needs_raw_files for probe in probes):
        raise InputError("Set BENCH_DATA to the directory of raw data files.")
    print(
        f"{len(certification.uncertified_names)} of {len(units)} units are uncertified. "
        f"Executing {pluralize(len(probes), 'probe')} in {work_directory}",
        flush=True,
    )
    verdicts = certification.classify_units()
    outdated_ids = certification.save_revisions(verdicts)
    update_rerun_list(RERUN_LIST_PATH, outdated_ids)

    equal_count = sum(each.verdict == Verdict.EQUAL for each in verdicts.values())
    print(f"Outputs are equal for {equal_count} of {pluralize(len(verdicts), 'probed unit')}.")
    print_section("Added", sorted(units.keys() - stored.keys()))
    print_section("Removed", sorted(stored.keys() - units.keys()))
    for verdict, heading in HEADINGS.items():
        names = (name for name in verdicts if verdicts[name].verdict == verdict)
        print_section(heading, (f"{name} ({verdicts[name].reason})" for name in names))
    print_section(f"Outdated reference results, listed in {RERUN_LIST_PATH.name}", outdated_ids)
    unexecuted_lines = format_lines(certification.list_unexecuted_lines())
    print_section("Changed lines that no probe executed", unexecuted_lines)
    return verdicts


def print_section(heading: str, lines: Iterable[str]) -> None:
    if indented := [f"  {line}" for line in lines]:
        print(f"\n{heading}:", *indented, sep="\n")


def main() -> int:
    work_directory = Path(tempfile.mkdtemp(prefix="equivalence-")).resolve()
    verdict = Verdict.EQUAL
    try:
        verdicts = certify_working_tree(parse_options(), work_directory)
        verdict = max((each.verdict for each in verdicts.values()), default=verdict)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    finally:
        if verdict < Verdict.DIFFERENT:
            shutil.rmtree(work_directory)
        else:
            print(f"\nThe logs and results of both trees are kept in {work_directory}")
    return 1 if verdict > Verdict.DIFFERENT else 0


if __name__ == "__main__":
    sys.exit(main())
