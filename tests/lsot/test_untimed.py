"""Without times, a prediction depends on the fitted model and on X alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_tsot import LSOTRegressor

LAG, SPLIT = 4, 300


def simulate(seed, n_rows=2 * SPLIT, slope=0.02, amplitude=3):
    rng, steps = np.random.default_rng(seed), np.arange(n_rows)
    x = rng.normal(size=n_rows + LAG)
    baseline = slope * steps + amplitude * np.sin(2 * np.pi * steps / 37)
    return x[LAG:, None], 2 * x[:-LAG] + baseline + rng.normal(0, 0.15, n_rows)


@pytest.fixture(scope="module")
def fitted():
    X, y = simulate(0)
    return LSOTRegressor(max_lag=8).fit(X[:SPLIT], y[:SPLIT]), X, y


@pytest.mark.parametrize(("slope", "amplitude"), [(0.02, 3), (-0.05, 0), (0, 3)])
def test_std_covers_unknown_baseline(slope, amplitude, global_random_seed):
    coverages = []
    for seed in global_random_seed + np.arange(3):
        X, y = simulate(seed, 4 * SPLIT, slope, amplitude)
        model = LSOTRegressor(max_lag=8).fit(X[:SPLIT], y[:SPLIT])
        for rows in (slice(SPLIT), slice(SPLIT, 2 * SPLIT), slice(SPLIT, None)):
            mean, std = model.predict(X[rows], return_std=True)
            coverages.append(np.mean(np.abs(y[rows] - mean) < 1.96 * std))
    assert np.quantile(coverages, 0.2) > 0.9


def test_std_without_baseline_is_that_of_noise():
    X, y = simulate(0, slope=0, amplitude=0)
    model = LSOTRegressor(max_lag=8).fit(X[:SPLIT], y[:SPLIT])
    assert_allclose(model.predict(X[SPLIT:], return_std=True)[1][LAG:], 0.15, rtol=0.15)
    assert "no times" not in model.summary()


def test_training_rows_are_not_recognized(fitted):
    model, X, _ = fitted
    expected = np.array(model.predict(X[:SPLIT], return_std=True))
    single = model.predict(X[:SPLIT].astype(np.float32), return_std=True)
    assert_allclose(single, expected, atol=1e-5)
    assert_allclose(model.predict(X[50:SPLIT])[LAG:], expected[0, 50 + LAG :])
    mean = model.intercept_ + model.coef_[0] * X[: SPLIT - LAG, 0]
    assert_allclose(expected[0, LAG:], mean, atol=0.01)


def test_runs_are_not_assumed_to_start_at_first_row():
    X, y = zip(*(simulate(seed, 200) for seed in range(3)), strict=True)
    X = np.column_stack([np.repeat(range(3), 200), np.concatenate(X)])
    model = LSOTRegressor(max_lag=8, group_column=0).fit(X, np.concatenate(y))
    assert len(model.periods_)
    assert_allclose(model.predict(X[120:200])[LAG:], model.predict(X)[120 + LAG : 200])


def test_realign_estimates_baseline_of_later_rows(fitted):
    _, X, y = fitted
    rng = np.random.default_rng(0)
    sources = np.maximum(np.arange(len(y)) - rng.integers(2, 6, len(y)), 0)
    y = y + 2 * (X[sources, 0] - np.roll(X[:, 0], LAG))
    model = LSOTRegressor(max_lag=8).fit(X[10:SPLIT], y[10:SPLIT])
    aligned = model.realign(X[SPLIT:], y[SPLIT:])[8:, 0]
    assert np.corrcoef(aligned, X[sources[SPLIT + 8 :], 0])[0, 1] > 0.97


def test_update_and_single_row_raise(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match=r"update requires times.*time_column"):
        model.update(X[SPLIT:], y[SPLIT:])
    with pytest.raises(ValueError, match="fit a model with times"):
        model.predict(X[SPLIT : SPLIT + 1])


def test_summary_says_what_times_add(fitted):
    assert "With them, predict would also use the baseline" in fitted[0].summary()


@pytest.mark.parametrize("scaled", [False, True])
def test_shuffled_split_raises(fitted, scaled):
    _, X, y = fitted
    X, _, y, _ = train_test_split(pd.DataFrame(X), pd.Series(y), random_state=0)
    model = make_pipeline(*[StandardScaler()] * scaled, LSOTRegressor())
    with pytest.raises(ValueError, match=r"out of order.*time_column"):
        model.fit(X, y)


def test_pipeline_that_loses_times_warns(fitted):
    _, X, y = fitted
    days = pd.date_range("2020", periods=SPLIT)
    X, y = pd.DataFrame(X[:SPLIT], days, ["x"]), pd.Series(y[:SPLIT], days)
    pipeline = make_pipeline(StandardScaler(), LSOTRegressor(max_lag=8))
    with pytest.warns(UserWarning, match=r"X has lost them.*set_output"):
        pipeline.fit(X, y)
    assert pipeline.set_output(transform="pandas").fit(X, y).score(X, y) > 0.99
