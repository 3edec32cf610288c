import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

from sklearn_tsot.plotting import MatchDisplay


def test_match_display_spans_and_ranks():
    display = MatchDisplay.from_series([1, 5], [0, 1, 4, 0, 1, 5, 5, 0], n_matches=2)
    to_data = display.ax_.transData.inverted()
    spans = [
        span.get_window_extent().transformed(to_data).intervalx
        for span in display.spans_
    ]
    assert np.round(spans, 6).tolist() == [[3.5, 5.5], [0.5, 2.5]]
    assert [text.get_text() for text in display.ax_.texts] == ["1", "2"]


@pytest.mark.parametrize(
    ("times", "convert"),
    [
        (pd.date_range("2024-03-01", periods=8), date2num),
        (
            pd.date_range("2024-10-27", periods=8, freq="h", tz="Europe/Berlin"),
            date2num,
        ),
        (pd.to_timedelta(range(8), "min"), lambda times: times.total_seconds()),
        (pd.Index(np.arange(8) / 4, name="time"), np.array),
    ],
)
def test_match_display_uses_times_with_absent_rows(times, convert):
    series = pd.Series([0, 0, 0, 0, 1, 5, 0, 0], times).drop(times[1])[::-1]
    display = MatchDisplay.from_series([1, 5], series)
    expected = np.array(convert(times))
    assert_allclose(display.ax_.lines[0].get_xdata(), expected, rtol=1e-12)
    to_data = display.ax_.transData.inverted()
    span = display.spans_[0].get_window_extent().transformed(to_data).intervalx
    assert_allclose(span, np.interp([3.5, 5.5], range(8), expected), rtol=1e-9)
