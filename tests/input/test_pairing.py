"""Labels, targets and weights reach the right series, or raise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from support.input_forms import shuffle_rows

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWKMeans,
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWRegressor,
)
from sklearn_tsot.preprocessing import ChannelScaler

CLASSES = np.arange(12) // 6
SERIES = np.random.default_rng(0).normal(size=(12, 7)) + 9 * CLASSES[:, None]
# "s10" sorts before "s2".
IDS = pd.Index([f"s{i}" for i in range(1, 13)], name="sensor")
WIDE = pd.DataFrame(SERIES, IDS)
PANEL, LABELS = WIDE.stack(), pd.Series(CLASSES, IDS)
ROW_LABELS = pd.Series(np.repeat(CLASSES, 7), PANEL.index)
ESTIMATORS = [
    SoftDTWNearestCentroid(),
    SoftDTWKNeighborsClassifier(),
    SoftDTWKNeighborsRegressor(1),
]
every_estimator = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__
)
EXTRA = pd.Series([0], ["s99"])
PAIRS = {
    "panel, by id": (shuffle_rows(PANEL), shuffle_rows(LABELS)),
    "panel, extra ids": (PANEL, pd.concat([EXTRA, LABELS])),
    "panel, by row index": (shuffle_rows(PANEL), shuffle_rows(ROW_LABELS, seed=1)),
    "panel, ids repeated": (PANEL, shuffle_rows(ROW_LABELS).droplevel(1)),
    "panel, rows by position": (PANEL, ROW_LABELS.to_numpy()),
    "panel, rows with a default index": (PANEL, ROW_LABELS.reset_index(drop=True)),
    "sorted panel, by position": (PANEL.sort_index(), LABELS.sort_index().tolist()),
    "integer ids, by id": (
        pd.DataFrame(SERIES).stack()[::-1],
        shuffle_rows(pd.Series(CLASSES)),
    ),
    "integer ids from 1, default index": (
        pd.DataFrame(SERIES, range(1, 13)).stack(),
        pd.Series(CLASSES),
    ),
    "two id levels": (
        pd.concat({"site": PANEL}),
        pd.concat({"site": shuffle_rows(LABELS)}),
    ),
    "wide, by id": (WIDE, shuffle_rows(LABELS)),
    "wide, default index": (WIDE, pd.Series(CLASSES)),
    "wide without ids": (WIDE.reset_index(drop=True), LABELS),
    "wide, resampled": (WIDE.iloc[[0, 0, 9, 3, 9]], LABELS.iloc[[0, 0, 9, 3, 9]]),
    "nested, by id": (pd.DataFrame({"x": list(SERIES)}, IDS), shuffle_rows(LABELS)),
}


@every_estimator
@pytest.mark.parametrize(("X", "y"), PAIRS.values(), ids=PAIRS)
def test_y_is_paired_with_its_series(estimator, X, y):
    model = clone(estimator).fit(X, y)
    assert_array_equal(model.predict(list(SERIES)), CLASSES)
    assert model.score(X, y) == 1


UNPAIRED = {
    "ids not in sorted order": (PANEL, CLASSES, "could follow either order"),
    "default index": (PANEL, pd.Series(CLASSES), "could follow either order"),
    "misspelled id": (PANEL, LABELS.rename({"s7": "S7"}), "lacks 1 .* 's7'"),
    "misspelled id, wide": (WIDE, LABELS.rename({"s7": "S7"}), "lacks 1 .* 's7'"),
    "repeated id": (WIDE, LABELS.rename({"s7": "s8"}), "repeats 's8'"),
    "varying rows": (PANEL, np.arange(len(PANEL)) % 2, "differ within a series"),
    "shuffled row numbers": (
        WIDE.reset_index(drop=True),
        shuffle_rows(pd.Series(CLASSES)),
        "in another order",
    ),
    "shuffled row numbers in X": (
        shuffle_rows(WIDE.reset_index(drop=True)),
        pd.Series(CLASSES),
        "in another order",
    ),
    "swapped levels": (
        pd.concat({"a": PANEL}, names=["site"]),
        pd.concat({"a": LABELS}, names=["site"]).swaplevel(),
        "reorder_levels",
    ),
}


@every_estimator
@pytest.mark.parametrize(("X", "y", "message"), UNPAIRED.values(), ids=UNPAIRED)
def test_ambiguous_pairing_raises(estimator, X, y, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(X, y)


@pytest.mark.parametrize("X", [PANEL, WIDE], ids=["panel", "wide"])
def test_sample_weight_is_paired_by_id(X):
    weights = shuffle_rows(LABELS)
    barycenter = SoftDTWBarycenter().fit(X, sample_weight=weights).barycenter_
    assert_allclose(barycenter.mean(), SERIES[6:].mean(), atol=0.5)


@pytest.mark.parametrize(
    ("X", "y"), [(WIDE, pd.Series(CLASSES)), (WIDE.reset_index(drop=True), LABELS)]
)
def test_folds_with_a_default_index_on_one_side(X, y):
    assert cross_val_score(SoftDTWNearestCentroid(), X, y, cv=3).min() == 1


@pytest.mark.parametrize("y", [ROW_LABELS, ROW_LABELS.reset_index(drop=True)])
def test_group_k_fold_on_a_panel(y):
    groups, model = PANEL.index.get_level_values(0), SoftDTWNearestCentroid()
    assert cross_val_score(model, PANEL, y, groups=groups, cv=GroupKFold(3)).min() == 1


@pytest.mark.parametrize("X", [PANEL, WIDE], ids=["panel", "wide"])
@pytest.mark.parametrize("form", [pd.DataFrame.copy, pd.DataFrame.stack])
def test_forecast_targets_are_paired_by_id(X, form):
    future = pd.DataFrame(np.outer(CLASSES, [1.0, 2, 3]), IDS)
    model = SoftDTWRegressor(4, tol=1, random_state=0).fit(
        X, shuffle_rows(form(future))
    )
    assert_allclose(model.predict(SERIES), future, atol=0.5)
    assert model.score(X, shuffle_rows(form(future))) > 0.9
    with pytest.raises(ValueError, match=r"lacks 1 .* 's7'"):
        model.fit(X, form(future.rename({"s7": "S7"})))


@pytest.mark.parametrize("transformer", [ChannelScaler(), SoftDTWKMeans(2)], ids=str)
@pytest.mark.parametrize("X", [PANEL, WIDE], ids=["panel", "wide"])
def test_pipeline_with_frame_output_scores_by_id(transformer, X):
    model = make_pipeline(clone(transformer), SoftDTWNearestCentroid())
    model.set_output(transform="pandas").fit(X.sort_index(), LABELS.sort_index())
    assert model.score(shuffle_rows(X), shuffle_rows(LABELS, seed=1)) == 1


@pytest.mark.parametrize(
    "transformer",
    [
        ChannelScaler(),
        SoftDTWBarycenter(),
        SoftDTWKMeans(2),
        SoftDTWKNeighborsTransformer(2),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
@pytest.mark.parametrize("X", [PANEL, WIDE], ids=["panel", "wide"])
def test_pipeline_never_pairs_y_by_another_order(transformer, X):
    model = make_pipeline(clone(transformer), SoftDTWNearestCentroid())
    if isinstance(transformer, SoftDTWKNeighborsTransformer):
        model.steps[-1] = "linear", LogisticRegression()
    assert (
        model.fit(X.sort_index(), LABELS.sort_index()).score(
            X.sort_index(), LABELS.sort_index()
        )
        == 1
    )
    if X is PANEL and isinstance(transformer, ChannelScaler):
        # A scaled panel keeps its ids.
        assert model.fit(X, shuffle_rows(LABELS)).score(X, LABELS) == 1
        return
    with pytest.raises(ValueError, match="pairs y by position"):
        model.fit(X, shuffle_rows(LABELS))
