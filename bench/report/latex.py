"""Converting a `Table` to LaTeX that is legible in a text width of 5.5 inches.

Text wraps, a wide table is transposed or stacked in panels, and a long one continues in another
float. The layout uses estimated widths, so a table is scaled down only if it still does not fit.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby, takewhile

from bench.report.formats import Bold, Table
from bench.report.latex_text import escape_latex, split_math
from bench.report.layout import (
    MAX_WORD_LENGTH,
    arrange_panels,
    compute_width_ranges,
    estimate_width,
    is_numeric,
    split_words,
)

LATEX_HEADER = r"% Needs \usepackage{booktabs,graphicx}"
FONT_SIZE = 8
"""The points of `\\footnotesize` in a 10-point document. Widths are in multiples of this."""
TEXT_WIDTH = 5.5 * 72.27 / FONT_SIZE
COLUMN_GAP = 1.0
MAX_LINE_COUNT = 44
"""The lines of text in one float, which leave room on the page for its caption and notes."""

_COUNT = re.compile(r"[−-]?[\d,./ ]*×?")
_INTEGER_PART = re.compile(r"\d+(?=\.\d)")


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    is_header: bool = False
    span: int = 1
    """The number of columns that the first cell covers."""

    @property
    def is_heading(self) -> bool:
        return self.is_header or self.span > 1


def to_latex(table: Table) -> str:
    """Return `table*` floats with one number, labeled `tab:` and the table's name."""

    def fits(panels: list[Table]) -> bool:
        min_widths, _ = zip(*_compute_ranges(_stack_panels(panels), table.has_math), strict=True)
        return _sum_widths(min_widths) <= TEXT_WIDTH

    panels = arrange_panels(table, fits)
    rows = _stack_panels(panels)
    widths = _allocate_widths(_compute_ranges(rows, table.has_math), not table.wrap_cells)
    return _Renderer(panels[0], rows, widths).render()


def _stack_panels(panels: Sequence[Table]) -> list[_Row]:
    """Return each panel's header and rows, all padded to the columns of the first panel."""
    rows = [row for panel in panels for row in (_Row(panel.header, True), *_build_body(panel))]
    column_count = len(rows[0].cells)
    return [replace(row, cells=[*row.cells, *[""] * column_count][:column_count]) for row in rows]


def _build_body(table: Table) -> Iterator[_Row]:
    """In a table that wraps, a bold first cell covers the empty ones after it.

    A first cell that most rows repeat becomes such a heading, above its rows.
    """
    groups = [(label, list(rows)) for label, rows in groupby(table.rows, lambda row: row[0])]
    has_headings = any(isinstance(label, Bold) for label, _ in groups)
    for label, rows in groups:
        if table.wrap_cells and not has_headings and 2 * len(groups) <= len(table.rows):
            yield _Row([Bold(label)], span=len(table.header))
            yield from (_Row(["", *row[1:]]) for row in rows)
        elif table.wrap_cells and isinstance(label, Bold):
            for row in rows:
                yield _Row(row, span=next((k for k, x in enumerate(row) if k and x), len(row)))
        else:
            yield from map(_Row, rows)


def _to_visible_text(text: str, has_math: bool) -> str:
    """Replace each math span by a word of about its printed width."""
    if not has_math:
        return text
    parts = split_math(text)
    parts[1::2] = (re.sub(r"[${}^_ ]", "", re.sub(r"\\[a-zA-Z]+", "w", x)) for x in parts[1::2])
    return type(text)("".join(parts))


def _compute_ranges(rows: Sequence[_Row], has_math: bool) -> list[tuple[float, float]]:
    cells = (["", *row.cells[1:]] if row.span > 1 else row.cells for row in rows)
    return compute_width_ranges([[_to_visible_text(x, has_math) for x in row] for row in cells])


def _sum_widths(widths: Sequence[float]) -> float:
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def _allocate_widths(ranges: Sequence[tuple[float, float]], favors_labels: bool) -> list[float]:
    """Give each column its minimum width, and equal shares of the rest up to its full width.

    With `favors_labels`, the first column is served first, so that headers wrap before rows do.
    """
    widths = [low for low, _ in ranges]
    indices = sorted(range(len(ranges)), key=lambda k: ranges[k][1] - ranges[k][0])
    for pending in ([0], [k for k in indices if k]) if favors_labels else (indices,):
        for position, index in enumerate(pending):
            share = max(0, TEXT_WIDTH - _sum_widths(widths)) / (len(pending) - position)
            widths[index] = min(widths[index] + share, ranges[index][1])
    return widths


@dataclass(frozen=True)
class _Renderer:
    table: Table
    rows: list[_Row]
    widths: list[float]
    """Of each column, in em."""

    def render(self) -> str:
        table, floats = self.table, list(self._paginate())
        title = self._escape(table.title.rstrip("."))
        title += "" if title.endswith(("?", "!")) else "."
        lines = [LATEX_HEADER]
        for index, rows in enumerate(floats):
            lines += [r"\begin{table*}", r"\centering"]
            if index:
                lines += [r"\addtocounter{table}{-1}", rf"\caption[]{{{title} Continued.}}"]
            else:
                caption = f"{title} {self._escape(table.caption)}".rstrip()
                lines += [rf"\caption{{{caption}}}", rf"\label{{tab:{table.name}}}"]
            lines += self._render_tabular(rows)
            if index == len(floats) - 1:
                lines += self._render_notes()
            lines.append(r"\end{table*}")
        return "\n".join(lines) + "\n"

    def _paginate(self) -> Iterator[list[_Row]]:
        """Yield the rows of each float, which ends before a heading where it can."""
        header, *body = self.rows
        rows = [header]
        for row in body:
            if sum(map(self._count_lines, [*rows, row])) > MAX_LINE_COUNT:
                successors = [*rows[1:], row]
                ends = [k + 1 for k, each in enumerate(rows) if not each.is_heading]
                if ends := [end for end in ends if successors[end - 1].is_heading] or ends:
                    yield rows[: ends[-1]]
                    rows = ([] if successors[ends[-1] - 1].is_header else [header]) + rows[
                        ends[-1] :
                    ]
            header = row if row.is_header else header
            rows.append(row)
        yield rows

    def _render_tabular(self, rows: Sequence[_Row]) -> Iterator[str]:
        columns = list(zip(*(row.cells for row in self.rows if not row.is_heading), strict=True))
        alignments = "".join(
            "r" if index and any(cells) and all(map(_COUNT.fullmatch, cells)) else "l"
            for index, cells in enumerate(columns or [()] * len(self.widths))
        )
        padding = f"{COLUMN_GAP * FONT_SIZE / 2:g}pt"
        yield rf"\footnotesize\setlength{{\tabcolsep}}{{{padding}}}\smallskip"
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}"
        for position, row in enumerate(rows):
            if row.is_header:
                panel = [
                    x.cells for x in takewhile(lambda x: not x.is_header, rows[position + 1 :])
                ]
                digit_counts = [
                    max(map(_count_integer_digits, x)) for x in zip(*panel, strict=True)
                ]
                yield r"\midrule[\heavyrulewidth]" if position else r"\toprule"
            elif row.span > 1 and not rows[position - 1].is_header:
                yield r"\addlinespace"
            cells = []
            for index, text, width in self._list_cells(row):
                cell = self._render_cell(text, width, row.is_header, alignments[index])
                if row.span > 1 and not index:
                    cell = rf"\multicolumn{{{row.span}}}{{@{{}}l}}{{{cell}}}"
                elif index and not row.is_header and alignments[index] == "l":
                    cell = _pad_digits(text, digit_counts[index]) + cell
                cells.append(cell)
            yield " & ".join(cells) + r" \\"
            if row.is_header:
                yield r"\midrule"
        yield r"\bottomrule"
        yield r"\end{tabular}}"

    def _render_notes(self) -> Iterator[str]:
        if notes := [*self.table.notes, *self.table.detail_notes]:
            share = min(1, max(0.7, _sum_widths(self.widths) / TEXT_WIDTH))
            yield rf"\par\smallskip\parbox{{{share:.2f}\linewidth}}{{\raggedright"
            yield from map(self._escape, notes)
            yield "}"

    def _list_cells(self, row: _Row) -> Iterator[tuple[int, str, float]]:
        """Yield the column index, text and width of each cell."""
        yield 0, row.cells[0], _sum_widths(self.widths[: row.span])
        for index in range(row.span, len(self.widths)):
            yield index, row.cells[index], self.widths[index]

    def _count_lines(self, row: _Row) -> int:
        return max(self._count_cell_lines(text, width) for _, text, width in self._list_cells(row))

    def _count_cell_lines(self, text: str, width: float) -> int:
        line_count, is_bold = 0, isinstance(text, Bold)
        for paragraph in _to_visible_text(text, self.table.has_math).split("\n"):
            line, line_count = [], line_count + 1
            for word in (x for each in split_words(paragraph) for x in _split_long_word(each)):
                line.append(word)
                if len(line) > 1 and estimate_width(" ".join(line), is_bold) > width + 1e-6:
                    line, line_count = [word], line_count + 1
        return line_count

    def _render_cell(self, text: str, width: float, is_header: bool, alignment: str) -> str:
        lines, position = text.split("\n"), "b" if is_header else "t"
        is_wrapped = self._count_cell_lines(text, width) > len(lines)
        rendered = [self._escape(line, can_break=is_wrapped) for line in lines]
        if isinstance(text, Bold):
            rendered = [rf"\textbf{{{line}}}" for line in rendered]
        content = r"\\".join(rendered)
        if is_wrapped:
            ragged = r"\raggedleft" if alignment == "r" else r"\raggedright"
            size = f"{width * FONT_SIZE:.1f}pt"
            return rf"\parbox[{position}]{{{size}}}{{{ragged}\strut {content}\strut}}"
        if len(lines) > 1:
            columns = f"@{{}}{alignment}@{{}}"
            return rf"\begin{{tabular}}[{position}]{{{columns}}}{content}\end{{tabular}}"
        return content

    def _escape(self, text: str, can_break: bool = False) -> str:
        """With `can_break`, the text breaks exactly between `split_words` and in long words."""
        text, has_math = text.replace("\n", " "), self.table.has_math
        if not can_break or (has_math and "$" in text):
            return escape_latex(text, has_math)
        return " ".join(
            r"\allowbreak{}".join(map(escape_latex, _split_long_word(word.replace(" ", "\u00a0"))))
            for word in split_words(text)
        )


def _split_long_word(word: str) -> list[str]:
    return [word] if is_numeric(word) else list(map("".join, batched(word, MAX_WORD_LENGTH)))


def _count_integer_digits(text: str) -> int:
    """Return the number of digits before the decimal point, if `text` starts with a decimal."""
    return len(match[0]) if (match := _INTEGER_PART.match(text)) else 0


def _pad_digits(text: str, digit_count: int) -> str:
    """Return the space that aligns the decimal point of `text` after `digit_count` digits."""
    own_count = _count_integer_digits(text)
    return rf"\phantom{{{'0' * (digit_count - own_count)}}}" if 0 < own_count < digit_count else ""
