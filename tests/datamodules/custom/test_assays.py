import pytest

from datamodules.common.errors import InputError
from tests.support.custom_files import TARGET_VALUES, format_molecule_table

EXACT_COLUMNS = {
    "Standard Type": ["IC50"],
    "Standard Relation": ["'='"],
    "Standard Value": TARGET_VALUES,
    "Standard Units": ["uM", "µM"],
    "Assay Type": ["B", "F"],
    "pChEMBL Value": TARGET_VALUES,
    "Molecular Weight": TARGET_VALUES,
}
MIXED_COLUMNS = {
    "Standard Type": ["IC50", "Inhibition"],
    "Standard Relation": ["'='", "'>'"],
    "Standard Units": ["nM", "ug.mL-1"],
}


@pytest.mark.parametrize("name", MIXED_COLUMNS)
def test_mixed_measurements_are_rejected(load_content, smiles, name):
    content = format_molecule_table(smiles, **EXACT_COLUMNS | {name: MIXED_COLUMNS[name]})
    with pytest.raises(InputError, match=f"quantity: '{name}' [^;]*--target 'pChEMBL Value'"):
        load_content(content, targets=("Standard Value",))


@pytest.mark.parametrize(
    ("target", "name", "cells"),
    [
        ("IC50 (nM)", "IC50_qualifier", ["", "<="]),
        ("pIC50", "standard_relation", ["=", ">"]),
        ("Standard.Value", "Standard.Relation", ["=", ">"]),
        ("Standard.Value", "Standard.Units", ["nM", "%"]),
        ("StandardValue", "StandardRelation", ["=", ">"]),
        ("StandardValue", "StandardUnits", ["nM", "%"]),
        ("IC50", "standard_units", ["nM", "ug.mL-1"]),
        ("activity", "activity_type", ["Ki", "IC50"]),
        ("value", "type", ["Ki", "IC50"]),
        ("energy", "unit", ["kcal/mol", "kJ/mol"]),
    ],
)
def test_other_qualifier_headers_are_recognized(load_content, smiles, target, name, cells):
    content = format_molecule_table(smiles, **{target: TARGET_VALUES, name: cells})
    with pytest.raises(InputError, match=f"quantity: '{name}'.*remove that column"):
        load_content(content, targets=(target,))


@pytest.mark.parametrize(
    ("target", "columns", "row_count"),
    [
        ("Standard Value", {"type": ["Ki", "IC50"]}, 40),
        ("Standard Value", MIXED_COLUMNS | {"Standard Value": [1.5, "", 2.5, ""]}, 20),
        ("pKa", {"pKa_type": ["acid", "base"], "pKa": TARGET_VALUES}, 40),
        ("pIC50", {"Standard Units": ["nM", "uM"], "pIC50": TARGET_VALUES}, 40),
        ("logP", {"units": ["nM", "uM"], "conc": TARGET_VALUES, "logP": TARGET_VALUES}, 40),
        ("logP", {"conc": TARGET_VALUES, "units": ["nM", "uM"], "logP": TARGET_VALUES}, 40),
        ("pChEMBL Value", MIXED_COLUMNS, 40),
        ("Molecular Weight", MIXED_COLUMNS | {"type": ["acid", "base"]}, 40),
    ],
)
def test_exact_target_is_accepted(load_content, smiles, target, columns, row_count):
    content = format_molecule_table(smiles, **EXACT_COLUMNS | columns)
    data, _ = load_content(content, targets=(target,))
    assert (data.info.task, len(data.packed.y)) == ("regression", row_count)
