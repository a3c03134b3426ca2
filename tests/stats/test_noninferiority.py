import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.stats.estimates import Estimate
from gguf_glue.stats.noninferiority import classify_difference, should_stop_sampling

DIFFERENCES = st.lists(
    st.builds(Estimate, value=st.floats(-8, 2), variance=st.floats(0, 4)), min_size=1, max_size=2
)
MARGINS = st.floats(0.1, 5)


def make_estimate(lower_bound, upper_bound):
    """Return an estimate with this 95% normal interval."""
    standard_error = (upper_bound - lower_bound) / 2 / 1.96
    return Estimate((lower_bound + upper_bound) / 2, variance=standard_error**2)


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((-1.9, 5), "within_margin"),
        ((-1.9, -0.5), "within_margin"),
        ((-2.1, -0.1), "worse"),
        ((-2.1, 0.1), "undecided"),
    ],
)
def test_verdict_depends_on_interval_bounds(interval, expected):
    assert classify_difference(make_estimate(*interval), margin=2) == expected


@pytest.mark.parametrize(
    ("intervals", "is_above_chance", "expected"),
    [
        ([(-1.9, 1), (-1, 1)], True, True),
        ([(-1.9, 1), (-1, 1)], False, False),
        ([(-2.1, 1), (-1, 1)], True, False),
        ([(-9, -1.9), (-9, -1.9)], True, False),
        ([(-9, -2.1), (-1, 1)], True, True),
        ([(-9, -2.1), (-1, 1)], False, True),
    ],
)
def test_sampling_stops_once_intervals_exclude_the_margin(intervals, is_above_chance, expected):
    differences = [make_estimate(*interval) for interval in intervals]
    stops = should_stop_sampling(differences, margin=2, is_reference_above_chance=is_above_chance)
    assert stops == expected


@given(differences=DIFFERENCES, margin=MARGINS, is_above_chance=st.booleans())
def test_sampling_stops_only_with_a_decided_verdict(differences, margin, is_above_chance):
    if should_stop_sampling(differences, margin, is_reference_above_chance=is_above_chance):
        verdicts = {classify_difference(difference, margin) for difference in differences}
        assert "worse" in verdicts or (verdicts == {"within_margin"} and is_above_chance)
