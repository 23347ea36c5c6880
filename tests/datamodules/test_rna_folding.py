import math
from itertools import product

import numpy as np
import pytest
import RNA

from datamodules.dot_bracket import find_base_pairs
from datamodules.rna_folding import CONDITIONS, MIN_PROBABILITY, fold_sequences

GAS_CONSTANT = 1.98717e-3
"""In kcal / (mol K)."""


def to_dense(arrays, index, length):
    pairs = slice(*arrays["base_pair_ptr"][index : index + 2])
    matrix = np.zeros((length, length, len(CONDITIONS)))
    matrix[*arrays["base_pair_index"][pairs].T] = arrays["base_pair_probability"][pairs]
    return matrix


@pytest.mark.parametrize("column", range(len(CONDITIONS)))
def test_probabilities_match_boltzmann_sum_over_all_structures(column):
    sequence, (parameter_set, temperature, kt_factor) = "GGCGAUAACGCUC", CONDITIONS[column]
    actual = to_dense(fold_sequences(["GGGAAACCC", sequence]), 1, len(sequence))[..., column]
    getattr(RNA, f"params_load_RNA_{parameter_set}")()
    compound = RNA.fold_compound(sequence, RNA.md(temperature=temperature, uniq_ML=1))
    kt, expected, total = kt_factor * GAS_CONSTANT * (temperature + 273.15), 0 * actual, 0
    for each in compound.subopt(5000):
        total += (weight := math.exp(-each.energy / kt))
        for pair in find_base_pairs(each.structure):
            expected[pair] += weight
    RNA.params_load_RNA_Turner2004()
    assert actual.max() > 0.3
    # The partition function smooths the dangling-end energies that `subopt` truncates.
    assert actual == pytest.approx(expected / total, abs=2 * MIN_PROBABILITY)


def test_fold_sequences_restores_default_parameters():
    expected = RNA.fold("GGGGAAAACCCC")
    fold_sequences(["GGGAAACCC"])
    assert RNA.fold("GGGGAAAACCCC") == expected


def test_sequences_too_short_to_pair_have_no_pairs():
    arrays = fold_sequences(["A", *map("".join, product("GC", repeat=2))])
    assert not arrays["base_pair_ptr"].any()
    assert arrays["base_pair_probability"].shape == (0, len(CONDITIONS))


def test_long_stable_hairpin_has_finite_probabilities():
    arrays = fold_sequences(["G" * 110 + "AAAA" + "C" * 110])
    totals = to_dense(arrays, 0, 224)[50].sum(0)
    assert totals == pytest.approx(1, abs=0.05)
