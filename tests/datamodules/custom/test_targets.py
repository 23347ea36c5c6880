import numpy as np
import pytest

from datamodules.common.errors import InputError
from tests.support.custom_files import TARGET_VALUES, format_molecule_table

CLASS_NAMES = ["active", "inactive"] * 20


def test_target_is_inferred_from_only_numeric_column(load_content, smiles):
    content = format_molecule_table(smiles, id=range(40), note=["ok", "check"], logS=TARGET_VALUES)
    assert "Target: 'logS' (regression)" in load_content(content)[1]


def test_unknown_target_suggests_closest_column(load_content, smiles):
    content = format_molecule_table(smiles, id=range(40), logS=TARGET_VALUES)
    with pytest.raises(InputError, match=r"Did you mean 'logS'.*'smiles', 'id', 'logS'"):
        load_content(content, targets=("logs2",))


def test_ambiguous_target_requires_option(load_content, smiles):
    content = format_molecule_table(smiles, weight=TARGET_VALUES, logS=TARGET_VALUES[::-1])
    with pytest.raises(InputError, match=r"'weight', 'logS'.*--target"):
        load_content(content)
    selections = [("weight",), ("logS",), ("weight", "logS")]
    modules = [load_content(content, targets=targets)[0] for targets in selections]
    assert len({data.dataset.name for data in modules}) == 3
    assert (modules[2].info.outputs, modules[2].info.metric.name) == (2, "mcrmse")


@pytest.mark.parametrize("cell", [">10", "inf", "-inf", "1e99", "5 %", "1_0", "10⁵", "see note"])
@pytest.mark.parametrize("values", [TARGET_VALUES, [0, 1] * 20])
def test_invalid_cell_in_numeric_target_is_rejected(load_content, smiles, cell, values):
    with pytest.raises(InputError, match=f"line 4 has '{cell}'"):
        load_content(format_molecule_table(smiles, y=[*values[:2], cell, *values[3:]]))


@pytest.mark.parametrize("cell", [">10", "inf"])
def test_number_like_cell_in_categorical_target_is_rejected(load_content, smiles, cell):
    with pytest.raises(InputError, match="--task multiclass"):
        load_content(format_molecule_table(smiles, y=[cell, *CLASS_NAMES]))


@pytest.mark.parametrize("values", [TARGET_VALUES, CLASS_NAMES])
def test_missing_value_is_dropped_and_reported(load_content, smiles, values):
    data, messages = load_content(format_molecule_table(smiles, y=["n/a", *values]))
    assert "'n/a' counts as missing: 1 cell(s), the first on line 2" in messages
    assert (len(data.packed.y), data.info.outputs) == (39, 1)


@pytest.mark.parametrize(
    ("cells", "task", "classes", "first_labels"),
    [
        ([0, 1], "binary", ["0", "1"], [0, 1]),
        (["1.0", "-1"], "binary", ["-1", "1"], [1, 0]),
        (["TRUE", "false", "True"], "binary", ["false", "TRUE"], [1, 0, 1]),
        (["binder", "decoy", "decoy"], "binary", ["decoy", "binder"], [1, 0, 0]),
        (["low", "High", "mid", "low", "Low."], "multiclass", ["High", "low", "mid"], [1, 0, 2, 1]),
        (["Co", "CO", "CO"], "binary", ["CO", "Co"], [1, 0, 0]),
        ([3, 1, 2], "multiclass", ["1", "2", "3"], [2, 0, 1]),
        ([10, 20, 50], "regression", [], [10, 20, 50]),
    ],
)
def test_task_is_inferred_from_values(load_content, smiles, cells, task, classes, first_labels):
    data, _ = load_content(format_molecule_table(smiles, y=cells))
    assert (data.info.task, data.get_encoding()["classes"]) == (task, classes)
    assert data.packed.y.ravel()[: len(first_labels)].tolist() == first_labels


def test_task_option_overrides_inference(load_content, smiles):
    data, _ = load_content(format_molecule_table(smiles, y=[3, 1, 2]), task="regression")
    assert data.info.task == "regression"


def test_binary_multitask_targets_with_missing_labels(load_content, smiles):
    data, _ = load_content(format_molecule_table(smiles, a=[0, 1], b=[1, "", 0], c=[0]))
    assert data.info.task == "binary"
    assert np.array_equal(data.packed.y[:2], [[0, 1, 0], [1, np.nan, 0]], equal_nan=True)


def test_targets_with_one_vocabulary_share_positive_class(load_content, smiles):
    content = format_molecule_table(
        smiles,
        water=["soluble", "insoluble", "insoluble"],
        dmso=["Soluble", "Soluble", "Soluble", "insoluble"],
        ethanol=["soluble"],
        toxic=[0, 1],
    )
    data, _ = load_content(content, targets=("water", "dmso", "ethanol", "toxic"))
    assert data.get_encoding()["positive_classes"] == ["insoluble"] * 3 + ["1"]
    assert data.packed.y[:4].T.tolist() == [[0, 1, 1, 0], [0, 0, 0, 1], [0] * 4, [0, 1, 0, 1]]


def test_numeric_targets_have_no_positive_classes(load_content, smiles):
    data, _ = load_content(format_molecule_table(smiles, a=[0, 1], b=[1, 1, 0]))
    assert "positive_classes" not in data.get_encoding()


@pytest.mark.parametrize(
    ("labels", "absent"), [(["low", "mid"], "'high' of 'y'."), (["low", "mid", "high"], None)]
)
def test_class_absent_from_training_is_reported(load_content, smiles, labels, absent):
    y, split = [*(labels * 20)[:39], "high"], ["train"] * 30 + ["val"] * 5 + ["test"] * 5
    _, messages = load_content(format_molecule_table(smiles, y=y, split=split))
    assert (messages.partition("no model can learn them: ")[2] or None) == absent


@pytest.mark.parametrize(
    ("pair", "task"), [([1, 2], "binary"), ([-1, 1], "binary"), ([-1, 1], None), ([0, 1], None)]
)
def test_numeric_targets_share_positive_class(load_content, smiles, pair, task):
    content = format_molecule_table(smiles, a=pair, b=pair[:1], c=pair[1:])
    data, _ = load_content(content, targets=("a", "b", "c"), task=task)
    assert data.info.task == "binary"
    assert data.packed.y[:2].tolist() == [[0, 0, 1], [1, 0, 1]]
