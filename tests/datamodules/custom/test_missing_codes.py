import numpy as np
import pytest

from datamodules import load_file
from datamodules.common.errors import InputError
from datamodules.custom.missing_codes import find_numeric_code
from tests.support.custom_files import TARGET_VALUES, format_molecule_table

WORDS = ["active", "inactive"] * 20


@pytest.mark.parametrize(
    ("code", "values", "task"),
    [
        ("-1", [0, 1] * 20, "binary"),
        ("-1", [0, 1, 2] * 20, "multiclass"),
        ("-999", TARGET_VALUES, "regression"),
        ("9999", TARGET_VALUES, "regression"),
        ("-", TARGET_VALUES, "regression"),
        ("-", WORDS, "binary"),
        ("-100", [0, 1] * 20, "binary"),
        ("255", [0, 1] * 20, "binary"),
        ("-1000", TARGET_VALUES, "regression"),
        ("None", ["soluble", "insoluble"] * 20, "binary"),
        ("None", ["high", "low"] * 20, "binary"),
        ("None", ["red", "green", "blue"] * 20, "multiclass"),
        ("ND", WORDS, "binary"),
        ("pending", WORDS, "binary"),
    ],
)
def test_code_is_rejected_until_declared(load_content, smiles, code, values, task):
    expected, _ = load_content(format_molecule_table(smiles, y=["", *values]))
    content = format_molecule_table(smiles, y=[code, *values])
    with pytest.raises(InputError, match=f"'{code}'.*--missing"):
        load_content(content)
    data, messages = load_content(content, missing=(code.lower(),))
    assert (data.info.task, data.dataset.options) == (task, expected.dataset.options)
    assert f"'{code}' counts as missing: 1 cell(s), the first on line 2" in messages


@pytest.mark.parametrize("first_target", [[1, -1, 0], [1, -1, 1]])
def test_minus_one_in_several_targets(tmp_path, smiles, first_target):
    path = tmp_path / "multi.csv"
    path.write_text(format_molecule_table(smiles, a=map("{:.1f}".format, first_target), b=[0, 1]))
    with pytest.raises(InputError, match=r"column 'a' has '-1'.*--missing -1"):
        load_file(path, targets=("a", "b"))
    data = load_file(path, missing=-1)
    assert data.info.task == "binary"
    assert np.array_equal(data.packed.y[:2], [[1, 0], [np.nan, 1]], equal_nan=True)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_task_option_keeps_code_as_value(load_content, smiles, task):
    data, messages = load_content(format_molecule_table(smiles, y=[-1, 0, 1]), task=task)
    assert (data.info.task, len(data.packed.y)) == (task, 40)
    assert "'-1', which counts as a value" in messages


def test_task_option_keeps_none_as_class(load_content, smiles):
    content = format_molecule_table(smiles, y=["None", "high", "low"])
    data, messages = load_content(content, task="multiclass")
    assert sorted(data.get_encoding()["classes"]) == ["None", "high", "low"]
    assert "'None', which counts as a value" in messages


@pytest.mark.parametrize("classes", [["+", "-"], ["-", "+", "++"], ["active", "inactive", "weak"]])
def test_ordinary_classes_are_not_codes(load_content, smiles, classes):
    data, _ = load_content(format_molecule_table(smiles, y=classes))
    assert sorted(data.get_encoding()["classes"]) == sorted(classes)


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1],
        [-2, -1, 0, 1],
        [3, 70, 99],
        [-1, 0.5, 2.5],
        range(10),
        [-9, -7, -3],
        [1, 10, 100, 100],
        [0.5, 3, 9000],
        [-4, -0.5, 1],
    ],
)
def test_find_numeric_code_ignores_ordinary_values(values):
    assert find_numeric_code(np.array(values, float)) is None


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("-1000", [-1.5, 0.25, 2.5]),
        ("1000", [-1.5, 0.25, 2.5]),
        ("None", ["active", "inactive"]),
        ("None", ["high", "low"]),
        ("pending", ["stable", "unstable"] * 4),
    ],
)
def test_repeated_code_is_rejected(load_content, smiles, code, values):
    with pytest.raises(InputError, match=f"--missing {code}"):
        load_content(format_molecule_table(smiles, y=[code, *values]))


@pytest.mark.parametrize(
    "labels", [["none", "mild", "severe"], ["slightly soluble", *["soluble", "insoluble"] * 4]]
)
def test_grades_are_not_codes(load_content, smiles, labels):
    data, _ = load_content(format_molecule_table(smiles, y=labels))
    assert set(data.get_encoding()["classes"]) == set(labels)
