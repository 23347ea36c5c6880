import numpy as np
import pytest

from datamodules.graph.bins import fit_bin_bounds


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, 1, 1, 3], [3, 5]),
        (range(17), [2, 4, 6, 8, 10, 12, 14]),
        ([0] * 200 + [*range(9)], [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_fit_bin_bounds(values, expected):
    assert fit_bin_bounds(np.array(values, float)) == expected
