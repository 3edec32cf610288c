import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.input_forms import FORMS, IDS, make_panel, make_series
from support.oracles import compute_by_recursion
from support.synthetic_series import make_bump

from sklearn_tsot import SoftDTWFeatures
from sklearn_tsot._dtw.features import base


@pytest.fixture
def walks(rng):
    return [rng.normal(size=(n, 3)).cumsum(axis=0) for n in range(60, 72)]


@pytest.mark.parametrize("n_features", [1, 2, 100, 321, 3000])
def test_width_equals_n_features(walks, n_features):
    model = SoftDTWFeatures(n_features, random_state=0)
    table = model.fit_transform(walks)
    assert (table.shape, table.dtype) == ((12, n_features), np.float32)
    assert len(model.get_feature_names_out()) == n_features
    assert len(model.describe_features()) == n_features


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((5, 10), 4096), ((5, 50, 2), 8000), ((5, 500), 16_384), ((1000, 4), 8000)],
)
def test_auto_width_grows_with_data(rng, shape, expected):
    assert SoftDTWFeatures().fit(rng.normal(size=shape)).n_features_ == expected


def test_reference_is_at_distance_zero_from_its_series(walks):
    model = SoftDTWFeatures(1000, random_state=0)
    table, features = model.fit_transform(walks), model.describe_features()
    own_values = table[features["series"], features.index]
    is_distance = features["statistic"] == "distance"
    assert_allclose(own_values[is_distance], 0, atol=5e-3)
    assert np.median(table[:, is_distance]) > 0.1
    assert_allclose(own_values[features["statistic"] == "similarity"], 1, atol=1e-3)
    assert set(features["derivative"]) == {0, 1, 2}


def test_reference_reads_exactly_its_steps_and_channels(rng, walks):
    model = SoftDTWFeatures(1000, random_state=0).fit(walks)
    features = model.describe_features().query("statistic == 'distance'")
    for row in features.sample(20, random_state=0).itertuples():
        x, steps = walks[row.series], slice(row.start, row.stop)
        copies = 10 * rng.normal(size=(3, *x.shape))
        copies[:, steps, row.channels] = x[steps, row.channels]
        copies[1, row.start] += 20
        copies[2, row.stop - 1] += 20
        distances = model.transform(copies)[:, row.Index]
        assert distances[0] < 5e-3
        # At the ends of a series, less than one dilation can remain unread.
        assert distances[1] > 5e-3 or row.start == 0
        assert distances[2] > 5e-3 or row.stop == len(x)


def test_log_similarity_is_proportional_to_divergence(rng):
    X = rng.normal(size=(3, 20)).cumsum(axis=1)
    model = SoftDTWFeatures(1000, random_state=0)
    table = model.fit_transform(X)
    columns = model.describe_features().query("comparison == 'soft_dtw'").index[:3]
    X = X / X.std()
    values = np.array(
        [[compute_by_recursion(x, y, 0.1, 4, 0.05) for y in X] for x in X]
    )
    divergences = values - (values.diagonal() + values.diagonal()[:, None]) / 2
    expected = np.exp(-3 * divergences / np.median(divergences))
    assert_allclose(table[:, columns], expected, atol=1e-4)


def test_invariance_to_units_of_each_channel(walks):
    rescaled = [x * [1e-9, 1, 1e9] + [0, 1e5, 0] for x in walks]
    expected, result = (
        SoftDTWFeatures(500, random_state=0).fit_transform(X) for X in (walks, rescaled)
    )
    assert np.isclose(result, expected, atol=1e-3).mean() > 0.999


def test_row_is_independent_of_batch_with_missing_values(walks, monkeypatch):
    walks[0][:, 1] = walks[1][:9] = walks[2][20:30, 0] = np.nan
    model = SoftDTWFeatures(500, random_state=0).fit(walks)
    expected = model.transform(walks)
    assert np.isfinite(expected).all()
    assert_array_equal([model.transform([x])[0] for x in walks], expected)
    monkeypatch.setattr(base, "FEATURES_PER_BLOCK", 2500)
    assert_array_equal(model.transform(walks), expected)


def test_gap_is_interpolated(walks):
    model = SoftDTWFeatures(500, random_state=0).fit(walks)
    filled, with_gap = walks[0].copy(), walks[0].copy()
    filled[10:21], with_gap[11:20] = np.linspace(filled[10], filled[20], 11), np.nan
    assert np.isclose(*model.transform([filled, with_gap]), atol=1e-3).mean() > 0.99


@pytest.mark.parametrize(
    "X", [[[1.0]], np.ones((3, 50)), [[0, 1], [1]], 1e30 * np.eye(30, dtype="f4")]
)
def test_features_are_finite_for_degenerate_series(rng, X):
    model = SoftDTWFeatures(500, random_state=0).fit(list(map(np.array, X)))
    queries = [np.zeros(1), np.full(40, 1e300), rng.normal(size=3000)]
    assert np.isfinite(model.transform(queries)).all()


def test_every_channel_is_read(rng):
    model = SoftDTWFeatures(500, random_state=0).fit(rng.normal(size=(4, 30, 100)))
    channels = model.describe_features().query("comparison != 'soft_dtw'")["channels"]
    assert set(channels.explode()) == set(range(100))


@pytest.mark.parametrize(
    "form", ["frames", "polars frames", "long pandas", "pandas cells"]
)
def test_frames_match_arrays(rng, form):
    X, model = make_series(rng), SoftDTWFeatures(100, random_state=0)
    assert_array_equal(model.fit_transform(FORMS[form](X)), model.fit_transform(X))


def test_panel_gives_frame_indexed_by_id(rng):
    X, model = make_series(rng), SoftDTWFeatures(400, random_state=0)
    expected = model.fit_transform(X)
    frame = model.set_output(transform="pandas").fit_transform(make_panel(X))
    assert frame.index.tolist() == IDS
    assert_array_equal(frame, expected)
    assert pickle.loads(pickle.dumps(model)).transform(make_panel(X)).equals(frame)


def test_regression_on_width_of_bump(rng):
    widths = rng.uniform(0.03, 0.1, 80)
    X = np.array([make_bump(60, rng.uniform(0.3, 0.7), width=w) for w in widths])
    features = SoftDTWFeatures(500, random_state=0)
    pipeline = make_pipeline(features, StandardScaler(), RidgeCV())
    assert pipeline.fit(X[:40], widths[:40]).score(X[40:], widths[40:]) > 0.95


@pytest.mark.parametrize("n_features", [0, 2.5, "all", None, True])
def test_invalid_n_features_raises(walks, n_features):
    with pytest.raises(ValueError, match="n_features must be 'auto' or"):
        SoftDTWFeatures(n_features).fit(walks)


def test_table_beyond_memory_raises_at_once(monkeypatch, rng):
    monkeypatch.setattr(
        "sklearn_tsot._utils.memory.get_available_memory", lambda: 2**27
    )
    model = SoftDTWFeatures().fit(rng.normal(size=(5, 4)))
    with pytest.raises(MemoryError, match="Lower n_features"):
        model.transform(rng.normal(size=(10_000, 4)))
