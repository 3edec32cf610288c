"""Online filtering and forecasting, without leakage of y."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.released_pickles import load_release

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

SPLIT = 1000
CASES = {
    "drift": {"lag": "drift"},
    "ar_noise": {"lag": "fixed", "noise_autocorrelation": 0.95},
    "jitter": {"lag": "wide_jitter"},
    "all_components": {
        "lag": "drift",
        "smoothing": 3,
        "baseline": "wander",
        "gain_change": 2,
    },
}


@cache
def _pickle_fitted_model(case):
    X, y = make_lagged_regression(1500, random_state=0, **CASES[case])
    X = np.column_stack([X, np.arange(len(y))])
    return pickle.dumps((LSOTRegressor(time_column=1).fit(X[:SPLIT], y[:SPLIT]), X, y))


def load_fitted_model(case="drift"):
    """Return a new copy of a model fitted on the first SPLIT rows, and all X and y."""
    return pickle.loads(_pickle_fitted_model(case))


def predict_then_update(model, X, y, start=SPLIT, stop=SPLIT + 40):
    """Predict each row before its update; return the means and the stds."""
    results = []
    for row in range(start, stop):
        results.append(model.predict(X[row : row + 1], return_std=True))
        model.update(X[row : row + 1], y[row : row + 1])
    return np.array(results)[..., 0].T


@pytest.mark.parametrize(
    ("case", "min_r2"),
    [("drift", 0.85), ("ar_noise", 0.97), ("jitter", 0.45), ("all_components", 0.9)],
)
def test_one_step_predictions_are_accurate_and_calibrated(case, min_r2):
    model, X, y = load_fitted_model(case)
    mean, std = predict_then_update(model, X, y, stop=1500)
    assert r2_score(y[SPLIT:], mean) > min_r2
    assert np.std((y[SPLIT:] - mean) / std) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("case", ["drift", "ar_noise", "jitter"])
def test_std_is_calibrated_at_long_horizons(case):
    model, X, y = load_fitted_model(case)
    mean, std = model.predict(X[SPLIT:], return_std=True)
    assert np.std((y[SPLIT:] - mean) / std) == pytest.approx(1, abs=0.3)


def test_std_is_calibrated_with_missing_inputs():
    model, X, y = load_fitted_model("ar_noise")
    X[1100:, 0] = np.nan
    mean, std = model.predict(X[SPLIT:], return_std=True)
    assert np.std(((y[SPLIT:] - mean) / std)[100:]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("case", ["drift", "all_components"])
def test_incremental_updates_equal_batch_update(case):
    (model, X, y), batch = (
        load_fitted_model(case),
        load_fitted_model(case)[0],
    )
    y[1010:1015] = X[1020:1023, 0] = np.nan
    predict_then_update(model.update(X[SPLIT:1001], y[SPLIT:1001]), X, y, 1001, 1040)
    batch.update(X[SPLIT:1040], y[SPLIT:1040])
    assert_allclose(model.predict(X[1040:], True), batch.predict(X[1040:], True))


@pytest.mark.parametrize("case", ["ar_noise", "all_components"])
def test_prediction_is_independent_of_other_rows(case):
    model, X, _ = load_fitted_model(case)
    batch = np.array(model.predict(X[SPLIT:], return_std=True))
    model.update(X[SPLIT:1300])
    for row in (1001, 1090, 1300):
        single = model.predict(X[row : row + 1], return_std=True)
        assert_allclose(np.ravel(single), batch[:, row - SPLIT])


def test_prediction_ignores_current_and_later_y():
    results = []
    for shift in (0, 1):
        model, X, y = load_fitted_model("all_components")
        y[1020:] += shift
        model.update(X[SPLIT:1005], y[SPLIT:1005])
        online = predict_then_update(model, X, y, 1005)[0]
        repeated = [model.predict(X[first:1040]) for first in (0, 990, SPLIT, 1020)]
        results.append((online, np.concatenate(repeated)))
    (online, repeated), (shifted, shifted_repeated) = results
    assert_array_equal(online[:16], shifted[:16])
    assert online[16] != shifted[16]
    assert_array_equal(repeated, shifted_repeated)


def test_pickle_size_is_bounded_under_updates():
    model, sizes, rng = load_fitted_model()[0], [], np.random.default_rng(0)
    for start in range(SPLIT, SPLIT + 4000, 10):
        rows = np.column_stack([rng.normal(size=10), start + np.arange(10)])
        model.update(rows, np.r_[rng.normal(), [np.nan] * 9])
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes[200:]) <= max(sizes[:200])


def test_predict_without_history_raises():
    for row in (1020, 1400):
        model, X, _ = load_fitted_model()
        with pytest.raises(ValueError, match="Pass them to update first"):
            model.predict(X[row : row + 1])
    model.update(X[SPLIT:1010]).update(X[1200:1201])
    with pytest.raises(ValueError, match="Pass them to update first"):
        model.predict(X[1201:1202])


@pytest.mark.parametrize("resend_inputs", [True, False])
def test_late_y_equals_prompt_y(resend_inputs):
    (model, X, y), prompt = (
        load_fitted_model("all_components"),
        load_fitted_model("all_components")[0],
    )
    prompt.update(X[SPLIT:1400], np.r_[y[SPLIT:1050], np.full(350, np.nan)])
    for row in range(SPLIT, 1400, 50):
        model.update(X[row : row + 50])
    model.update(X[SPLIT:1050] * [1 if resend_inputs else np.nan, 1], y[SPLIT:1050])
    assert_allclose(model.predict(X[1050:]), prompt.predict(X[1050:]))


def test_update_accepts_shuffled_and_overlapping_rows():
    (model, X, y), reference = load_fitted_model(), load_fitted_model()[0]
    reference.update(X[SPLIT:1060], y[SPLIT:1060])
    for rows in (np.arange(1030, 990, -1), np.arange(1010, 1060)):
        model.update(X[rows], y[rows])
    assert_allclose(model.predict(X[1060:]), reference.predict(X[1060:]))


@pytest.mark.parametrize(
    ("rows", "n_targets", "message"),
    [
        ([1005], 1, "requires rows after the latest y"),
        ([1010, 1010], 2, "repeated"),
        ([1010, 1011], 3, "y"),
    ],
)
def test_failed_update_leaves_model_unchanged(rows, n_targets, message):
    model, X, y = load_fitted_model()
    before = pickle.dumps(model.update(X[SPLIT:1010], y[SPLIT:1010]))
    with pytest.raises(ValueError, match=message):
        model.update(X[rows], y[:n_targets])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("case", ["drift", "ar_noise", "all_components"])
def test_outlier_in_y_does_not_degrade_predictions(case):
    errors = []
    for outlier in (np.nan, -999, 1e300):
        model, X, y = load_fitted_model(case)
        y[1010] = outlier
        errors.append(
            np.std((predict_then_update(model, X, y)[0] - y[SPLIT:1040])[11:])
        )
    assert max(errors[1:]) < 1.5 * errors[0]


def test_filter_tracks_level_shift():
    model, X, y = load_fitted_model("all_components")
    y[1010:] += 30
    assert (
        np.abs(predict_then_update(model, X, y, stop=1080)[0] - y[SPLIT:1080])[
            -20:
        ].mean()
        < 2
    )


def test_update_of_release_0_1_model():
    model, X, expected = load_release("0.1.0")[-2]
    later = np.add(X, [len(X) / 4, 0])
    model.update(later[:100], expected[:100])
    mean, std = model.predict(later[100:101], return_std=True)
    assert abs(mean - expected[100]) < 3 * std


def test_update_of_last_pipeline_step():
    model, X, y = load_fitted_model()
    table = pd.DataFrame({"x": X[:, 0]}, pd.date_range("2024", periods=1500, freq="h"))
    pipeline = make_pipeline(StandardScaler(), LSOTRegressor())
    pipeline.set_output(transform="pandas").fit(table[:SPLIT], y[:SPLIT])
    pipeline[-1].update(pipeline[:-1].transform(table[SPLIT:1100]), y[SPLIT:1100])
    model.update(X[SPLIT:1100], y[SPLIT:1100])
    assert_allclose(
        pipeline.predict(table[1100:1101], return_std=True),
        model.predict(X[1100:1101], return_std=True),
        rtol=1e-3,
    )
