import os
import re
import subprocess
from html import escape

import pytest

from bench.core.matrix import STUDIES
from tests.bench.report.support import ESCAPING_STUDY, SPECIAL_LABELS, ParsedHTML, require_program
from tests.support.fake_results import ENVIRONMENT, FAILURE_MESSAGE

CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run"),
    # Without these, Chromium contacts Google's servers at every start.
    *("--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-quic"),
)


@pytest.fixture
def page(report_path):
    return (report_path / "report.html").read_text(encoding="utf-8")


def read_environment_table(fake_results):
    """Return the header and rows of the page's table `Code and hardware`."""
    page = fake_results.directory.page_path.read_text(encoding="utf-8")
    table = re.search("<h3>Code and hardware</h3>(.*?)</table>", page, re.DOTALL)[1]
    return [ParsedHTML(row).texts for row in re.findall("<tr>.*</tr>", table)]


def render_in_chromium(page_path, profile_path):
    """Return the DOM of the page at `page_path` after it has loaded."""
    command = [require_program("chromium"), *CHROMIUM_FLAGS, f"--user-data-dir={profile_path}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        # Chromium refuses to start as root with its sandbox.
        command.append("--no-sandbox")
    command += ["--dump-dom", page_path.as_uri()]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 0, process.stderr
    return ParsedHTML(process.stdout)


def test_page_sections_and_content(page):
    html = ParsedHTML(page)
    studies = [study for study in (*STUDIES.values(), ESCAPING_STUDY) if study.rows]
    section_ids = [attributes["id"] for name, attributes in html.tags if name == "section"]
    overview_id, *study_ids = (f"study-{study.name}" for study in studies)
    assert overview_id == "study-overview"
    assert section_ids == [overview_id, "verdicts", *study_ids, "provenance"]
    assert {"img", "circle", "polyline"} <= html.tag_names
    assert {ENVIRONMENT["device"], FAILURE_MESSAGE} <= set(html.texts)


def test_page_is_self_contained(page):
    all_attributes = [attributes for _, attributes in ParsedHTML(page).tags]
    anchors = {f"#{each['id']}" for each in all_attributes if "id" in each}
    urls = [each[name] for each in all_attributes for name in ("href", "src") if name in each]
    assert urls
    assert all(url.startswith("data:") or url in anchors for url in urls)
    assert "url(" not in page
    assert len(page) < 4e6


def test_page_escapes_labels(page):
    html = ParsedHTML(page)
    assert set(SPECIAL_LABELS) <= set(html.texts)
    assert html.tag_names.isdisjoint({"script", "d", "em"})


def test_environment_table_with_and_without_numerics(fake_results):
    study = STUDIES["planetoid"]
    column, (gcn, gat, _) = study.columns[0], study.rows
    header = ["Commit", "Python", "Libraries", "Device"]
    environment = ["abc123", "3", "torch 2", "Fake CPU"]
    fake_results.add_cell(column, gcn, [0.8] * 3)
    fake_results.write_report(study)
    assert read_environment_table(fake_results) == [[*header, "Runs"], [*environment, "3"]]

    fake_results.add_cell(column, gat, [0.8] * 2, environment={"numerics": 1})
    fake_results.write_report(study)
    assert read_environment_table(fake_results) == [
        [*header, "Numerics", "Runs"],
        [*environment, "0", "3"],
        [*environment, "1", "2"],
    ]


def evaluate_in_frame(page, width, expression, tmp_path):
    """Return an integer JavaScript `expression` of the page's `root`, with all details open."""
    # A headless window has a minimum width, so the page is loaded in a frame.
    source = escape(page.replace("<details", "<details open"))
    on_load = f"root = this.contentDocument.documentElement; document.body.innerText = {expression}"
    frame_path = tmp_path / "frame.html"
    frame_path.write_text(
        f'<iframe width="{width}" onload="{escape(on_load)}" srcdoc="{source}"></iframe>',
        encoding="utf-8-sig",
    )
    return int("".join(render_in_chromium(frame_path, tmp_path / "profile").texts))


def test_page_has_no_horizontal_overflow_on_phone(page, tmp_path):
    # The vertical scroll bar takes some of the width.
    assert 340 < evaluate_in_frame(page, 360, "root.scrollWidth", tmp_path) <= 360


def test_page_hides_no_column_at_1300_pixels(page, tmp_path):
    assert page.count('class="scroll"') > 40
    elements = "[root, ...root.querySelectorAll('.scroll')]"
    overflow_count = f"{elements}.filter(each => each.scrollWidth > each.clientWidth).length"
    assert evaluate_in_frame(page, 1300, overflow_count, tmp_path) == 0
