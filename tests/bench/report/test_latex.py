import re
import subprocess

import pytest

from bench.report.formats import Bold, Table
from bench.report.latex import to_latex
from tests.bench.report.support import require_program

PREAMBLE = r"""
\documentclass{article}
\usepackage{booktabs,graphicx}
\setlength{\textwidth}{5.5in}
\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{tabular width \the\wd0}\usebox0}
"""
TEXT_WIDTH = 5.5 * 72.27


def compile_tables(texts, tmp_path):
    """Return the unscaled width of each tabular in points, and the number of each label."""
    body = "\\clearpage\n".join(texts)
    document = f"{PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    process = subprocess.run(
        [require_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Float too large" not in process.stdout
    widths = list(map(float, re.findall(r"tabular width ([\d.]+)pt", process.stdout)))
    labels = re.findall(r"\\newlabel\{(.*?)\}\{\{(\d+)", (tmp_path / "paper.aux").read_text())
    return widths, dict(labels)


def build_grid(row_count, column_count, label="model"):
    header = ["Model", *(f"Data set {k}\nRMSE (kcal/mol) ↓" for k in range(column_count))]
    rows = [
        [f"{label} {i}", *(f"{i}.{k:03} ± 0.100† (5) ≈" for k in range(column_count))]
        for i in range(row_count)
    ]
    return Table(f"grid-{row_count}-{column_count}", "Grid", header, rows, [], is_grid=True)


def test_report_tables_need_no_scaling_below_7_5_points(report_path, tmp_path):
    texts = [path.read_text(encoding="utf-8") for path in report_path.glob("latex/*.tex")]
    widths, labels = compile_tables(texts, tmp_path)
    assert len(widths) >= len(labels) == len(texts) > 30
    assert 8 * TEXT_WIDTH / max(widths) >= 7.5


@pytest.mark.parametrize("label", ["model", "a_long_name" * 12, "many short words " * 8])
def test_wide_and_long_tables_fit_and_keep_one_number(label, tmp_path):
    tables = [build_grid(*shape, label) for shape in ((70, 2), (3, 30), (12, 14), (1, 1))]
    texts = list(map(to_latex, tables))
    widths, labels = compile_tables(texts, tmp_path)
    assert 8 * TEXT_WIDTH / max(widths) >= 7.5
    assert labels == {f"tab:{table.name}": str(number) for number, table in enumerate(tables, 1)}
    for table, text in zip(tables, texts, strict=True):
        means = [cell.split()[0] for row in table.rows for cell in row[1:]]
        assert sorted(re.findall(r"(\d+\.\d{3}) \$\\pm", text)) == sorted(means)


def test_continuation_repeats_header():
    floats = to_latex(build_grid(70, 2)).split(r"\begin{table*}")[1:]
    assert [text.count("Data set 1") for text in floats] == [1, 1]


def test_caption_has_no_notes():
    table = Table(
        "t", "Title", ["a"], [["1"]], [], ["Note."], caption="Means.", detail_notes=["More."]
    )
    latex = to_latex(table)
    assert "\\caption{Title. Means.}\n\\label{tab:t}" in latex
    assert latex.index(r"\end{tabular}") < latex.index("Note.\nMore.")


def test_math_compiles_in_wrapped_bold_and_header_cells(tmp_path):
    label = r"GCN with $\alpha = 0.1$ and $\beta_{1, 2}$, " * 5
    rows = [[Bold(label), ""], [label, "1.0"]]
    table = Table("t", "$x^2$", ["a", "$y$\nunit"], rows, [], wrap_cells=True, has_math=True)
    (width,), _ = compile_tables([latex := to_latex(table)], tmp_path)
    assert latex.count(r"$\alpha = 0.1$") == 10
    assert 8 * TEXT_WIDTH / width >= 7.5
