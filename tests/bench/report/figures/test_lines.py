from statistics import fmean, stdev

import pytest

from bench.core.matrix import STUDIES
from bench.report.figures.lines import plot_filter_order


def test_error_band_is_clipped_at_maximum_score(fake_results):
    study, scores = STUDIES["order"], [1.0, 1.0, 0.9]
    for row in study.rows:
        fake_results.add_cell(study.columns[0], row, scores)
    axes = plot_filter_order(fake_results.load_results(study)).axes[0]
    assert axes.dataLim.ymax == 100
    assert axes.dataLim.ymin == pytest.approx(100 * (fmean(scores) - stdev(scores)))
