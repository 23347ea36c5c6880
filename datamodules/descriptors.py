"""RDKit's molecular descriptors.

They take longer than all other featurization, and only `ensemble` reads them. So they have cache
files of their own, and are not part of a data set's arrays or checksum.
"""

from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datamodules import cache, download
from datamodules.common import atomic
from datamodules.common.errors import InputError
from datamodules.common.hashing import hash_json
from datamodules.common.source import LOADED_SOURCE
from datamodules.graph.packed import MAX_MAGNITUDE, Array, PackedGraphs
from datamodules.graph.source_rows import get_source_rows

if TYPE_CHECKING:
    from rdkit.Chem import Mol

    from datamodules.base import GraphDataModule

CHUNK_SIZE = 2_000
"""Molecules in each cache file. Workers share the chunks, and an interruption loses only one."""
_PROPERTIES = """
    MaxAbsEStateIndex MaxEStateIndex MinAbsEStateIndex MinEStateIndex MolWt HeavyAtomMolWt
    ExactMolWt NumValenceElectrons NumRadicalElectrons MaxPartialCharge MinPartialCharge
    MaxAbsPartialCharge MinAbsPartialCharge FpDensityMorgan1 FpDensityMorgan2 FpDensityMorgan3 Chi0
    Chi0n Chi0v Chi1 Chi1n Chi1v Chi2n Chi2v Chi3n Chi3v Chi4n Chi4v HallKierAlpha Kappa1 Kappa2
    Kappa3 LabuteASA TPSA FractionCSP3 HeavyAtomCount NHOHCount NOCount NumAliphaticCarbocycles
    NumAliphaticHeterocycles NumAliphaticRings NumAmideBonds NumAromaticCarbocycles
    NumAromaticHeterocycles NumAromaticRings NumBridgeheadAtoms NumHAcceptors NumHDonors
    NumHeteroatoms NumHeterocycles NumRotatableBonds NumSaturatedCarbocycles
    NumSaturatedHeterocycles NumSaturatedRings NumSpiroAtoms Phi RingCount MolLogP MolMR
"""
_SURFACE_BIN_COUNTS = dict(PEOE_VSA=14, SMR_VSA=10, SlogP_VSA=12, EState_VSA=11, VSA_EState=10)
_FRAGMENTS = """
    Al_COO Al_OH Al_OH_noTert ArN Ar_COO Ar_N Ar_NH Ar_OH COO COO2 C_O C_O_noCOO C_S HOCCN Imine NH0
    NH1 NH2 N_O Ndealkylation1 Ndealkylation2 Nhpyrrole SH aldehyde alkyl_carbamate alkyl_halide
    allylic_oxid amide amidine aniline aryl_methyl azide azo barbitur benzene benzodiazepine
    bicyclic diazo dihydropyridine epoxide ester ether furan guanido halogen hdrzine hdrzone
    imidazole imide isocyan isothiocyan ketone ketone_Topliss lactam lactone methoxy morpholine
    nitrile nitro nitro_arom nitro_arom_nonortho nitroso oxazole oxime para_hydroxylation phenol
    phenol_noOrthoHbond phos_acid phos_ester piperdine piperzine priamide prisulfonamd pyridine
    quatN sulfide sulfonamd sulfone term_acetylene tetrazole thiazole thiocyan thiophene
    unbrch_alkane urea
"""
DESCRIPTOR_NAMES = (
    *_PROPERTIES.split(),
    *(f"{name}{k + 1}" for name, count in _SURFACE_BIN_COUNTS.items() for k in range(count)),
    *(f"fr_{name}" for name in _FRAGMENTS.split()),
)
"""Functions of `rdkit.Chem.Descriptors`, listed so that saved models outlast additions to RDKit.

The slowest ones (QED, BCUT, Ipc, Bertz, Balaban) and those of stereochemistry are omitted.
"""


def compute_descriptors(molecule: "Mol") -> Array:
    """Return the [descriptors] float32 values of `molecule`, with NaN for an undefined one."""
    from rdkit.Chem import Descriptors

    values = np.full(len(DESCRIPTOR_NAMES), np.nan)
    for index, name in enumerate(DESCRIPTOR_NAMES):
        # RDKit has no parameters for some elements, and no values for some graphs without bonds.
        with suppress(ArithmeticError, RuntimeError, ValueError):
            values[index] = getattr(Descriptors, name)(molecule)
    return np.where(abs(values) < MAX_MAGNITUDE, values, np.nan).astype(np.float32)


def get_descriptors_path(smiles: Sequence[str]) -> Path:
    """Return a cache path that depends on `smiles` and on the code of this module."""
    key = hash_json([smiles, LOADED_SOURCE.compute_fingerprint(__name__)])
    return download.get_cache_directory() / "prepared" / f"descriptors-{key}.npz"


def prepare_descriptors(smiles: Sequence[str]) -> Path:
    """Return the path of the descriptors of valid `smiles`, creating the file on a cache miss."""
    if cache.check_cache_file(path := get_descriptors_path(smiles)):
        return path
    if not find_spec("rdkit"):
        raise InputError(
            "The descriptors of these molecules are not cached, and RDKit is not installed. Run "
            "`bench prepare --descriptors` on a machine that has it, and copy the cache."
        )
    from datamodules.structures import parse_smiles

    rows = map(compute_descriptors, map(parse_smiles, smiles))
    descriptors = np.fromiter(rows, (np.float32, len(DESCRIPTOR_NAMES)), len(smiles))
    with atomic.replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, descriptors=descriptors)
    return path


def list_uncached_chunks(arrays_path: Path) -> list[tuple[str, ...]]:
    """Return the pending arguments of `prepare_descriptors`, for a data set's cached arrays."""
    chunks = _split_smiles(PackedGraphs.load(arrays_path))
    return [chunk for chunk in chunks if not cache.check_cache_file(get_descriptors_path(chunk))]


def attach_descriptors(data: "GraphDataModule") -> None:
    """Add the [molecules, descriptors] extra `descriptors` to all batches of `data`."""
    import torch

    if "descriptors" in data.graphs.extras:
        return
    if not (chunks := _split_smiles(data.packed)):
        raise InputError(f"{data.dataset.label} has no SMILES to compute descriptors from.")
    blocks = []
    for chunk in chunks:
        with np.load(prepare_descriptors(chunk)) as arrays:
            blocks.append(torch.from_numpy(arrays["descriptors"]))
    data.graphs.extras["descriptors"] = torch.cat(blocks).to(data.graphs.device)


def _split_smiles(packed: PackedGraphs) -> list[tuple[str, ...]]:
    return list(batched(get_source_rows(packed)[1], CHUNK_SIZE))
