import numpy as np
import pytest
import torch

from datamodules import load, splits
from datamodules.common.errors import InputError
from datamodules.graph.source_rows import get_source_rows
from tests.support.samples import SMILES, get_edge_categories, load_sample, read_sample_arrays


def test_read_files_counts_dropped_molecules():
    packed = read_sample_arrays("esol", smiles=(*SMILES, "C(C", "", "C", "[Na+].[Cl-]", "OCC"))
    assert len(packed.y) == 21
    assert packed.notes == {
        "molecules rejected by RDKit, dropped": 1,
        "molecules empty SMILES, dropped": 1,
        "molecules without bonds, dropped": 2,
        "repeated molecules or stereoisomers kept": 1,
    }


def test_atom_pair_vocabulary_is_fitted_on_training_subset():
    packed = read_sample_arrays("esol", smiles=("CC",) * 9 + ("CO",))
    data = load_sample("esol", arrays=packed, seed=1)
    assert 9 in data.subsets["train"]
    assert data.info.channels[0].size == 3

    seed = next(seed for seed in range(50) if 9 not in splits.split_randomly(10, seed)["train"])
    data = load_sample("esol", arrays=packed, seed=seed)
    assert data.info.channels[0].size == 2
    ethane, methanol = (data.graphs.index_select(torch.tensor([index])) for index in (0, 9))
    assert get_edge_categories(ethane)[0, 1][0] == 0
    assert get_edge_categories(methanol)[0, 1][0] == 1


def test_scaffold_split_rejects_acyclic_molecules():
    packed = read_sample_arrays("esol", smiles=tuple("C" * length for length in range(2, 22)))
    with pytest.raises(InputError, match="without rings"):
        load_sample("esol", "scaffold", arrays=packed)


def test_freesolv_unit_is_kcal_per_mol(real_data):
    assert load("freesolv").y[0].item() == pytest.approx(-11.01)


def test_random_split_ignores_parent_groups():
    packed = read_sample_arrays("esol", smiles=(*SMILES, "C[C@H](N)O", "C[C@@H]([NH3+])O.[Cl-]"))
    assert packed.extras["parent"][-1] == packed.extras["parent"][-2]
    actual = load_sample("esol", arrays=packed).subsets["train"]
    assert actual.tolist() == splits.split_randomly(22, 0)["train"].tolist()


@pytest.mark.parametrize(("split", "group"), [("kfold", "parent"), ("scaffold-kfold", "scaffold")])
def test_folds_keep_groups_in_one_subset(real_data, split, group):
    folds = [load("esol", split, seed) for seed in range(10)]
    groups = folds[0].packed.extras[group]
    for data in folds:
        assert sum(len(set(groups[rows])) for rows in data.subsets.values()) == len(set(groups))
    tested_rows = sorted(row for data in folds for row in data.subsets["test"])
    is_small = np.bincount(groups)[groups] <= len(groups) / 10
    assert tested_rows == list(np.flatnonzero(is_small))


@pytest.mark.parametrize(
    ("split", "splitter_name"),
    [("scaffold-fixed", "ScaffoldSplitter"), ("butina", "ButinaSplitter")],
)
def test_fixed_splits_match_deepchem_for_every_seed(real_data, split, splitter_name):
    import deepchem

    data = load("esol", split)
    _, smiles = get_source_rows(data.packed)
    dataset = deepchem.data.NumpyDataset(np.zeros(len(smiles)), ids=smiles)
    expected = list(map(sorted, getattr(deepchem.splits, splitter_name)().split(dataset)))
    for each in (data, load("esol", split, seed=3)):
        assert list(map(list, each.subsets.values())) == expected
