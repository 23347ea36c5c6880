"""Different SMILES for one molecule."""

from rdkit import Chem


def generate_spelling(smiles, rng):
    """Return `smiles` with a random atom order and a random notation, drawn from `rng`."""
    molecule = Chem.MolFromSmiles(smiles)
    has_hydrogen_atoms, has_atom_maps, is_kekule, has_brackets = map(bool, rng.random(4) < 0.5)
    if has_hydrogen_atoms:
        molecule = Chem.AddHs(molecule)
    molecule = Chem.RenumberAtoms(molecule, rng.permutation(molecule.GetNumAtoms()).tolist())
    if has_atom_maps:
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(atom.GetIdx() + 1)
    return Chem.MolToSmiles(
        molecule, canonical=False, kekuleSmiles=is_kekule, allHsExplicit=has_brackets
    )
