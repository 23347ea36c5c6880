import gzip
import json

import pytest

from datamodules.dot_bracket import derive_loop_types, find_base_pairs


@pytest.mark.parametrize(
    ("structure", "expected"),
    [
        ("((..)).(.)", [(1, 4), (0, 5), (7, 9)]),
        ("([{<.)]}>", [(0, 5), (1, 6), (2, 7), (3, 8)]),
    ],
)
def test_find_base_pairs(structure, expected):
    assert find_base_pairs(structure) == expected


@pytest.mark.parametrize(
    ("structure", "index"), [("((.)", 0), ("(.))", 3), (").(", 0), ("(.]", 2), ("(<)", 1)]
)
def test_find_base_pairs_rejects_unbalanced_brackets(structure, index):
    with pytest.raises(ValueError, match=f"unmatched .* at index {index}"):
        find_base_pairs(structure)


@pytest.mark.parametrize(
    ("structure", "expected"),
    [
        ("...", "EEE"),
        (".(.(..))..(.(..).).", "ESBSHHSSXXSISHHSISE"),
        ("(.(..)(..)..)", "SMSHHSSHHSMMS"),
        ("<.{..}>", "SBSHHSS"),
        ("(((..[[.)))..]].", "SSSHHSSHSSSEESSE"),
        ("[[[..((.]]]..)).", "SSSHHSSHSSSEESSE"),
    ],
)
def test_derive_loop_types(structure, expected):
    assert derive_loop_types(structure) == expected


def test_derive_loop_types_matches_openvaccine(real_data):
    with gzip.open(real_data / "openvaccine/train.json.gz") as file:
        rnas = list(map(json.loads, file))
    actual = "".join(derive_loop_types(rna["structure"]) for rna in rnas)
    expected = "".join(rna["predicted_loop_type"] for rna in rnas)
    # With three or more outermost stems, the file has either X or M, even for equal structures.
    differences = {(a, b) for a, b in zip(actual, expected, strict=True) if a != b}
    assert differences == {("X", "M")}
