import csv
import io

from markdown_it import MarkdownIt

from bench.report.formats import to_csv
from tests.bench.report.support import SPECIAL_LABELS, ParsedHTML, read_csv


def test_markdown_escapes_labels(report_path):
    markdown = (report_path / "escaping.md").read_text(encoding="utf-8")
    html = ParsedHTML(MarkdownIt().enable("table").render(markdown))
    assert set(SPECIAL_LABELS) <= set(html.texts)
    assert html.tag_names.isdisjoint({"script", "d", "em"})


def test_csv_escapes_formulas_in_labels(report_path):
    rows = read_csv(report_path / "escaping.csv")
    assert [row["row"] for row in rows] == [SPECIAL_LABELS[0], "'=1+1", *SPECIAL_LABELS[2:]]
    assert rows[0]["column"] == "'=1+1"


def test_csv_does_not_escape_negative_numbers():
    text = to_csv([{"@a": -1.5, "b": "-x"}])
    assert list(csv.reader(io.StringIO(text))) == [["'@a", "b"], ["-1.5", "'-x"]]
