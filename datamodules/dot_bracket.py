"""RNA secondary structures in dot-bracket notation, including pseudoknots."""

from itertools import groupby

import numpy as np

OPENING_BRACKETS, CLOSING_BRACKETS = "([{<", ")]}>"
SYMBOLS = f".{OPENING_BRACKETS}{CLOSING_BRACKETS}"
_TO_PARENTHESES = str.maketrans(SYMBOLS, ".(((())))")

BasePair = tuple[int, int]
"""The indices of the opening and the closing base."""


def find_base_pairs(structure: str) -> list[BasePair]:
    """Return the base pairs by closing index. Each type of bracket is matched separately.

    Raises:
        ValueError: if the brackets are unbalanced.
    """
    pairs: list[BasePair] = []
    stacks: dict[str, list[int]] = {bracket: [] for bracket in OPENING_BRACKETS}
    for index, symbol in enumerate(structure):
        if symbol in OPENING_BRACKETS:
            stacks[symbol].append(index)
        elif symbol in CLOSING_BRACKETS:
            if not (stack := stacks[OPENING_BRACKETS[CLOSING_BRACKETS.index(symbol)]]):
                raise ValueError(f"`structure` has an unmatched {symbol!r} at index {index}")
            pairs.append((stack.pop(), index))
    for symbol, stack in stacks.items():
        if stack:
            raise ValueError(f"`structure` has an unmatched {symbol!r} at index {stack[-1]}")
    return pairs


def convert_to_parentheses(structure: str) -> str:
    """Return whether each base opens a pair, closes one or is unpaired, as `(`, `)` or `.`."""
    return structure.translate(_TO_PARENTHESES)


def find_nested_pairs(structure: str) -> list[BasePair]:
    """Return the base pairs without pseudoknots, by closing index.

    Of two stems that cross, the longer or else the first is kept, whichever brackets they have.
    """
    pairs = find_base_pairs(structure)
    if not set(structure) & set(OPENING_BRACKETS[1:]):
        return pairs
    # Along a stem, the opening index rises by one as the closing index falls by one.
    groups = groupby(enumerate(sorted(pairs)), lambda item: (item[1][0] - item[0], sum(item[1])))
    stems = [[pair for _, pair in group] for _, group in groups]
    partners = np.arange(len(structure))
    for stem in sorted(stems, key=len, reverse=True):
        start, end = stem[0]
        if start <= partners[start:end].min() and partners[start:end].max() <= end:
            partners[np.array(stem)] = np.fliplr(stem)
    return [(start, end) for start, end in pairs if partners[start] == end]


def derive_loop_types(structure: str) -> str:
    """Return each base's type in the notation of bpRNA (Danaee et al., 2018).

    The types are stem (S), hairpin loop (H), bulge (B), internal loop (I), multiloop (M), external
    loop (X) and dangling end (E). The loops are those of `find_nested_pairs`. Unlike in bpRNA, a
    base of a pseudoknot is S, like any other paired base.
    """
    partners = dict(find_nested_pairs(structure))
    types = ["S"] * len(structure)
    for start, end in [(-1, len(structure)), *partners.items()]:
        # The unpaired bases of the loop that this pair closes, split at each inner stem.
        strands: list[list[int]] = [[]]
        base = start + 1
        while base < end:
            if base in partners:
                strands.append([])
            else:
                strands[-1].append(base)
            base = partners.get(base, base) + 1
        for index, strand in enumerate(strands):
            if start < 0:
                loop_type = "E" if index in (0, len(strands) - 1) else "X"
            elif len(strands) == 2:
                loop_type = "I" if all(strands) else "B"
            else:
                loop_type = "H" if len(strands) == 1 else "M"
            for base in strand:
                types[base] = loop_type if structure[base] == "." else "S"
    return "".join(types)
