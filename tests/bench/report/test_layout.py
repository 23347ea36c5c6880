import random

import pytest

from bench.report.formats import Bold, Table
from bench.report.layout import arrange_panels, split_words


def build_grid(*rows):
    header = ["Model", *(f"data {index}" for index in range(1, len(rows[0])))]
    return Table("grid", "Grid", header, list(rows), [], is_grid=True, caption="Means.")


def limit_columns(max_count):
    return lambda panels: all(len(panel.header) <= max_count for panel in panels)


def test_constant_seed_count_moves_to_caption():
    table = build_grid(["a", Bold("1.0 ± 0.1† (5)"), "n/a"], ["1.0 (5)", "2.0 (5) ≈", "3.0 (5)"])
    (panel,) = arrange_panels(table, limit_columns(3))
    assert panel.rows == [["a", "1.0 ± 0.1†", "n/a"], ["1.0 (5)", "2.0 ≈", "3.0"]]
    assert isinstance(panel.rows[0][1], Bold)
    assert panel.caption.split() == ["Means.", "All", "cells:", "n", "=", "5."]


def test_details_of_one_column_move_to_header_and_others_stay():
    table = build_grid(
        ["a", "1.0 (10, outdated)", "1.0 (4 of 5, 1 failed)"],
        ["b", "2.0 (10, batch-dependent, outdated)", "2.0 (5)"],
    )
    (panel,) = arrange_panels(table, limit_columns(3))
    assert panel.header == ["Model", "data 1\nn\u00a0=\u00a010, outdated", "data 2"]
    assert panel.rows == [
        ["a", "1.0", "1.0 (4 of 5, 1 failed)"],
        ["b", "2.0 (batch-dependent)", "2.0 (5)"],
    ]
    assert panel.caption == "Means."


def test_wide_grid_is_transposed():
    (panel,) = arrange_panels(build_grid(["a", "1", "2", "3"]), limit_columns(2))
    assert [panel.header, *panel.rows] == [
        ["Data", "a"],
        ["data 1", "1"],
        ["data 2", "2"],
        ["data 3", "3"],
    ]


@pytest.mark.parametrize("seed", range(20))
def test_panels_fit_and_keep_each_cell_under_its_labels(seed):
    rng = random.Random(seed)
    column_count, max_count = rng.randint(1, 15), rng.randint(2, 8)
    labels = [f"model {index}" for index in range(rng.randint(1, 10))]
    rows = ([x, *(f"{x}|data {k + 1}" for k in range(column_count))] for x in labels)
    table = build_grid(*rows)
    panels = arrange_panels(table, limit_columns(max_count))
    assert limit_columns(max_count)(panels)
    cells = []
    for panel in panels:
        for label, *texts in panel.rows:
            for name, text in zip(panel.header[1:], texts, strict=True):
                assert set(text.split("|")) == {label, name}
                cells.append(text)
    assert sorted(cells) == sorted(text for row in table.rows for text in row[1:])


def test_split_words_keeps_interval_together():
    assert split_words("gain +1.0 [−0.5, +2.5] points") == ["gain", "+1.0 [−0.5, +2.5]", "points"]
