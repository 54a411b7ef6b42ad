import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwatch.controller.web.charts import MAX_POINTS, Line, Span, Window, chart, lanes


def drawn(values, times=None, unit="W"):
    times = 60 * np.arange(len(values)) if times is None else np.array(times)
    line = Line("", times, np.array(values, np.float32), "")
    made = chart("", unit, Window(0, int(times[-1])), [line])
    return made, made and made.path(line)


def test_a_line_breaks_where_readings_are_missing():
    assert drawn([1, 2, np.nan, 3, 4])[1].count("M") == 2
    assert drawn([1, 2, 3, 4, 5], times=[0, 300, 600, 9000, 9300])[1].count("M") == 2
    assert drawn([np.nan, np.inf])[0] is None


def test_one_spike_in_a_week_survives_thinning():
    values = np.full(10_080, 400.0)
    values[5003] = 800
    made, path = drawn(values)
    heights = [int(y) for y in re.findall(r"\d+", path.partition("L")[2])[1::2]]
    assert (made.high, min(heights)) == (800, 0)
    assert len(heights) <= MAX_POINTS


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=5),
    st.sampled_from(["W", "C", "%", ""]),
)
def test_the_axis_holds_every_value_with_a_few_distinct_ticks(values, unit):
    made, _ = drawn(values, unit=unit)
    slack = made.step / 1000
    assert made.low - slack <= min(values) and max(values) <= made.high + slack
    labels = [label for _, label in made.ticks()]
    assert 2 <= len(set(labels)) == len(labels) <= 7


def test_jobs_that_overlap_take_different_lanes():
    spans = [Span(0, 10, "a", ""), Span(5, None, "b", ""), Span(10, 20, "c", "")]
    rows = lanes(spans, Window(0, 30))
    assert [[span.label for span in row] for row in rows] == [["a", "c"], ["b"]]
