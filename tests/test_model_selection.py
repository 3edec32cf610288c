import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_tsot.model_selection import WindowSplit
from sklearn_tsot.preprocessing import make_windows


@pytest.mark.parametrize(("stride", "gap"), [(1, 0), (3, 0), (2, 5)])
def test_training_targets_end_by_the_first_test_input(stride, gap):
    """Each value is its day's number, and the series start and end on other days."""
    days = pd.Series(np.arange(120.0), pd.date_range("2024", periods=120))
    series = [days, days[31:], days[10:77]]
    X, y, index = make_windows(
        series, 5, 7, stride=stride, gap=gap, include_latest=True, return_index=True
    )
    splits = list(WindowSplit(index, 3).split(X))
    for train, test in splits:
        assert_array_equal(train, np.flatnonzero(y[:, -1] <= X[test, -1].min()))
    tested = np.concatenate([test for _, test in splits])
    assert_array_equal(tested, np.arange(tested[0], len(X) - 3))


@pytest.mark.parametrize("test_size", [None, 4])
def test_one_series_matches_time_series_split(test_size):
    X, _, index = make_windows(np.arange(80), 5, 7, return_index=True)
    splits = WindowSplit(index, 3, test_size=test_size).split(X)
    expected = TimeSeriesSplit(3, test_size=test_size, gap=6).split(X)
    for split, expected_split in zip(splits, expected, strict=True):
        assert list(map(list, split)) == list(map(list, expected_split))


def test_grid_search_accepts_the_splitter():
    series = [np.sin(np.arange(60)), np.cos(np.arange(50))]
    X, y, index = make_windows(series, 5, 3, return_index=True)
    search = GridSearchCV(Ridge(), {"alpha": [100, 0.01]}, cv=WindowSplit(index, 2))
    assert search.fit(X, y).best_params_ == {"alpha": 0.01}


def test_invalid_splits_raise():
    X, _, index = make_windows(np.arange(20), 5, 7, return_index=True)
    with pytest.raises(ValueError, match="first training set is empty"):
        list(WindowSplit(index).split(X))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        list(WindowSplit(index).split(X[1:]))
    with pytest.raises(ValueError, match="return_index=True"):
        list(WindowSplit(3).split(X))
