"""A study whose labels need escaping, and readers for the report's files."""

import csv
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from bench.core.matrix import make_columns, make_row
from bench.core.study import Study

SPECIAL_LABELS = [
    "a_b&c<d>",
    "=1+1",
    r"[x] *y* |z| \w{#}$%~^ `--`",
    '<script>alert("é")</script>',
    "ΔG 水",
]
ESCAPING_STUDY = Study(
    "escaping",
    SPECIAL_LABELS[3],
    [make_row("mlp", label, lr=lr) for lr, label in enumerate(SPECIAL_LABELS, 1)],
    [replace(make_columns(["esol"])[0], label=SPECIAL_LABELS[1])],
    notes=[SPECIAL_LABELS[0]],
)


class ParsedHTML(HTMLParser):
    """The text nodes of `html`, and its start tags with their attributes."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(html)

    def handle_data(self, text):
        self.texts.append(text.strip())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    @property
    def tag_names(self):
        return {name for name, _ in self.tags}


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def require_program(name):
    """Return the path of the program `name`, or skip the test."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")
