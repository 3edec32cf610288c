import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support.released_pickles import load_release
from support.synthetic_series import saturate

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression
from sklearn_tsot.plotting import LagDisplay

X, Y = make_lagged_regression(300, lag="fixed", noise=0.1, random_state=0)
STEPS = np.arange(300)


def fit_fixed_lag(table, y=Y, **parameters):
    return LSOTRegressor(0, max_lag=8, **parameters).fit(table, y)


def render_display(model, feature=0, **options):
    """Return a display after rendering it, which is when bad text fails."""
    figure = Figure(layout="constrained")
    display = LagDisplay.from_estimator(model, feature, ax=figure.subplots(), **options)
    figure.draw_without_rendering()
    return display


def get_plan_points(display):
    return display.axes_[2].collections[0].get_offsets().T


@pytest.fixture(scope="module")
def model():
    """Return a model of two features fitted on rows in reverse time order."""
    X, y = make_lagged_regression(300, 2, lag=["none", "fixed"], random_state=0)
    table = pd.DataFrame(X, pd.date_range("2024", periods=300), ["a", "b"])
    return LSOTRegressor().fit(table[::-1], y[::-1])


@pytest.mark.parametrize("n_axes", [1, 3])
def test_panels_show_feature_lag_in_time_order(model, n_axes):
    figure = Figure()
    display = LagDisplay.from_estimator(
        make_pipeline(model), "b", ax=figure.subplots(1, n_axes), plan_rows=20
    )
    path, response, plan = display.axes_
    assert display.figure_.axes == [path, response, plan, display.gain_ax_]
    assert path.get_title() == display.name == "b: fixed"
    assert_array_equal(display.lines_[0].get_xdata(), np.sort(model.times_))
    assert_allclose(display.lines_[0].get_ydata(), 4, atol=0.1)
    assert_allclose(display.gain_ax_.lines[0].get_ydata(), model.coef_[1])
    weights, edges, _ = response.patches[0].get_data()
    assert edges[weights.argmax()] == 3.5
    targets, sources = get_plan_points(display)
    assert_array_equal(np.diff(targets), np.ones(19))
    assert 150 in targets
    assert_array_equal(targets - sources, 4)


def test_band_and_gain_match_model():
    X, y = make_lagged_regression(600, lag="drift", gain_change=3, random_state=0)
    model = LSOTRegressor(max_lag=12).fit(X, y)
    display = render_display(model, color="red", label="estimate")
    assert_array_equal(display.gain_ax_.lines[0].get_ydata(), model.gains_[:, 0])
    assert np.ptp(model.gains_) > 1
    corners = display.axes_[0].collections[0].get_paths()[0].vertices
    band = np.sort(corners[corners[:, 0] == 300, 1])
    half_width = 1.96 * model.lags_std_[300, 0]
    assert half_width > 0
    assert corners[:, 1].min() >= 0
    assert_allclose(band, model.lags_[300, 0] + [-half_width, half_width])
    assert (display.lines_[0].get_color(), display.lines_[0].get_label()) == (
        "red",
        "estimate",
    )


@pytest.mark.parametrize(
    ("times", "unit", "delay", "label"),
    [
        (pd.date_range("2024", periods=300, freq="5min"), "minutes", 20, "Time"),
        (pd.date_range("2024", periods=300, freq="90min"), "hours", 6, "Time"),
        (pd.date_range("2024", periods=300, freq="B"), "business days", 4, "Time"),
        (pd.period_range("1950", periods=300, freq="Q"), "months", 12, "Time"),
        (pd.to_timedelta(STEPS * 10, "s"), "seconds", 40, "Time in minutes"),
    ],
)
def test_delays_use_time_units(times, unit, delay, label):
    display = render_display(fit_fixed_lag(pd.DataFrame(X, times)))
    path, response, _ = display.axes_
    assert path.get_ylabel() == f"Delay in {unit}"
    assert_allclose(np.nanmean(display.lines_[0].get_ydata()), delay)
    assert_allclose(np.mean(response.get_xlim()), delay)
    assert_allclose(4 * display.step, delay)
    assert display.gain_ax_.get_xlabel() == label
    if times.dtype.kind == "m":
        assert_allclose(display.lines_[0].get_xdata(), STEPS / 6)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "UTC+09:00", "+09:00"])
def test_date_ticks_use_time_zone(zone):
    times = pd.date_range("2024-05-01 10:00", periods=300, freq="min", tz=zone)
    display = render_display(fit_fixed_lag(pd.DataFrame(X, times)))
    # What the user adds must land at the same instants, and leave the ticks alone.
    (added,) = display.axes_[0].plot(times, np.full(300, 4))
    display.figure_.draw_without_rendering()
    assert_allclose(
        added.get_xydata(), display.lines_[0].get_xydata(), atol=1e-6, rtol=0
    )
    ticks = {t.get_text(): t.get_position() for t in display.gain_ax_.get_xticklabels()}
    assert ticks["12:00"][0] == pytest.approx(date2num(times[120]), abs=1e-6)


@pytest.mark.parametrize("form", ["column", "index", "untimed"])
def test_one_line_per_run(form):
    names, lengths = ["$a_$", "_b"], [100, 200]
    time = np.r_[:100, :200]
    table = pd.DataFrame({"run": np.repeat(names, lengths), "time": time, "x": X[:, 0]})
    table = table.assign(y=Y).sort_values("time", kind="stable")
    y = table.pop("y").to_numpy()
    if form == "column":
        model = fit_fixed_lag(table, y, group_column="run", time_column="time")
    elif form == "index":
        model = fit_fixed_lag(table.set_index(["time", "run"]), y)
    else:
        model = fit_fixed_lag(table[["run", "x"]], y, group_column="run")
    display = render_display(model)
    for lines in (display.lines_, display.gain_ax_.lines):
        for line, length in zip(lines, lengths, strict=True):
            assert_array_equal(line.get_xdata(), np.arange(length))
    legend = display.axes_[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == names
    targets, sources = get_plan_points(display)
    assert_array_equal(targets - sources, np.full(60, 4))
    _, labels = (
        render_display(model, label="estimate").axes_[0].get_legend_handles_labels()
    )
    assert labels == ["estimate"]


def test_line_breaks_only_at_long_gaps():
    table = pd.DataFrame({"t": STEPS / 2, "x": X[:, 0], "y": Y})
    table.loc[[20, *range(200, 240)]] = np.nan
    table = table.sample(frac=1, random_state=0)
    display = render_display(
        fit_fixed_lag(table[["t", "x"]], table["y"], time_column="t")
    )
    times, delays = display.lines_[0].get_xydata().T
    assert (np.diff(times) >= 0).all()
    assert_array_equal(times[np.isnan(delays)], [120])
    assert_array_equal(delays[~np.isnan(delays)], np.full(259, 2))
    assert display.axes_[0].get_ylabel() == "Delay in units of t"


def test_names_are_not_parsed_as_mathtext():
    table = pd.DataFrame({r"$\t_$": STEPS, r"$\cost_$": X[:, 0]})
    display = render_display(fit_fixed_lag(table, time_column=0))
    assert display.axes_[0].get_title() == r"$\cost_$: fixed"
    assert display.gain_ax_.get_xlabel() == r"$\t_$"


def test_impulse_response_limits_cover_signed_weights():
    weights = np.zeros(5000)
    weights[[10, 3000, 3040]] = 1e-4, -0.5, 1.5
    lags, plan = np.full(300, 3060.0), csr_array((300, 300))
    display = LagDisplay(STEPS, lags, np.arange(5000), weights, plan, "x")
    response = display.plot(Figure().subplots()).axes_[1]
    first, last = response.get_xlim()
    assert 2980 < first < 3000 < 3040 < last < 3060
    assert response.get_ylim()[0] <= -0.5
    assert display.gain_ax_ is None


def test_speed_driven_delay_is_in_sampling_steps():
    speed = np.repeat([1.0, 2.0], 150)
    sources = np.interp(speed.cumsum() - 8, speed.cumsum(), STEPS)
    y = np.interp(sources, STEPS, X[:, 0]) + np.random.default_rng(0).normal(
        0, 0.1, 300
    )
    display = render_display(LSOTRegressor(speed_column=0).fit(np.c_[speed, X], y))
    assert display.name == "x1: driven"
    assert_allclose(display.lines_[0].get_ydata()[[75, 225]], [8, 4], atol=0.3)
    assert display.axes_[1].get_title() == "Response at typical speed"


@pytest.mark.parametrize(("feature", "delay_type"), [(0, "none"), (1, "synchronous")])
def test_undelayed_feature_is_drawn_at_zero(feature, delay_type):
    other, y = np.random.default_rng(0).normal(size=(2, 300))
    display = render_display(
        LSOTRegressor(synchronous=[1]).fit(np.c_[X, other], y), feature
    )
    assert display.name == f"x{feature}: {delay_type}"
    assert_array_equal(display.lines_[0].get_ydata(), 0)


@pytest.mark.parametrize("plan", ["exact", "sinkhorn"])
def test_ot_estimator_is_drawn(plan):
    model = LSOTRegressor(100, max_lag=8, debias=False, plan=plan).fit(X[:80], Y[:80])
    display = render_display(model)
    assert_array_equal(display.lines_[0].get_ydata(), model.lags_[:, 0])
    assert_allclose(display.gain_ax_.lines[0].get_ydata(), model.coef_[0])
    assert get_plan_points(display).shape[1] >= 60


def test_curve_gain_is_labeled_factor():
    model = LSOTCurveRegressor(saturate, [3, 1], max_lag=8)
    display = render_display(model.fit(X, 3 * np.tanh(Y / 3 - 1 / 3)))
    assert display.gain_ax_.get_ylabel() == "Factor"
    assert_allclose(display.gain_ax_.lines[0].get_ydata(), 1, atol=0.1)


def test_release_0_1_model_is_drawn_without_band():
    *_, (line, _, _), (curve, _, _) = load_release("0.1.0")
    for model, step in ((line, 0.25), (curve, 1)):
        display = render_display(model)
        assert_allclose(display.lines_[0].get_ydata(), step * model.lags_[:, 0])
        assert not display.axes_[0].collections[0].get_paths()


@pytest.mark.parametrize("on_a_grid", [True, False])
def test_two_features_share_axes(model, on_a_grid):
    figure = Figure()
    boxes = [(left, 0.1, 0.2, 0.8) for left in (0.1, 0.4, 0.7)]
    axes = figure.subplots(1, 3) if on_a_grid else list(map(figure.add_axes, boxes))
    a, b = (LagDisplay.from_estimator(model, name, ax=axes) for name in "ab")
    assert a.gain_ax_ is b.gain_ax_
    assert len(a.gain_ax_.lines) == 2
    assert a.gain_ax_.get_position().y1 < axes[0].get_position().y0


def test_invalid_arguments_raise(model):
    with pytest.raises(NotFittedError):
        LagDisplay.from_estimator(LSOTRegressor())
    for feature in ("c", 2):
        with pytest.raises(ValueError, match="feature must be"):
            LagDisplay.from_estimator(model, feature)
    with pytest.raises(ValueError, match="ax must be"):
        LagDisplay.from_estimator(model, ax=Figure().subplots(2))
