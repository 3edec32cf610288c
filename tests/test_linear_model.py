import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from support.input_forms import CLASSES, IDS, make_panel, make_series, shuffle_rows
from support.synthetic_series import make_bumps

from sklearn_tsot import SoftDTWClassifier, SoftDTWFeatures
from sklearn_tsot._dtw.features import base, ridge

BURST = 3 * np.sin(np.arange(12) * np.pi / 2)


def make_bursts(rng, n_series):
    """Return walks with two channels; class 1 has a burst in channel 1 at `starts`."""
    y, starts = np.arange(n_series) % 2, rng.integers(10, 100, n_series)
    X = [
        0.3 * rng.normal(size=(n, 2)).cumsum(0)
        for n in rng.integers(120, 160, n_series)
    ]
    for x, label, start in zip(X, y, starts, strict=True):
        x[start : start + len(BURST), 1] += label * BURST
    return X, y, starts


def test_accuracy_with_unequal_lengths_channels_and_gaps(global_random_seed):
    rng = np.random.default_rng(global_random_seed)
    X, y, _ = make_bursts(rng, 60)
    for x in X:
        x[rng.uniform(size=x.shape) < 0.1] = np.nan
    model = SoftDTWClassifier(2000, random_state=0).fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) >= 0.95


def test_sines_of_three_and_four_cycles_with_long_gaps(rng):
    y = np.tile([3, 4], 30)
    X = np.sin(2 * np.pi * y[:, None] * np.linspace(0, 1, 100))
    for x in X:
        x[(start := rng.integers(1, 74)) : start + 25] = np.nan
    model = SoftDTWClassifier(1000, random_state=0).fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) == 1


@pytest.mark.parametrize("difference", ["level", "amplitude", "time"])
def test_classes_that_differ_only_in(rng, difference):
    y, time = np.arange(60) % 2, np.arange(100)
    is_second = {difference: y[:, None]}.get
    X = np.exp(-(((time - 35 - 30 * is_second("time", 0)) / 5) ** 2))
    X = X * (1 + is_second("amplitude", 0)) + 0.3 * is_second("level", 0)
    X += 0.1 * rng.normal(size=X.shape)
    model = SoftDTWClassifier(1000, random_state=0).fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) == 1


def test_random_classes_get_no_confidence():
    losses = []
    for seed in range(7):
        X, y = np.random.default_rng(seed).normal(size=(140, 30)), np.arange(140) % 2
        model = SoftDTWClassifier(1000, random_state=0).fit(X[:40], y[:40])
        losses.append(log_loss(y[40:], model.predict_proba(X[40:])))
    assert np.quantile(losses, 0.75) < 1.1 * np.log(2)


def test_confidence_matches_accuracy_for_overlapping_classes():
    errors, y = [], np.arange(400) % 3
    for seed in range(5):
        X = make_bumps(np.random.default_rng(seed), y - 1, 24, noise=0.5)
        model = SoftDTWClassifier(500, random_state=0).fit(X[:120], y[:120])
        probabilities = model.predict_proba(X[120:])
        accuracy = np.mean(probabilities.argmax(axis=1) == y[120:])
        assert 0.45 < accuracy < 0.9
        errors.append(abs(probabilities.max(axis=1).mean() - accuracy))
    assert np.median(errors) < 0.06


@pytest.mark.parametrize("y", [[0, 1, 2], [0, 0, 1], [5, 5, 5]])
def test_classes_with_one_series_and_single_class(rng, y):
    X = rng.normal(size=(3, 30))
    model = SoftDTWClassifier(500, random_state=0).fit(X, y)
    assert model.predict(X).tolist() == y
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.explain(X, 1)["predicted"].tolist() == y


def test_constant_series_predict_majority_class():
    model = SoftDTWClassifier(500).fit(np.ones((5, 20)), [0, 1, 1, 1, 0])
    assert model.predict(np.zeros((2, 20))).tolist() == [1, 1]


def test_scores_are_linear_in_clipped_features(rng):
    X, y, _ = make_bursts(rng, 20)
    model = SoftDTWClassifier(500, random_state=0).fit(X[:12], y[:12])
    table = SoftDTWFeatures(500, random_state=0).fit(X[:12]).transform(X)
    table = (table - table[:12].mean(axis=0)) / table[:12].std(axis=0).clip(1e-9)
    scores = table.clip(-2, 2) @ model.coef_.T + model.intercept_
    expected = (scores[:, 1] - scores[:, 0]) / model.temperature_
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


def test_iterative_solver_matches_exact_solver(rng, monkeypatch):
    y = np.arange(400) % 5
    X = make_bumps(rng, y, 24, noise=0.3)
    model = SoftDTWClassifier(1000, random_state=0)
    expected = model.fit(X[:300], y[:300]).predict_proba(X[300:])
    monkeypatch.setattr(ridge, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(ridge, "NYSTROM_RANK", 50)
    result = model.fit(X[:300], y[:300]).predict_proba(X[300:])
    assert_allclose(result, expected, atol=0.05)


def test_predict_does_not_store_feature_table(rng, monkeypatch):
    monkeypatch.setattr(base, "FEATURES_PER_BLOCK", 2**16)
    X = rng.normal(size=(2000, 8))
    model = SoftDTWClassifier(2000, random_state=0).fit(X[:10], np.arange(10) % 2)
    tracemalloc.start()
    model.predict(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 4 * len(X) * model.n_features_ / 5


def test_panel_is_paired_with_classes_by_id(rng):
    X, model = make_series(rng), SoftDTWClassifier(400, random_state=0)
    expected = model.fit(X, CLASSES).predict_proba(X)
    panel, y = make_panel(X), shuffle_rows(pd.Series(CLASSES, IDS))
    assert_array_equal(model.fit(panel, y).predict_proba(panel[["v", "u"]]), expected)
    assert model.score(panel, y) == 1
    assert model.explain(panel, 2).index.tolist() == [
        (i, r) for i in IDS for r in (0, 1)
    ]


def test_pickle_is_exact_and_names_no_private_class(rng):
    X, y, _ = make_bursts(rng, 8)
    model = SoftDTWClassifier(400).fit(X, y)
    data = pickle.dumps(model)
    assert b"sklearn_tsot._" not in data
    assert_array_equal(pickle.loads(data).predict_proba(X), model.predict_proba(X))


def test_contributions_sum_to_log_odds(rng, monkeypatch):
    monkeypatch.setattr(base, "FEATURES_PER_BLOCK", 2000)
    y = np.tile([*"abc"], 6)
    X = make_bumps(rng, np.tile([1, -1, 2], 6))
    model = SoftDTWClassifier(700, random_state=0).fit(X[:12], y[:12])
    table = model.explain(X[12:], None)
    logits = model.decision_function(X[12:])
    terms = logits - model.intercept_ / model.temperature_
    for index, rows in table.groupby("query"):
        second, first = logits[index].argsort()[-2:]
        assert set(rows["predicted"]) == {model.classes_[first]}
        assert set(rows["runner_up"]) == {model.classes_[second]}
        assert rows["contribution"].is_monotonic_decreasing
        expected = terms[index, first] - terms[index, second]
        assert rows["contribution"].sum() == pytest.approx(expected)
    assert_array_equal(table["reference_class"], y[table["series"]])
    assert model.explain(X[12:], 3).equals(table.query("rank < 3"))


def test_training_series_matches_its_own_references_in_place(rng):
    X, y, _ = make_bursts(rng, 4)
    table = SoftDTWClassifier(700, random_state=0).fit(X, y).explain(X, None)
    own = table.query("query == series and comparison != 'contrast'")
    assert len(own) > 100
    assert_array_equal(own[["match_start", "match_stop"]], own[["start", "stop"]])


def test_explanation_locates_burst_and_channel(rng):
    X, y, starts = make_bursts(rng, 40)
    model = SoftDTWClassifier(4000, random_state=0).fit(X[:30], y[:30])
    table = model.explain(X[31::2])
    centers = np.repeat(starts[31::2] + 6, 10)
    is_on_burst = (table["match_start"] - 6 < centers) & (
        centers < table["match_stop"] + 6
    )
    assert is_on_burst.mean() > 0.7
    assert (table["match_stop"] - table["match_start"]).median() < 40
    assert all(1 in channels for channels in table["channels"])


@pytest.mark.parametrize("fill_value", [1e20, -9.97e36])
def test_fill_value_in_one_training_series_keeps_accuracy(fill_value, rng):
    y = np.arange(80) % 2
    phases = np.outer(2 + y, np.linspace(0, 6, 40)) + rng.uniform(0, 6, (80, 1))
    X = np.sin(phases) + 0.2 * rng.normal(size=phases.shape)
    X[3, 7] = fill_value
    model = SoftDTWClassifier(512, random_state=0).fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) > 0.9
