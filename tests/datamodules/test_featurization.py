import numpy as np
import torch
from numpy.testing import assert_array_equal
from rdkit import Chem

from datamodules import featurization
from datamodules.base import to_graph_batch
from models.forest import unpack_fingerprints
from tests.support.samples import SMILES, read_sample_arrays

EDGE_CASES = ("C", "[CH3]", "[NH3]->[Pt]<-[NH3]", "[2H]O[2H]", "c1ccccc1-c1ccccc1", "C[Se]C")


def test_pack_molecules_matches_deepchem_features():
    from deepchem.feat import CircularFingerprint, WeaveFeaturizer

    molecules = list(map(Chem.MolFromSmiles, [*SMILES, *EDGE_CASES]))
    packed = featurization.pack_molecules(molecules, np.zeros((len(molecules), 1)), {})
    graphs, extras = to_graph_batch(packed, ("fingerprints",)), packed.extras
    for index, molecule in enumerate(molecules):
        graph = graphs.index_select(torch.tensor([index]))
        expected = WeaveFeaturizer()._featurize(molecule)
        assert_array_equal(graph.x, expected.get_atom_features())

        expected_pairs = np.zeros((graph.num_nodes, graph.num_nodes, 14))
        expected_pairs[tuple(expected.get_pair_edges())] = expected.get_pair_features()
        start, end = extras["pair_ptr"][index : index + 2]
        actual_pairs = extras["pair_table"][extras["pair_type"][start:end]]
        assert_array_equal(actual_pairs.reshape(expected_pairs.shape), expected_pairs)
        assert_array_equal(graph.edge_attr, expected_pairs[tuple(graph.edge_index.numpy())][:, :6])

        expected_fingerprint = CircularFingerprint(size=1024)._featurize(molecule)
        assert_array_equal(unpack_fingerprints(graph)[0], expected_fingerprint)


def test_scaffolds_match_deepchem():
    from deepchem.data import NumpyDataset
    from deepchem.splits import ScaffoldSplitter

    expected = ScaffoldSplitter().generate_scaffolds(NumpyDataset(np.zeros(20), ids=SMILES))
    scaffolds = read_sample_arrays("esol").extras["scaffold"]
    actual = [np.flatnonzero(scaffolds == scaffold).tolist() for scaffold in set(scaffolds)]
    assert sorted(actual) == sorted(expected)
