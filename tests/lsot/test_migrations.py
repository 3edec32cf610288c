"""The pickle format of the LS-OT estimators. See also tests/test_pickles.py."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.released_pickles import load_release

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression


def load_lsot_records(release):
    classes = LSOTRegressor, LSOTCurveRegressor
    return [record for record in load_release(release) if type(record[0]) in classes]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_migrated_model_survives_second_round_trip(release):
    for model, X, y in load_lsot_records(release):
        assert model._model["format"] == 2
        reloaded = pickle.loads(pickle.dumps(model))
        assert_array_equal(reloaded.predict(X), model.predict(X))
        assert_array_equal(reloaded.realign(X, y), model.realign(X, y))
        assert reloaded.summary() == model.summary()


@pytest.mark.parametrize(
    ("release", "case", "component"),
    [
        ("0.2.0-online", "local_level", "local level"),
        ("0.2.0-runs-online", "interleaved_runs", "intercept per run"),
    ],
)
def test_migration_renames_state_kinds(release, case, component):
    assert component in load_release(release)[case][0].summary()


def test_model_updated_without_times_predicts_the_same():
    cases = load_release("0.2.0-online")
    for (name, start, stop), expected in load_release("0.2.0-untimed-rows").items():
        model, columns, _, _ = cases[name]
        result = model.predict(pd.DataFrame(columns)[start:stop], return_std=True)
        assert_allclose(result, expected, rtol=1e-9, err_msg=name)


def test_migrated_utc_model_accepts_naive_and_zoned_times(monkeypatch):
    # Release 0.2.0 read naive times as UTC for such a model, and so did 0.1.0 for any.
    model, columns, _, _ = load_release("0.2.0-online")["months"]
    X = pd.DataFrame(columns)[280:]
    expected, migrate = model.predict(X), LSOTRegressor._migrate

    def migrate_as_utc(self, state):
        return migrate(self, state | {"_clock": state["_clock"] | {"zone": "UTC"}})

    monkeypatch.setattr(LSOTRegressor, "_migrate", migrate_as_utc)
    model = load_release("0.2.0-online")["months"][0]
    zoned = X["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X.assign(time=zoned)), expected)


def test_later_format_raises():
    model = LSOTRegressor().fit(*make_lagged_regression(100, random_state=0))
    model._model["format"] = 3
    with pytest.raises(ValueError, match=r"format 3.*up to 2\. Upgrade sklearn_tsot"):
        pickle.loads(pickle.dumps(model))


def test_realign_of_release_0_1_recovers_true_sources():
    model, X, _ = load_lsot_records("0.1.0")[0]
    inputs, y, lags, _ = make_lagged_regression(
        150, lag="drift", return_truth=True, random_state=0
    )
    assert_array_equal(X[:, 1:], inputs)
    rows = np.arange(10, 150)
    expected = inputs[rows - lags[rows, 0].astype(int), 0]
    assert np.corrcoef(model.realign(X, y)[rows, 0], expected)[0, 1] > 0.9
