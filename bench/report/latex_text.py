"""Escaping text for LaTeX, with optional `$...$` math."""

import re
import unicodedata
from itertools import accumulate

from datamodules.common.errors import InputError

# pylatexenc would leave `[`, `*`, `|` and `--` unescaped, which breaks or alters a table. It also
# has no equivalent of the branch for Unicode engines in `_escape_latex_character`.
_LATEX_ESCAPES = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "\u00a0": "~",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "×": r"$\times$",
        "−": "$-$",
        "≈": r"$\approx$",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_PDFLATEX_CHARACTER = re.compile(
    "[ -~\nßøØæÆłŁ°µ²³·–—‘’“”]|[A-Za-z][\u0300-\u0304\u0308\u030a\u030c\u0327]"
)
"""Matches the NFD form of a character that pdfLaTeX typesets without additional packages."""


_MATH_SPAN = re.compile(r"((?<!\\)\$(?:\\.|[^$\\\n])+\$)")


def split_math(text: str) -> list[str]:
    """Split `text` into parts that alternate between text and `$...$`, starting with text."""
    return _MATH_SPAN.split(text)


def check_math(text: str) -> None:
    """Raise an `InputError` if a `$...$` span of `text` would break the table around it."""
    parts = [re.sub(r"\\.", "", part) for part in split_math(text)]
    if any("$" in part for part in parts[::2]):
        raise InputError(f"{text!r} has an unpaired $. With `math`, a dollar sign is written \\$.")
    for span in parts[1::2]:
        depths = list(accumulate((c == "{") - (c == "}") for c in span))
        if min(depths) < 0 or depths[-1]:
            raise InputError(f"{text!r} has unbalanced braces in its math.")
        if symbol := re.search("[%#&]", span):
            raise InputError(f"{text!r} has {symbol[0]} in its math. Write \\{symbol[0]}.")
        if not span.isascii():
            raise InputError(f"{text!r} has a non-ASCII character in its math. Use its command.")


def escape_latex(text: str, has_math: bool = False) -> str:
    """If `has_math` is set, `$...$` spans are kept, and `\\$` is a dollar sign."""
    if has_math:
        return "".join(
            part if index % 2 else escape_latex(part.replace(r"\$", "$"))
            for index, part in enumerate(split_math(text))
        )
    return "".join(map(_escape_latex_character, text)).replace("--", "-{}-")


def _escape_latex_character(character: str) -> str:
    """A character without a glyph is an error in pdfLaTeX, which gets a name or code point instead.

    XeLaTeX and LuaLaTeX, which define `\\Umathchar`, get the character itself.
    """
    decomposed = unicodedata.normalize("NFD", character)
    if ord(character) in _LATEX_ESCAPES or _PDFLATEX_CHARACTER.fullmatch(decomposed):
        return character.translate(_LATEX_ESCAPES)
    if not character.isprintable():
        return " "
    greek = re.fullmatch(r"GREEK (?:SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    fallback = greek[1].lower() if greek else f"U+{ord(character):04X}"
    return rf"\ifdefined\Umathchar {character}\else({fallback})\fi{{}}"
