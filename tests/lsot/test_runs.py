"""Runs share the model's parameters, and are otherwise independent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, cross_val_score

from sklearn_tsot import LSOTRegressor

NOISE = 0.2


def simulate_runs(lags, n_rows=60, intercept_std=0.0, seed=0):
    """Return runs with these lags, a gain of 2, and random intercepts."""
    rng, tables = np.random.default_rng(seed), []
    for run, lag in enumerate(lags):
        x = lfilter([0.7], [1, -0.7], rng.normal(size=n_rows + 40))
        level = rng.normal(0, intercept_std)
        y = 2 * np.roll(x, lag)[40:] + level + rng.normal(0, NOISE, n_rows)
        columns = {"run": f"b{run:02}", "time": np.arange(n_rows), "x": x[40:], "y": y}
        tables.append(pd.DataFrame(columns | {"level": level, "lag": lag}))
    return pd.concat(tables, ignore_index=True)


def select_inputs(table):
    return table[["run", "time", "x"]]


def fit_runs(table):
    model = LSOTRegressor(group_column="run", time_column="time")
    return model.fit(select_inputs(table), table["y"])


@pytest.fixture(scope="module")
def table():
    return simulate_runs([4] * 20, intercept_std=3)


@pytest.fixture(scope="module")
def model(table):
    return fit_runs(table)


def test_runs_share_gain_and_have_separate_intercepts(table, model):
    assert model.coef_ == pytest.approx([2], abs=0.03)
    assert model.lag_mean_ == pytest.approx([4], abs=0.05)
    assert np.std(model.baseline_ - table["level"]) < NOISE / 2
    assert (
        np.std((model.predict(select_inputs(table)) - table["y"])[table.time >= 4])
        < 0.22
    )


def test_runs_have_separate_delays():
    table = simulate_runs([3, 9, 5, 12, 7, 3], n_rows=100)
    model = fit_runs(table)
    assert model.coef_ == pytest.approx([2], abs=0.05)
    assert_allclose(model.lags_[:, 0], table["lag"], atol=0.5)
    later = simulate_runs([3, 9, 5, 12, 7, 3], n_rows=130, seed=1).eval(
        "time = time + 100"
    )
    errors = model.predict(select_inputs(later)) - later["y"]
    assert np.std(errors[later.time >= 112]) < 2 * NOISE


def test_coef_accuracy_with_many_short_runs():
    model = fit_runs(simulate_runs([4] * 100, n_rows=20))
    assert model.coef_ == pytest.approx([2], abs=0.03)


def test_results_do_not_depend_on_other_runs(table, model):
    targets, sources = model.plans_[0].nonzero()
    assert len(targets) > 1000
    assert_array_equal(table.run[targets], table.run[sources])

    other, is_selected = table.copy(), table.run == "b07"
    other.loc[~is_selected, ["x", "y"]] *= -3
    for result in (
        lambda t: model.predict(select_inputs(t)),
        lambda t: model.realign(select_inputs(t), t["y"]),
    ):
        assert_allclose(
            result(other)[is_selected], result(table)[is_selected], atol=1e-9
        )
        assert_allclose(
            result(table[is_selected]), result(table)[is_selected], atol=1e-9
        )


def test_alignment_is_uncorrelated_with_run_intercept(table):
    filtered = table.groupby("run")["x"].transform(lambda x: x.rolling(5, 1).mean())
    noise = np.random.default_rng(0).normal(0, NOISE, len(table))
    table = table.assign(y=2 * filtered + table["level"] + noise)
    alignment_error = (
        fit_runs(table).realign(select_inputs(table), table["y"])[:, 0] - filtered
    )
    assert abs(np.corrcoef(alignment_error, table["level"])[0, 1]) < 0.1


def test_fit_invariant_to_row_and_run_order(table, model):
    shuffled = table.sample(frac=1, random_state=0)
    assert_array_equal(fit_runs(shuffled).lags_, model.lags_[shuffled.index])
    renamed = table.assign(run=-table.run.str[1:].astype(int))
    assert_allclose(
        fit_runs(renamed).predict(select_inputs(renamed)),
        model.predict(select_inputs(table)),
        atol=1e-3,
    )


def test_multiindex_and_untimed_runs_match_columns(table, model):
    expected = model.predict(select_inputs(table))
    indexed = table.set_index(["time", "run"])[["x"]]
    interleaved = table.sort_values("time")[["run", "x"]]
    for X, y, options in [
        (indexed, table["y"].to_numpy(), {}),
        (interleaved, table["y"][interleaved.index], {"group_column": "run"}),
    ]:
        result = LSOTRegressor(**options).fit(X, y).predict(X)
        assert_allclose(result, expected[interleaved.index] if options else expected)


def test_new_run_is_calibrated_before_and_after_update(table):
    model, new = fit_runs(table), simulate_runs([4] * 40, intercept_std=3, seed=1)
    new["run"] += "new"
    mean, std = model.predict(select_inputs(new), return_std=True)
    assert np.std((mean - new["y"]) / std) == pytest.approx(1, abs=0.3)

    early, late = new[new.time < 15], new[new.time >= 15]
    model.update(select_inputs(early), early["y"])
    mean, std = model.predict(select_inputs(late), return_std=True)
    assert np.std(mean - late["y"]) < 1.2 * NOISE
    assert np.std((mean - late["y"]) / std) == pytest.approx(1, abs=0.15)


def test_update_does_not_affect_other_runs(table):
    model, later = fit_runs(table), table.eval("time = time + 60")
    others, selected = later[later.run != "b03"], later[later.run == "b03"]
    before = model.predict(select_inputs(others))
    model.update(select_inputs(selected), selected["y"] + 1)
    assert_array_equal(model.predict(select_inputs(others)), before)


def test_cross_validation_by_run():
    table = simulate_runs([4] * 6)
    model = LSOTRegressor(group_column="run", time_column="time")
    scores = cross_val_score(
        model, select_inputs(table), table["y"], groups=table["run"], cv=GroupKFold(3)
    )
    assert scores.min() > 0.98


def test_step_tests_with_step_at_first_row():
    rng, time, tables = np.random.default_rng(0), np.arange(100), []
    for run, (initial_value, step_size) in enumerate([(20, 10), (30, -5), (25, 20)]):
        rise = 1 - np.exp(-np.maximum(time - 10, 0) / 6)
        y = 1.5 * (initial_value + step_size * rise) + rng.normal(0, 0.1, 100)
        x = initial_value + step_size * (time > 0)
        tables.append(pd.DataFrame({"run": run, "time": time, "x": x, "y": y}))
    table = pd.concat(tables, ignore_index=True)
    model = fit_runs(table)
    assert model.coef_ == pytest.approx([1.5], rel=0.02)
    assert model.dead_time_ == pytest.approx([10], abs=1)
    assert model.time_constant_ == pytest.approx([6], abs=1)
    assert np.std(model.predict(select_inputs(table)) - table["y"]) < 0.3
