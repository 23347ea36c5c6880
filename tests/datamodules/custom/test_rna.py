import json

import numpy as np
import pytest

from datamodules.common.errors import InputError
from datamodules.custom import limits
from tests.support.samples import get_edge_categories


def test_read_drops_invalid_records(load_content, rna_file):
    records = [json.loads(line) for line in rna_file.read_text().splitlines()]
    changes = [{"structure": "((((....)))."}, {"sequence": "ACGX" * 3}, {"signal_to_noise": 0.5}]
    invalid_records = [records[0] | change for change in changes]
    content = "\r\n".join(map(json.dumps, [*invalid_records, *records]))
    data, messages = load_content(content, "rnas.jsonl")
    assert data.graphs.num_graphs == len(records)
    assert "unbalanced brackets in the structure: line 1" in messages
    assert "not made of 'ACGU': line 2" in messages
    assert "1 or less: line 3" in messages
    assert load_content(json.dumps(records), "rnas.json")[0].dataset.options == data.dataset.options


def test_read_edges_and_targets(load_path, rna_file):
    data, _ = load_path(rna_file)
    edges = get_edge_categories(data.graphs).keys()
    assert {(0, 11), (3, 8), (0, 1)} <= edges
    assert (11, 12) not in edges
    assert data.get_encoding()["targets"] == ["decay"]
    first_record = json.loads(rna_file.read_text().splitlines()[0])
    assert np.allclose(data.packed.y[:8, 0], first_record["decay"])
    assert np.isnan(data.packed.y[8:12]).all()


@pytest.mark.parametrize(
    ("old", "new", "count", "message"),
    [
        ("}", "", 1, "line 1 is not valid JSON"),
        ('"decay": [', '"decay": [">10", ', 1, "line 1: 'decay'"),
        ('"decay": [', '"decay": [Infinity, ', 1, "line 1: 'decay'"),
        ("structure", "fold", -1, "lacks structure"),
    ],
)
def test_read_rejects_invalid_file(load_content, rna_file, old, new, count, message):
    with pytest.raises(InputError, match=message):
        load_content(rna_file.read_text().replace(old, new, count), "rnas.json")


@pytest.mark.parametrize("brackets", ["[]", "{}", "<>"])
def test_pseudoknot_brackets_are_base_pairs(load_content, rna_file, brackets):
    structure = "((.{0}{0}.)).{1}{1}.".format(*brackets)
    data, _ = load_content(rna_file.read_text().replace("((((....))))", structure), "knots.json")
    edges = get_edge_categories(data.graphs)
    assert data.graphs.num_graphs == 20
    assert {(i, j) for i, j in edges if i + 1 < j < 12} == {(0, 7), (1, 6), (3, 10), (4, 9)}


def test_absent_loop_types_are_derived(load_path, load_content, rna_file):
    content = rna_file.read_text().replace('"predicted_loop_type": "SSSSHHHHSSSS", ', "")
    data, messages = load_content(content, "derived.json")
    assert data.dataset.options == load_path(rna_file)[0].dataset.options
    assert "Derived the loop types of 20 RNA(s)" in messages


def test_sentinel_is_rejected_until_declared(load_content, rna_file):
    content = rna_file.read_text().replace('"decay": [', '"decay": [-999.9, ')
    with pytest.raises(InputError, match=r"'decay' has '-999\.9'.*--missing"):
        load_content(content, "rnas.json")
    data, _ = load_content(content, "rnas.json", missing=("-999.9",))
    assert np.isnan(data.packed.y[:2, 0]).tolist() == [True, False]


def test_base_limit_is_checked_before_parsing(load_content, rna_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 100)
    with pytest.raises(InputError, match="108 or more bases"):
        load_content("not JSON\n" + rna_file.read_text(), "rnas.json")
