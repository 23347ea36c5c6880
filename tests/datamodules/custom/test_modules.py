"""The splits of custom data sets."""

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from bench.core.run import Run
from bench.execution.worker import execute_run
from bench.store.directory import ResultsDirectory
from datamodules.common.errors import InputError
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from datamodules.graph.source_rows import get_source_rows
from models import MODELS
from tests.support.custom_files import TARGET_VALUES, format_molecule_table


def get_smiles_by_subset(data):
    _, names = get_source_rows(data.packed)
    return {subset: [names[row] for row in rows] for subset, rows in data.subsets.items()}


def count_distinct_per_subset(data, get_key):
    """Sum the subsets' numbers of distinct keys. A key in two subsets is counted twice."""
    return sum(len(set(map(get_key, smiles))) for smiles in get_smiles_by_subset(data).values())


@pytest.mark.parametrize("y", [TARGET_VALUES, [0, 1, 1]])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("split", ["random", "kfold"])
def test_split_keeps_duplicates_in_one_subset(load_content, smiles, y, seed, split):
    duplicates = [
        Chem.MolToSmiles(Chem.MolFromSmiles(text), rootedAtAtom=1) for text in smiles[:15]
    ]
    content = format_molecule_table(["CCO", "OCC", *smiles, *duplicates], y=y)
    data, messages = load_content(content, seed=seed, split=split)
    assert count_distinct_per_subset(data, Chem.CanonSmiles) == 41
    assert sorted(np.concatenate(list(data.subsets.values()))) == list(range(57))
    assert "16 group(s) of rows with one parent structure" in messages
    assert "lines 2, 3;" in messages


@pytest.mark.parametrize("seed", range(5))
def test_random_split_stratifies_minority_class(load_content, smiles, seed):
    data, _ = load_content(format_molecule_table(smiles, y=[1] * 3 + [0] * 37), seed=seed)
    assert [data.packed.y[rows].sum() for rows in data.subsets.values()] == [1, 1, 1]


def test_random_split_rejects_class_with_two_examples(load_content, smiles):
    with pytest.raises(InputError, match="lacks one of the two classes"):
        load_content(format_molecule_table(smiles, y=[1] * 2 + [0] * 38))


def test_random_split_rejects_too_few_examples(load_content, smiles):
    with pytest.raises(InputError, match="at least 10"):
        load_content(format_molecule_table(smiles[:9], y=TARGET_VALUES))


@pytest.mark.parametrize(
    ("y", "max_count", "expected"),
    [
        (TARGET_VALUES, 40, "kfold"),
        (TARGET_VALUES, 39, "random"),
        ([1] * 10 + [0] * 30, 40, "kfold"),
        ([1] * 9 + [0] * 31, 40, "random"),
    ],
)
def test_default_split_is_kfold_if_file_is_small_and_fills_each_fold(
    load_content, smiles, monkeypatch, y, max_count, expected
):
    monkeypatch.setattr("datamodules.custom.loading.MAX_KFOLD_MOLECULES", max_count)
    data, messages = load_content(format_molecule_table(smiles, y=y))
    assert data.split == expected and f"Split: {expected}" in messages


def test_kfold_split_rejects_class_that_a_fold_lacks(load_content, smiles):
    with pytest.raises(InputError, match="kfold split lacks one of the two classes"):
        load_content(format_molecule_table(smiles, y=[1] * 9 + [0] * 31), split="KFold")


def test_fixed_scaffold_split_matches_deepchem(load_content):
    from deepchem.data import NumpyDataset
    from deepchem.splits import ScaffoldSplitter

    smiles = [
        f"{'C' * size}C1{'C' * ring}N1" for ring in range(1, 21) for size in range(ring % 3 + 1)
    ]
    content = format_molecule_table([f"{text} name" for text in smiles], y=TARGET_VALUES)
    data, messages = load_content(content, split="scaffold-fixed")
    expected = ScaffoldSplitter().split(NumpyDataset(np.zeros(len(smiles)), ids=smiles))
    assert list(map(list, data.subsets.values())) == list(map(sorted, expected))
    assert "DeepChem's deterministic scaffold split" in messages


@pytest.mark.parametrize(("max_count", "message"), [(20, "at most 20"), (100, "subset empty")])
def test_butina_split_rejects_large_file_or_one_cluster(
    load_content, monkeypatch, max_count, message
):
    monkeypatch.setattr("datamodules.deepchem_splits.MAX_BUTINA_MOLECULES", max_count)
    content = format_molecule_table(["C" * size for size in range(9, 30)], y=TARGET_VALUES)
    with pytest.raises(InputError, match=message):
        load_content(content, split="butina")


def test_scaffold_split_has_disjoint_scaffolds(load_content, smiles):
    data, _ = load_content(format_molecule_table(smiles, y=TARGET_VALUES), split="scaffold")
    assert count_distinct_per_subset(data, MurckoScaffoldSmiles) == 8


def test_scaffold_split_rejects_acyclic_molecules(load_content):
    content = format_molecule_table(["C" * length for length in range(1, 30)], y=TARGET_VALUES)
    with pytest.raises(InputError, match="without rings"):
        load_content(content, split="scaffold")


def test_split_column_is_detected_and_applied(load_content, smiles):
    subset_names = ["Train"] * 30 + ["valid"] * 5 + ["TEST"] * 6
    content = format_molecule_table([*smiles, "OC"], y=TARGET_VALUES, Split=subset_names)
    data, messages = load_content(content)
    expected = {"train": smiles[:30], "val": smiles[30:35], "test": [*smiles[35:], "OC"]}
    assert get_smiles_by_subset(data) == expected
    assert "are in several subsets of the split" in messages
    assert load_content(content, split="random")[0].split == "random"
    with pytest.raises(InputError, match="line 32 has 'spare'"):
        load_content(content.replace("valid", "spare"))


def test_split_column_without_validation_rows(load_content, smiles):
    content = format_molecule_table(smiles, y=TARGET_VALUES, side=["train"] * 30 + ["test"] * 10)
    data, _ = load_content(content, split="side")
    assert [len(rows) for rows in data.subsets.values()] == [27, 3, 10]
    assert get_smiles_by_subset(data)["test"] == smiles[30:]


def list_parent_variants(ring):
    """Return enantiomers, a mapped spelling, an isotopologue and a tosylate of one amine."""
    return [
        f"C[C@H](N){ring}",
        f"C[C@@H](N){ring}",
        f"[CH3:1][CH:2]([NH2:3]){ring}",
        f"[13CH3]C([2H])(N){ring}",
        f"Cc1ccc(cc1)S(=O)(=O)[O-].CC([NH3+]){ring}",
    ]


@pytest.mark.parametrize("split", ["random", "scaffold", "kfold", "scaffold-kfold"])
def test_split_keeps_parent_structure_in_one_subset(load_content, split):
    rings = [f"C1{'C' * size}{atom}1" for size in range(1, 6) for atom in "CNOS"]
    smiles = [text for ring in rings for text in list_parent_variants(ring)]
    data, messages = load_content(format_molecule_table(smiles, y=[0.5] * 99 + [1.5]), split=split)
    parents = [set(rows // 5) for rows in data.subsets.values()]
    assert list(map(len, parents)) == [16, 2, 2]
    assert "20 group(s) of rows with one parent structure (duplicates" in messages
    assert (
        "1 group(s) of rows with one parent structure have conflicting labels: lines 97" in messages
    )


def test_split_column_that_separates_parent_is_reported(load_content, smiles):
    smiles = ["C[C@H](N)O", *smiles, "C[C@@H](N)O.Cl"]
    content = format_molecule_table(smiles, y=TARGET_VALUES, split=["train"] * 32 + ["test"] * 10)
    assert "the split, which biases the scores: lines 2, 43." in load_content(content)[1]


@pytest.mark.parametrize(("model", "settings"), [("rf", {"trees": 20}), ("strong", {"epochs": 10})])
def test_no_model_learns_noise_shared_within_parent(model, settings, tmp_path):
    chains = [f"{'C' * length}{atom}" for length in range(1, 6) for atom in ("C", "O", "N", "F")]
    groups = [link + chain for link in ("C", "OC", "SC", "C=C", "C(=O)") for chain in chains]
    smiles = [text for group in groups for text in list_parent_variants(group)]
    y = np.random.default_rng(0).normal(size=len(groups)).repeat(5)
    (path := tmp_path / "noise.csv").write_text(format_molecule_table(smiles, y=y))
    dataset, _ = prepare_file(FileOptions(path))
    directory = ResultsDirectory(tmp_path / "out")

    def compute_mean_rmse(name, settings):
        runs = (Run(dataset, "kfold", MODELS[name], seed, settings) for seed in range(3))
        return np.mean([execute_run(run, directory, "cpu").scores["test"] for run in runs])

    assert compute_mean_rmse(model, settings) > 0.9 * compute_mean_rmse("constant", {})
