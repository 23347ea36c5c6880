import io

from rich.console import Console

from bench.report.formats import Table
from bench.report.terminal import to_terminal


def test_terminal_prints_one_line_per_note_and_no_detail_notes():
    notes = ["First note.", "Second note."]
    table = Table(
        "t", "Title", ["a"], [["1"]], [], notes, caption="Means.", detail_notes=["Detail."]
    )
    console = Console(file=io.StringIO(), width=80)
    for renderable in to_terminal(table, console.width):
        console.print(renderable)
    assert console.file.getvalue().splitlines()[-3:] == ["Means.", *notes]
