import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed.forecast.extrapolate import Irregular, extrapolate, extrapolate_saves

SHARES = [0.025, 0.05, 0.075, 0.1]


@settings(derandomize=True, database=None)
@given(
    st.integers(0, 500),
    st.integers(1000, 10**6),
    st.lists(st.floats(-0.4, 0.4), min_size=4, max_size=4),
)
def test_a_noisy_line_is_carried_on(start, growth, noise):
    values = [start + growth * share + error for share, error in zip(SHARES, noise, strict=True)]
    found = extrapolate(SHARES, values, noise=3)
    assert found.estimate == pytest.approx(start + growth, rel=0.02)
    assert found.low <= start + growth <= found.high


@pytest.mark.parametrize(
    ("values", "truth"),
    [
        ([80, 81, 79.5, 80.5], 80),  # streaming
        ([60, 90, 90.5, 90], 90),  # streaming, once a sample fills a chunk
        ([100, 100, 120, 140], 860),  # hidden at first by the peak of starting up
        ([100, 200, 300, 500], 5000),  # whole checkpoints
        ([12.2, 14.7, 15.6, 16.8], 72),  # slow growth, in steps that noise could hide
        ([0, 0, 0, 0], 0),
    ],
)
def test_common_shapes_are_understood(values, truth):
    found = extrapolate(SHARES, values, noise=3)
    assert found.estimate == pytest.approx(truth, rel=0.2)
    assert found.low <= truth <= found.high


@pytest.mark.parametrize(
    ("values", "how"),
    [
        ([10, 40, 90, 160], "faster"),
        ([100, 170, 210, 235], "slowly"),
        ([100, 300, 100, 300], "fell"),
        ([100, 100, 100, 400], "jumps"),
    ],
)
def test_irregular_growth_gets_no_number(values, how):
    with pytest.raises(Irregular, match=how):
        extrapolate(SHARES, values, noise=3)


@pytest.mark.parametrize("total", [20, 30, 47, 95, 400])
@pytest.mark.parametrize("rounding", [math.floor, math.ceil])
def test_a_few_whole_checkpoints_give_a_range_that_holds_the_truth(total, rounding):
    saves = [rounding(total * share) for share in SHARES]
    found = extrapolate_saves(SHARES, [500 + 1000 * count for count in saves], saves)
    assert found.low <= 500 + 1000 * total <= found.high
    assert found.estimate == pytest.approx(500 + 1000 * total, rel=0.2)
