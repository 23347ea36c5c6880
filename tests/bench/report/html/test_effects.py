import numpy as np
import pytest
from scipy import stats

from bench.analysis.claims import evaluate_claims
from bench.core.matrix import make_columns, make_row
from bench.core.study import Claim
from bench.report.html.effects import AXIS, build_lanes, to_pixel

GCN, GAT, MLP = map(make_row, ("gcn", "gat", "mlp"))
COLUMNS = make_columns(["cora", "citeseer"], "public")


def add_gains(fake_results, column, mean_gain):
    seeds = np.array(column.list_seeds())
    gains = mean_gain + 0.004 * (seeds - seeds.mean())
    fake_results.add_cell(column, GCN, [0.6] * len(seeds))
    fake_results.add_cell(column, GAT, 0.6 + gains)
    return gains


def build_claim_lanes(fake_results, columns, claim):
    (result,) = evaluate_claims(fake_results.load_table_results([GCN, GAT, MLP], columns, [claim]))
    return build_lanes(result)


def test_lane_of_one_column_is_in_margins(fake_results):
    gains = add_gains(fake_results, COLUMNS[0], 0.02)
    claim = Claim("", "", [("GAT", "GCN")], above=-0.03)
    (lane,) = build_claim_lanes(fake_results, COLUMNS[:1], claim)
    low, high = stats.ttest_1samp(100 * gains, 0).confidence_interval()
    assert [lane.low, lane.mean, lane.high] == pytest.approx(list(map(to_pixel, (low, 2, high))))
    assert (lane.claimed_bounds, lane.points) == ([to_pixel(-3)], [])


def test_pooled_lane_has_point_per_column_and_untested_pair_has_no_lane(fake_results):
    for column, mean_gain in zip(COLUMNS, (0.05, -0.01), strict=True):
        add_gains(fake_results, column, mean_gain)
    claim = Claim("", "", [("GAT", "MLP"), ("GAT", "GCN")])
    (lane,) = build_claim_lanes(fake_results, COLUMNS, claim)
    assert (lane.label, lane.mean) == ("vs GCN", to_pixel(2))
    assert lane.points == [
        (to_pixel(5), "Cora (public): +5.00 margins"),
        (to_pixel(-1), "Citeseer (public): -1.00 margins"),
    ]


def test_axis_is_increasing_and_clips_extreme_gains():
    pixels = list(map(to_pixel, (-1e12, -3, -1, 0, 0.1, 30, 1e12)))
    assert pixels == sorted(set(pixels)) and (pixels[0], pixels[-1]) == (AXIS.start, AXIS.end)
