"""The reader for tables with a column of SMILES."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import batched, chain

import numpy as np
from rdkit import Chem

from datamodules import featurization, structures
from datamodules.common.errors import InputError
from datamodules.custom import limits
from datamodules.custom.cells import list_categories
from datamodules.custom.messages import (
    describe_dropped_rows,
    format_cell,
    format_examples,
    track_progress,
)
from datamodules.custom.node_splits import find_node_splits
from datamodules.custom.options import FileOptions
from datamodules.custom.reader import (
    Encoding,
    FeaturizedChunk,
    PredictionInput,
    Reader,
    TrainingInput,
)
from datamodules.custom.smiles_file import (
    has_smiles_suffix,
    read_molecule_table,
    split_smiles_field,
)
from datamodules.custom.split_column import SUBSET_BY_NAME, parse_assignment, resolve_split
from datamodules.custom.table import (
    SAMPLE_ROW_COUNT,
    Column,
    Table,
    format_column_names,
    normalize_header,
)
from datamodules.custom.targets import parse_targets, select_target_columns
from datamodules.deepchem_splits import assign_subsets
from datamodules.descriptors import compute_descriptors
from datamodules.graph.packed import Array, PackedGraphs
from datamodules.molecules import encode_atom_pairs
from datamodules.split_names import DEEPCHEM_SPLITS, MOLECULE_SPLITS, SCAFFOLD_SPLITS

SMILES_HEADERS = ("smiles", "canonical smiles", "isomeric smiles", "smi")
MIN_LARGE_SET_SIZE = 2_000
"""The molecule count from which a data set gets the tag `large-molecule-set`."""
CHUNK_SIZE = 1_000
_ENGLISH_WORDS = ("NO", "I")
"""Valid SMILES that also start a remark, such as `NO DATA`."""


class MoleculeReader(Reader):
    def read_training_input(self, options: FileOptions) -> TrainingInput:
        headers = [*SMILES_HEADERS, *options.targets, *filter(None, [options.smiles])]
        file_table = read_molecule_table(options.path, headers, limits.MAX_MOLECULES)
        file_smiles = select_smiles_column(file_table, options.smiles)
        for name in options.targets:  # A wrong name fails before the slow step.
            file_table.get_column(name)
        molecule_by_row, reasons = _serialize_molecules(file_smiles)

        def describe_input() -> list[str]:
            sheet_note = f" Sheet: {file_table.sheet_name!r}." if file_table.sheet_name else ""
            dropped_rows = describe_dropped_rows(reasons, partial(format_cell, file_smiles))
            return [f"SMILES: {file_smiles.name!r}.{sheet_note}", *dropped_rows]

        def require_rows(row_count: int) -> None:
            if not row_count:
                summary = f"{options.path.name} has no usable molecule."
                raise InputError(" ".join([summary, *describe_input()]))

        # Rows without a molecule, such as units below the header, must not affect the targets.
        require_rows(len(molecule_by_row))
        file_rows = np.array(list(molecule_by_row))
        table = file_table.select_rows(file_rows.tolist())
        smiles = table.columns[file_table.columns.index(file_smiles)]
        split, split_column = resolve_split(table, options.split, MOLECULE_SPLITS)
        named_targets = list(map(table.get_column, options.targets))
        split_columns = find_node_splits(table, "random", options.targets).columns
        split_columns = [column for column in split_columns if column not in named_targets]
        if not options.split and not split_column:
            _reject_masks(split_columns)
        target_columns = select_target_columns(
            table, options.targets, [smiles, split_column, *split_columns], missing=options.missing
        )
        targets = parse_targets(target_columns, options.task, options.missing)
        reasons |= dict.fromkeys(file_rows[~targets.is_labeled].tolist(), "without a target")
        require_rows(len(rows := np.flatnonzero(targets.is_labeled)))
        assignment = None
        if split_column and split.startswith("column"):
            assignment = parse_assignment(split_column, targets.is_labeled)[rows]

        names = [smiles.cells[row] for row in rows.tolist()]
        if split in DEEPCHEM_SPLITS:
            assignment = assign_subsets(names, split)
        pair_count = sum(len(name.split()[0]) ** 2 for name in names)
        has_too_many_pairs = pair_count > limits.MAX_ATOM_PAIRS
        extra_names = set(featurization.EXTRAS)
        if split not in SCAFFOLD_SPLITS:
            extra_names.remove("scaffold")
        if has_too_many_pairs:
            extra_names.remove("pair_type")
        progress = track_progress(file_rows[rows].tolist(), "Featurizing molecules")
        molecules = (Chem.Mol(molecule_by_row.pop(row)) for row in progress)
        y = targets.select_labels(rows)
        packed = featurization.pack_molecules(molecules, y, {}, extra_names)

        extras = packed.extras | {"group": packed.extras.get("scaffold", packed.extras["parent"])}
        if assignment is not None:
            extras["part"] = assignment
        line_numbers = [table.line_numbers[row] for row in rows.tolist()]
        messages = describe_input()
        messages += _describe_parent_groups(extras["parent"], y, assignment, line_numbers)
        size = "large" if len(rows) >= MIN_LARGE_SET_SIZE else "small"
        tags = ["molecules", f"{size}-molecule-set"]
        if has_too_many_pairs:
            tags.append("too-many-atom-pairs")
        return TrainingInput(
            replace(packed, extras=extras),
            targets,
            split,
            messages,
            file_rows[rows],
            names,
            tuple(tags),
            encoding={"smiles": smiles.name},
        )

    def read_prediction_input(
        self, options: FileOptions, encoding: Encoding, extras: Collection[str]
    ) -> PredictionInput:
        trained_name = encoding.get("smiles")
        headers = [*SMILES_HEADERS, *filter(None, [options.smiles, trained_name])]
        table = read_molecule_table(options.path, headers)
        if options.smiles or not trained_name:
            smiles = select_smiles_column(table, options.smiles)
        else:
            smiles = table.find_column(trained_name) or _select_substitute(table, trained_name)
        messages = [] if smiles.name == trained_name else [f"SMILES: {smiles.name!r}."]
        batches = batched(enumerate(smiles.cells), CHUNK_SIZE)
        allow_name = _has_names(smiles)
        chunk_loaders = [partial(_featurize_rows, rows, extras, allow_name) for rows in batches]
        return PredictionInput.from_table(table, chunk_loaders, messages)

    def apply_encoding(self, packed: PackedGraphs, encoding: Encoding) -> PackedGraphs:
        return encode_atom_pairs(packed, np.array(encoding["atom_pairs"], int))

    def find_unseen_inputs(self, packed: PackedGraphs, encoding: Encoding) -> dict[int, str]:
        # Without `elements`, an encoding identifies only the elements that had a bond.
        bonded_elements = np.divmod(encoding["atom_pairs"], featurization.ELEMENT_COUNT)
        elements = packed.extras["element_by_type"][packed.node_type]
        is_unseen = ~np.isin(elements, encoding.get("elements", bonded_elements))
        graph_by_node = np.repeat(np.arange(packed.num_graphs), np.diff(packed.ptr))
        names_by_graph = defaultdict(list)
        for graph, element in np.unique(np.c_[graph_by_node, elements][is_unseen], axis=0).tolist():
            names_by_graph[graph].append(Chem.GetPeriodicTable().GetElementSymbol(element))
        if (other_order := len(featurization.BOND_ORDERS)) not in encoding.get("bond_orders", ()):
            nodes = packed.row[packed.categories[packed.edge_type, 1] == other_order]
            for graph in np.unique(graph_by_node[nodes]).tolist():
                names_by_graph[graph].append("a dative, quadruple or unspecified bond")
        return {
            graph: f"not seen in training: {', '.join(names)}"
            for graph, names in names_by_graph.items()
        }


def select_smiles_column(table: Table, name: str | None) -> Column:
    """Return the column `name`, or else detect the SMILES column by its header or its content."""
    if column := table.get_column(name) if name else table.find_column("smiles"):
        return column
    candidates = [column for column in table.columns if "smiles" in normalize_header(column.name)]
    candidates = candidates or list(filter(_is_smiles_column, table.columns))
    if len(candidates) > 1:
        raise InputError(
            f"{table.path.name} has several columns of SMILES: {format_column_names(candidates)}. "
            "Name one with --smiles."
        )
    if not candidates:
        raise InputError(
            f"{table.path.name} has no column of SMILES. {table.describe_header()} Name it with "
            "--smiles, or, for a table of nodes, add --edges."
        )
    if _is_valid_smiles(candidates[0].name):
        raise InputError(
            f"{table.path.name} has no header: line {table.header_line} contains the molecule "
            f"{candidates[0].name!r}. Add a first line with column names, one of them 'smiles'."
        )
    return candidates[0]


def parse_smiles_cell(cell: str, allow_name: bool = False) -> Chem.Mol | str:
    """Return the normalized molecule, or the reason why `cell` is rejected.

    The SMILES may be followed by a CXSMILES extension. A name may follow that extension or, with
    `allow_name`, the SMILES itself.
    """
    field, name = split_smiles_field(cell)
    smiles, _, extension = field.partition(" ")
    allow_name = bool(extension) or (allow_name and smiles not in _ENGLISH_WORDS)
    # RDKit would parse up to a non-ASCII character, and treat the remainder as a name. Text after a
    # space is not a name if it could be the remainder of the SMILES.
    if not smiles.isascii() or (
        name and (not allow_name or _is_valid_smiles("".join(cell.split())))
    ):
        return "with a space or a non-ASCII character in the SMILES"
    return structures.parse_smiles(field, max_atoms=limits.MAX_ATOMS)


def _has_names(column: Column) -> bool:
    """Return whether text after a SMILES in `column` is a name, rather than a remark or a salt.

    That requires a SMILES file, or such text in at least half of the distinct cells.
    """
    cells = set(column.cells) - {""}
    named_count = sum(
        bool(name) and field not in _ENGLISH_WORDS for field, name in map(split_smiles_field, cells)
    )
    return has_smiles_suffix(column.table.path) or named_count >= len(cells) / 2


def _reject_masks(split_columns: Iterable[Column]) -> None:
    """Raise an `InputError` for boolean columns such as `train_mask`, which would be ignored."""
    masks = [
        column
        for column in split_columns
        if 0 < len(values := list_categories(column)) <= 2
        and values[0].lower() not in SUBSET_BY_NAME
    ]
    if masks:
        raise InputError(
            f"{masks[0].table.path.name} defines a split with masks: {format_column_names(masks)}. "
            "To use that split, add a column 'split' with the values train, val and test. To "
            "ignore it, pass --split kfold or another method."
        )


def _select_substitute(table: Table, trained_name: str) -> Column:
    """Return the only SMILES column of a `table` that lacks the column `trained_name`."""
    smiles = select_smiles_column(table, None)
    others = [column for column in table.columns if column is not smiles]
    if normalize_header(trained_name) != "smiles" and (
        alternatives := list(filter(_is_smiles_column, others))
    ):
        raise InputError(
            f"The model was trained on the column {trained_name!r}, which {table.path.name} lacks. "
            f"Name one of {format_column_names([smiles, *alternatives])} with --smiles."
        )
    return smiles


def _serialize_molecules(column: Column) -> tuple[dict[int, bytes], dict[int, str]]:
    """Return the valid molecules and the reasons for the other cells, both by row index.

    A serialized molecule takes about a hundredth of the memory of an RDKit molecule.
    """
    molecule_by_row, reasons = {}, {}
    allow_name = _has_names(column)
    for row, cell in enumerate(track_progress(column.cells, "Reading molecules")):
        if isinstance(result := parse_smiles_cell(cell, allow_name), str):
            reasons[row] = result
        else:
            molecule_by_row[row] = result.ToBinary(Chem.PropertyPickleOptions.MolProps)
    return molecule_by_row, reasons


def _featurize_rows(
    rows: Iterable[tuple[int, str]], extras: Collection[str], allow_name: bool
) -> FeaturizedChunk:
    """Featurize (row index, SMILES) pairs as a stream, since an RDKit molecule takes 30 kB."""
    valid_rows: list[int] = []
    reasons: dict[int, str] = {}
    descriptors: list[Array] = []

    def generate_molecules() -> Iterator[Chem.Mol]:
        for row, smiles in rows:
            if isinstance(result := parse_smiles_cell(smiles, allow_name), str):
                reasons[row] = result
            else:
                valid_rows.append(row)
                if "descriptors" in extras:
                    descriptors.append(compute_descriptors(Chem.Mol(result)))
                yield result

    molecules = generate_molecules()
    if (first := next(molecules, None)) is None:
        return FeaturizedChunk(None, valid_rows, reasons)
    packed = featurization.pack_molecules(chain([first], molecules), np.zeros((0, 1)), {}, extras)
    if descriptors:
        packed.extras["descriptors"] = np.stack(descriptors)
    return FeaturizedChunk(packed, valid_rows, reasons)


def _is_valid_smiles(text: str) -> bool:
    return not isinstance(parse_smiles_cell(text, allow_name=True), str)


def _is_smiles_column(column: Column) -> bool:
    sample = list(filter(None, column.cells[:SAMPLE_ROW_COUNT]))
    return sum(map(_is_valid_smiles, sample)) > 0.7 * len(sample) and max(map(len, sample)) > 1


def _describe_parent_groups(
    parents: Array, y: Array, assignment: Array | None, line_numbers: list[int]
) -> list[str]:
    """Report rows with a common parent structure, and those that differ in label or in subset.

    Args:
        parents: [rows] the index of each row's parent structure.
        assignment: [rows] the subsets that a split column or DeepChem assigns, if either does.
    """
    rows_by_parent = defaultdict(list)
    for row in np.flatnonzero(np.bincount(parents)[parents] > 1).tolist():
        rows_by_parent[parents[row]].append(row)
    intact: list[str] = []
    separated: list[str] = []
    conflicting: list[str] = []
    for rows in rows_by_parent.values():
        location = "lines " + ", ".join(str(line_numbers[row]) for row in rows[:10])
        is_separated = assignment is not None and len(set(assignment[rows])) > 1
        (separated if is_separated else intact).append(location)
        if np.any(np.fmax.reduce(y[rows]) > np.fmin.reduce(y[rows])):
            conflicting.append(location)
    return [
        f"{len(locations):,} group(s) of rows with one parent structure {description}: "
        f"{format_examples(locations)}"
        for locations, description in (
            (intact, "(duplicates, stereoisomers, isotopes or salts) are kept, each in one subset"),
            (separated, "are in several subsets of the split, which biases the scores"),
            (conflicting, "have conflicting labels"),
        )
        if locations
    ]
