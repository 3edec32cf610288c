"""Every form of table gives the result of the same series as arrays."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from support.input_forms import (
    FORMS,
    IDS,
    make_frames,
    make_long_table,
    make_nested,
    make_numbered_panel,
    make_panel,
    make_series,
    shuffle_rows,
    split_table,
)

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans, SoftDTWRegressor, metrics
from sklearn_tsot.preprocessing import (
    ChannelScaler,
    MultichannelSeries,
    SeriesScaler,
    make_windows,
    split_series,
)

KMEANS = SoftDTWKMeans(2, n_init=1, random_state=0)
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture
def series(rng):
    return make_series(rng)


@every_form
def test_form_matches_arrays(series, form):
    X = form(series)
    assert_allclose(metrics.pairwise_soft_dtw(X), metrics.pairwise_soft_dtw(series))
    for scaler in (SeriesScaler(), ChannelScaler()):
        model = make_pipeline(scaler, clone(KMEANS))
        assert_allclose(model.fit_transform(X), model.fit_transform(series))


@every_form
@pytest.mark.parametrize("steps", [[], [ChannelScaler()], [SeriesScaler()]], ids=str)
def test_channels_are_matched_by_name(series, form, steps):
    swapped = pd.concat(make_frames(series, "vu"), keys=IDS)
    model = clone(make_pipeline(*steps, KMEANS))
    assert_allclose(model.fit(form(series)).transform(swapped), model.transform(series))
    expected = model.fit(swapped).transform(swapped)
    assert_allclose(model.transform(form(series)), expected)
    assert_allclose(metrics.paired_soft_dtw(form(series), swapped, gamma=0), 0)


@pytest.mark.parametrize(("level", "n_channels"), [("t", 20), ("sample", 3)])
def test_panel_with_numbered_channels(rng, level, n_channels):
    X = rng.normal(size=(4, 9, n_channels)).cumsum(axis=2)
    bands = pd.concat(map(pd.DataFrame, X), keys=range(4), names=["plot", level])
    assert_allclose(metrics.paired_soft_dtw(bands.add_prefix("band"), X, gamma=0), 0)


def test_dated_panel_with_many_numbered_channels(rng):
    X, days = rng.normal(size=(4, 9, 20)), pd.date_range("2024", periods=9)
    panel = pd.concat([pd.DataFrame(x, days) for x in X], keys=range(4))
    assert_allclose(metrics.paired_soft_dtw(panel.add_prefix("s"), X, gamma=0), 0)


def test_other_channel_names_raise(series):
    model = clone(KMEANS).fit(make_panel(series))
    assert model.channel_names_in_.tolist() == ["u", "v"]
    with pytest.raises(ValueError, match=r"channels \['u', 'w'\], but the training"):
        model.predict(make_panel(series).rename(columns={"v": "w"}))
    assert not hasattr(model.fit(series), "channel_names_in_")


def test_multichannel_series_keeps_names_in_a_pickle_but_not_in_a_slice(series):
    pickled = pickle.dumps(split_table(make_long_table(series)))
    assert b"sklearn_tsot._" not in pickled
    first = copy.deepcopy(pickle.loads(pickled))[0]
    assert isinstance(first, MultichannelSeries)
    assert first.channels == ("u", "v")
    assert not hasattr(first[:, ::-1], "channels")
    assert type(first.mean(axis=0)) is np.ndarray


ONE_CHANNEL = {
    "panel series": lambda X: shuffle_rows(make_panel(X))["u"],
    "panel of one column": lambda X: make_panel(X)[["u"]],
    "dated series": lambda X: [frame["u"][::-1] for frame in make_frames(X)],
    "pandas column": lambda X: pd.DataFrame(make_nested(X))[["u"]],
    "polars column": lambda X: pl.DataFrame(make_nested(X, list))[["u"]],
    "long": lambda X: split_table(make_long_table(X).drop(columns="v")),
    "unstacked": lambda X: make_numbered_panel(X)["u"].unstack(),
}


@pytest.mark.parametrize("form", ONE_CHANNEL.values(), ids=ONE_CHANNEL)
def test_one_channel_has_no_axis(series, form):
    expected = SoftDTWBarycenter().fit([x[:, 0] for x in series]).barycenter_
    assert_allclose(SoftDTWBarycenter().fit(form(series)).barycenter_, expected)


def test_unstacked_panel_has_channels(series):
    wide = make_numbered_panel(series).unstack()
    for X in (wide, wide.swaplevel(axis=1).iloc[:, ::-1].sort_index(axis=1, level=1)):
        assert_allclose(metrics.pairwise_soft_dtw(X), metrics.pairwise_soft_dtw(series))
        assert_array_equal(np.isnan(SoftDTWBarycenter().fit(X).predict(X)), X.isna())


def test_unstacked_channel_may_lack_a_time(series):
    wide = make_numbered_panel(series).unstack().drop(columns=("u", 1))
    for x in series:
        x[1, 0] = np.nan
    assert_allclose(metrics.pairwise_soft_dtw(wide), metrics.pairwise_soft_dtw(series))


def test_results_for_one_series_follow_its_rows(series):
    x, y = make_frames(series)[2:4]
    backwards, other = x[::-1], make_frames(series, "vu")[3]
    value, gradient = metrics.soft_dtw_grad(backwards, other, band=3)
    assert value == metrics.soft_dtw(series[2], series[3], band=3)
    assert_allclose(gradient[::-1], metrics.soft_dtw_grad(x, y, band=3)[1])
    path = metrics.dtw_path(backwards, other, band=3)[0]
    assert_array_equal(len(x) - 1 - path[:, 0], metrics.dtw_path(x, y, band=3)[0][:, 0])
    alignment = metrics.soft_dtw_alignment(backwards, other, band=3)
    assert_allclose(alignment[::-1], metrics.soft_dtw_alignment(x, y, band=3))
    warped = metrics.warp(other, backwards, band=3)
    assert_allclose(warped[::-1], metrics.warp(y, x, band=3))


def test_forecaster_takes_panels_and_indexed_features(rng):
    X, y = rng.normal(size=(2, 6, 5, 2))
    model = SoftDTWRegressor(4, tol=1, random_state=0)
    expected, score = model.fit(X, y).predict(X), model.score(X, y)
    past = shuffle_rows(make_panel(X))
    future = make_panel(y).rename(index=lambda t: t + pd.Timedelta("5h"), level=1)
    model.fit(past, future)
    assert_allclose(model.predict(past[["v", "u"]]), expected)
    assert_allclose(model.score(past, future[["v", "u"]]), score)
    assert_allclose(metrics.mean_dtw_error(future, future[["v", "u"]]), 0)
    # With a target in each row, the rows are samples.
    model.fit(past, past["u"])
    assert model.predict(past).shape == (30,)
    assert np.isfinite(model.score(past, past["u"]))


@pytest.mark.parametrize(
    "form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("t")]
)
def test_padded_table_may_have_another_width(rng, form):
    complete, padded = rng.normal(size=(6, 8)), rng.normal(size=(6, 11))
    padded[0, 7:] = np.nan
    for train, test in [(complete, padded), (padded, complete)]:
        model = make_pipeline(ChannelScaler(), clone(KMEANS)).fit(form(train))
        expected = model.transform(list(test))
        assert_allclose(model.transform(form(test)), expected)
        model.set_output(transform="pandas")
        assert_allclose(model.transform(form(test)), expected)


@every_form
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_has_a_row_for_each_series(series, form, library):
    model = make_pipeline(ChannelScaler(), SeriesScaler(), KMEANS)
    framed = clone(clone(model).set_output(transform=library))
    result = framed.fit_transform(form(series))
    assert type(result).__module__.startswith(library)
    assert_allclose(result, clone(model).fit_transform(series))
    barycenter = SoftDTWBarycenter().set_output(transform=library)
    assert barycenter.fit_transform(form(series)).shape == (6, 12, 2)


def test_output_frames_are_indexed_by_the_ids(series):
    X = shuffle_rows(make_panel(series))
    distances = clone(KMEANS).set_output(transform="pandas").fit_transform(X)
    assert distances.index.tolist() == IDS
    scaler = ChannelScaler().fit(X)
    pd.testing.assert_frame_equal(scaler.transform(X), (X - X.mean()) / X.std(ddof=0))
    pd.testing.assert_frame_equal(scaler.inverse_transform(scaler.transform(X)), X)
    predicted = SoftDTWBarycenter().fit(X).predict(X[["v", "u"]])
    assert predicted.columns.tolist() == ["v", "u"]


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("as_frames", [False, True])
def test_column_transformer_takes_columns_of_series(series, library, as_frames):
    table = library.DataFrame(make_nested(series, list) | {"age": np.arange(6.0)})
    output = library.__name__ if as_frames else "default"
    shapes = make_pipeline(ChannelScaler(), KMEANS)
    parts = [
        ("both", shapes, ["u", "v"]),
        ("one", shapes, "u"),
        ("aligned", SoftDTWBarycenter(), ["v"]),
    ]
    model = ColumnTransformer(parts, remainder="passthrough")
    result = np.asarray(model.set_output(transform=output).fit_transform(table))
    assert result.shape == (6, 2 + 2 + 12 + 1)
    assert result.shape[1] == len(model.get_feature_names_out())
    assert_allclose(result[:, :2], clone(shapes).fit_transform(series))

    parts = [
        ("a", SeriesScaler(), "u" if as_frames else ["u"]),
        ("b", SeriesScaler(), ["v"]),
    ]
    model = make_pipeline(ColumnTransformer(parts), clone(KMEANS))
    expected = make_pipeline(SeriesScaler(), clone(KMEANS)).fit_transform(series)
    assert_allclose(model.set_output(transform=output).fit_transform(table), expected)


FLOAT32_TABLES = {
    "nullable": lambda frame: frame.astype("Float32"),
    "Arrow-backed": lambda frame: frame.astype("float32[pyarrow]"),
    "nullable beside NumPy": lambda frame: frame.astype({"u": "Float32"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("convert", FLOAT32_TABLES.values(), ids=FLOAT32_TABLES)
def test_float32_columns_with_nulls_stay_float32(rng, convert):
    values = rng.normal(size=(9, 2)).astype(np.float32)
    values[4, 0] = np.nan
    table = convert(pd.DataFrame(values, columns=["u", "v"]))
    for X, expected in [
        (table, values),
        ([table], [values]),
        ([table["u"]], [values[:, 0]]),
    ]:
        result = ChannelScaler().fit_transform(X)
        assert result.dtype == np.float32
        assert_array_equal(result, ChannelScaler().fit_transform(expected))


def test_empty_series_error_names_the_id(series):
    series[4][:] = np.nan
    frames = [pd.DataFrame(x, columns=["u", "v"]) for x in series]
    panel = pd.concat(frames, keys=IDS, names=["unit", "when"])
    nested = pd.DataFrame(make_nested(series), IDS)
    for X in (panel, panel.unstack(), panel["u"].unstack(), nested, nested["u"]):
        with pytest.raises(ValueError, match="Series 'unit e' of X is empty"):
            clone(KMEANS).fit(X)
    with pytest.raises(ValueError, match="Series 'unit e' of table is empty"):
        split_table(panel)


def test_infinity_error_names_the_id(series):
    series[3][5, 1] = np.inf
    with pytest.raises(ValueError, match=r"Series 'unit d' of X .* at step 5"):
        clone(KMEANS).fit(make_panel(series))


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_text_covariate_error_names_the_parameter_and_column(library):
    covariates = library.DataFrame({"heat": np.sin(range(9)), "sky": ["clear"] * 9})
    with pytest.raises(ValueError, match=r"known_ahead\['sky'\] .* text"):
        make_windows(np.arange(9), 2, 2, known_ahead=covariates)


def test_lazy_frame_error_names_collect(series):
    table = pl.from_pandas(make_long_table(series)).lazy()
    for call in (
        split_table,
        metrics.pairwise_soft_dtw,
        lambda x: make_windows(x, 2, 2),
    ):
        with pytest.raises(ValueError, match=r"LazyFrame.*collect\(\)"):
            call(table)


LONG = pd.DataFrame({"id": np.arange(60) // 10, "t": np.arange(60) % 10})
LONG["value"] = np.sin(np.arange(60))
WITHOUT_ID = LONG.assign(id=LONG.id.where(LONG.id != 1))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LONG.rename(columns={"t": "when"}), "time_column must be among"),
        (LONG.assign(kind="up"), r"\['kind'\].*value_columns"),
        (LONG.reset_index(), "'index'.*value_columns"),
        (LONG.assign(t=LONG.t.where(LONG.index != 24)), "Series 2 .* without a time"),
        (LONG.assign(t=LONG.t.astype(str) + "x"), "time_column='t'.*'0x'"),
        (WITHOUT_ID, "Row 10 of table has no id in 'id'"),
        (pl.from_pandas(WITHOUT_ID), "Row 10 of table has no id in 'id'"),
        (pl.from_pandas(LONG).with_columns(id=None), "Row 0 of table has no id"),
        (LONG.assign(id=["a"] * 10 + [" "] * 50), "Row 10 of table has no id"),
        (pl.from_pandas(LONG.assign(value=["1"] * 59 + ["?"])), r"such as '\?'"),
        (pd.concat([LONG, LONG[33:34]]), "Series 3 .* two rows at the time 3"),
        (LONG.assign(note=np.nan), "'note' of table is empty"),
        (LONG.assign(value=[*map(str, range(59)), "?"]), r"\['value'\].*such as '\?'"),
        (LONG.assign(id=["a"] * 59 + ["a "]), "'a' and 'a ' in 'id' differ only"),
        (pd.concat([LONG, LONG["value"]], axis=1), "several columns named 'value'"),
        (LONG[:0], "empty"),
        (LONG.to_numpy(), "table must be a pandas"),
    ],
)
def test_invalid_long_table_raises(table, message):
    with pytest.raises(ValueError, match=message):
        split_series(table, id_column="id", time_column="t")
