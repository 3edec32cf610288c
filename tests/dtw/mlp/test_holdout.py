import pytest

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.mlp.holdout import split_holdout
from sklearn_tsot.preprocessing import make_windows


@pytest.mark.parametrize("n_series", [1, 12])
@pytest.mark.parametrize(
    ("stride", "is_integer"),
    [(1, False), (5, False), (12, False), (1, True), (2, True)],
)
def test_gap_removes_the_overlap_and_little_more(rng, n_series, stride, is_integer):
    values = rng.normal(50, 20, size=(n_series, 400))
    series = list(values.round() if is_integer else values)
    _, y, index = make_windows(series, 6, 12, stride=stride, return_index=True)
    train, test = split_holdout(RaggedBatch.from_array(y[..., None]))
    for series_id in range(n_series):
        train_times, test_times = (
            index.times[rows[index.ids[rows] == series_id]] for rows in (train, test)
        )
        assert 0 < test_times.min() - train_times.max() <= 2 * stride + 6
