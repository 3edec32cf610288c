import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.signal import find_peaks
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from support.synthetic_series import (
    evaluate_gait,
    make_bump,
    make_bumps,
    make_warped_copies,
)

from sklearn_tsot import SoftDTWBarycenter
from sklearn_tsot.metrics import dtw_path, soft_dtw, soft_dtw_alignment
from sklearn_tsot.preprocessing import SeriesScaler

NO_PENALTIES = {"warp_penalty": 0, "time_penalty": 0}
CURVES = {
    "gait": evaluate_gait,
    "waves": lambda time: np.sin(5 * np.pi * time),
    "plateau": lambda time: np.tanh(25 * time - 8) - np.tanh(25 * time - 17),
}


def compute_max_curvature(series):
    return np.abs(np.diff(series, 2)).max()


def compute_objective(z, X, weights=None, **options):
    values = [soft_dtw(z, x, **options) / len(x) for x in X]
    return np.dot(np.ones(len(X)) if weights is None else weights, values)


@pytest.mark.parametrize("divergence", [False, True])
@pytest.mark.parametrize("band", [None, 2])
@pytest.mark.parametrize(
    "penalties", [NO_PENALTIES, {"warp_penalty": 0.4, "time_penalty": 3}]
)
def test_barycenter_is_local_minimum_of_objective(rng, divergence, band, penalties):
    X, weights = [rng.normal(size=(n, 2)) for n in (5, 7, 10)], [1, 2, 0.5]
    options = {"gamma": 1.5, "band": band, "divergence": divergence, **penalties}
    model = SoftDTWBarycenter(length=6, tol=1e-12, max_iter=3000, **options)
    model.set_params(recenter="auto" if penalties is NO_PENALTIES else False)
    barycenter = model.fit(X, sample_weight=weights).barycenter_
    assert_allclose(
        model.objective_, compute_objective(barycenter, X, weights, **options)
    )
    reference = minimize(
        lambda z: compute_objective(z.reshape(6, 2), X, weights, **options),
        barycenter.ravel(),
    )
    assert_allclose(reference.fun, model.objective_, atol=1e-7)


def test_dba_matches_reference_implementation(rng):
    X = rng.normal(size=(6, 15)).cumsum(axis=1)
    z = X.mean(axis=0)
    for _ in range(50):
        paths = [dtw_path(z, x)[0] for x in X]
        rows = np.concatenate([path[:, 0] for path in paths])
        values = np.concatenate(
            [x[path[:, 1]] for x, path in zip(X, paths, strict=True)]
        )
        z = np.bincount(rows, values) / np.bincount(rows)
    assert_allclose(SoftDTWBarycenter(solver="dba").fit(X).barycenter_, z)


def test_objective_below_dba_with_zero_gamma(rng):
    ratios = [
        SoftDTWBarycenter(0, **NO_PENALTIES).fit(X).objective_
        / SoftDTWBarycenter(solver="dba").fit(X).objective_
        for X in rng.normal(size=(8, 8, 60)).cumsum(axis=2)
    ]
    assert max(ratios) <= 1
    assert np.mean(ratios) < 0.95


@pytest.mark.parametrize("init", ["mean", "medoid", "random"])
def test_barycenter_recovers_shifted_bump_for_each_init(rng, init):
    X = make_bumps(rng, np.ones(12))
    barycenter = SoftDTWBarycenter(init=init, random_state=0).fit(X).barycenter_
    assert X.mean(axis=0).max() < 0.5
    assert 0.85 < barycenter.max() < 1.1


@pytest.mark.parametrize("gamma", [0, 0.01, 1])
def test_init_array_sets_length_and_bounds_objective(rng, gamma):
    X, init = [rng.normal(size=n) for n in (3, 4, 6)], rng.normal(size=5)
    for _ in range(3):
        model = SoftDTWBarycenter(gamma, init=init, **NO_PENALTIES).fit(X)
        assert model.barycenter_.shape == (5,)
        assert model.objective_ <= compute_objective(init, X, gamma=gamma) + 1e-12
        init = model.barycenter_


def test_sample_weight_interpolates_height_and_time():
    X = [make_bump(50, 0.3, height=1), make_bump(50, 0.7, height=2)]
    fractions = np.linspace(0, 1, 5)
    path = [SoftDTWBarycenter().fit(X, None, [1 - t, t]).barycenter_ for t in fractions]
    assert_allclose([path[0], path[-1]], X, atol=0.02)
    assert_allclose(np.max(path, axis=1), 1 + fractions, rtol=0.1)
    assert_allclose(np.argmax(path, axis=1) / 49, 0.3 + 0.4 * fractions, atol=0.02)


@pytest.mark.parametrize("gamma", ["scale", 0, 0.1])
@pytest.mark.parametrize("height", [1, 1.3])
def test_barycenter_of_two_shifted_bumps_has_one_peak(gamma, height):
    X = [make_bump(80, 0.3), make_bump(80, 0.7, height)]
    barycenter = SoftDTWBarycenter(gamma).fit(X).barycenter_
    assert len(find_peaks(barycenter, prominence=0.1)[0]) == 1


@pytest.mark.parametrize("gamma", ["scale", 0, 0.5])
def test_sample_weight_equivalent_to_repetition(rng, gamma):
    X = rng.normal(size=(4, 20)).cumsum(axis=1)
    weighted = SoftDTWBarycenter(gamma).fit(X, sample_weight=[3, 1, 1, 0])
    repeated = SoftDTWBarycenter(gamma).fit(X[[0, 0, 0, 1, 2]])
    assert_allclose(weighted.barycenter_, repeated.barycenter_, atol=1e-8)
    assert_allclose(weighted.objective_, repeated.objective_)


def test_predict_and_transform_match_barycentric_projection(rng):
    X = [rng.normal(size=(n, 2)) for n in (6, 9, 12)]
    model = SoftDTWBarycenter(0.3, warp_penalty=0.2, time_penalty=2).fit(X)
    z = model.barycenter_
    for x, predicted, transformed in zip(
        X, model.predict(X), model.transform(X), strict=True
    ):
        alignment = soft_dtw_alignment(
            x, z, gamma=0.3, warp_penalty=0.2, time_penalty=2
        )
        assert_allclose(predicted, alignment @ z / alignment.sum(axis=1)[:, None])
        assert_allclose(transformed, alignment.T @ x / alignment.sum(axis=0)[:, None])


def test_predict_preserves_nan(rng):
    X = rng.normal(size=(3, 8))
    X[0, [2, 7]] = np.nan
    assert_array_equal(np.isnan(SoftDTWBarycenter().fit(X).predict(X)), np.isnan(X))


def test_grid_search_selects_small_gamma_on_clean_data(rng):
    pipeline = make_pipeline(SeriesScaler(), SoftDTWBarycenter())
    search = GridSearchCV(pipeline, {"softdtwbarycenter__gamma": [100, 10, 0.01]}, cv=3)
    X = make_bumps(rng, np.ones(15))
    assert search.fit(X).best_params_ == {"softdtwbarycenter__gamma": 0.01}
    direct = SoftDTWBarycenter(0.01).fit(SeriesScaler().transform(X))
    assert_array_equal(search.best_estimator_[-1].barycenter_, direct.barycenter_)


def test_fit_warns_at_max_iter(rng):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        SoftDTWBarycenter(1.0, max_iter=1).fit(make_bumps(rng, np.ones(9)))


def test_loss_close_to_dba_with_small_gamma_and_mixed_shapes(rng):
    time = np.linspace(0, 1, 80)
    for _ in range(8):
        edges = np.tanh((time - rng.uniform(0.2, 0.7, size=(20, 1))) * 40)
        X = rng.choice([-1, 1], size=(20, 1)) * edges
        X += make_bumps(rng, rng.choice([0, 4], 20), 80)
        barycenter = (
            SoftDTWBarycenter(0.001 * X.var(), **NO_PENALTIES).fit(X).barycenter_
        )
        dba = SoftDTWBarycenter(solver="dba").fit(X)
        assert compute_objective(barycenter, X, gamma=0) < 1.02 * dba.objective_


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
@pytest.mark.parametrize(("heights", "noise"), [(0, 0), (0.25, 0), (0.1, 0.1)])
def test_barycenter_recovers_known_curve_with_defaults(rng, curve, heights, noise):
    X = make_warped_copies(rng, curve, heights, noise)
    truth = curve(np.linspace(0, 1, 80))
    barycenter = SoftDTWBarycenter().fit(X).barycenter_
    assert np.std(barycenter - truth) < 0.35 * np.std(X.mean(axis=0) - truth)
    assert compute_max_curvature(barycenter) < 2 * compute_max_curvature(truth)


def test_barycenter_has_no_spike_with_varying_amplitudes(rng):
    X = rng.normal(1, 0.25, size=(20, 1)) * evaluate_gait(np.linspace(0, 1, 100))
    assert compute_max_curvature(
        SoftDTWBarycenter().fit(X).barycenter_
    ) < compute_max_curvature(X)


@pytest.mark.parametrize("init", ["auto", "medoid"])
def test_recentering_moves_event_to_mean_time(init):
    times = np.r_[0.25, 0.28, 0.3, 0.3, 0.32, 0.65, 0.7]
    X = [make_bump(101, time) for time in times]
    barycenter = SoftDTWBarycenter(init=init).fit(X).barycenter_
    assert_allclose(barycenter, make_bump(101, times.mean()), atol=0.1)


def test_divergence_reduces_peak_bias_of_recentering(rng):
    X = make_bumps(rng, np.ones(20), noise=0.1)
    biased, debiased = (
        SoftDTWBarycenter(divergence=flag).fit(X) for flag in (False, True)
    )
    assert abs(debiased.barycenter_.max() - 1) < abs(biased.barycenter_.max() - 1)


@pytest.mark.parametrize("has_gap", [False, True])
def test_score_matches_center_loss_formula(rng, has_gap):
    X = rng.normal(size=(6, 20, 2)).cumsum(axis=1)
    model = SoftDTWBarycenter(9, band=1, **NO_PENALTIES).fit(X)
    z, penalty = model.barycenter_, 0.2 * X.var(axis=(0, 1)).sum()
    series, losses = [rng.normal(size=(n, 2)) for n in (12, 20, 33)], []
    for x in series:
        x[3 : 3 + 4 * has_gap] = np.nan
        times, observed = np.linspace(0, 19, len(x)), ~np.isnan(x[:, 0])
        center = np.transpose([np.interp(times, range(20), values) for values in z.T])
        matched = (center - center[observed].mean(0)) / center[observed].std(0)
        matched = matched * x[observed].std(0) + x[observed].mean(0)
        losses.append(
            soft_dtw(matched, x, gamma=0, warp_penalty=penalty)
            + np.sum((matched - center)[observed] ** 2) / observed.mean()
            + 0.1 * np.sum(np.diff(z, 2, axis=0) ** 2)
        )
    assert_allclose(model.score(series), -np.mean(losses))


@pytest.mark.parametrize(
    "grid",
    [
        {"gamma": [0, 0.3, 30, 300]},
        {"band": [0, 3, None]},
        {"warp_penalty": [0, "scale", 3000], "recenter": [False, True]},
        {"gamma": [0.3, 30, 300], "warp_penalty": [0, 30, 300], "time_penalty": [0]},
    ],
    ids=str,
)
def test_grid_search_selects_barycenter_without_spikes(rng, grid):
    X = make_warped_copies(rng, evaluate_gait, heights=0.25)
    truth = evaluate_gait(np.linspace(0, 1, 80))
    search = GridSearchCV(SoftDTWBarycenter(), grid, cv=2).fit(X)
    barycenter = search.best_estimator_.barycenter_
    assert compute_max_curvature(barycenter) < 2 * compute_max_curvature(truth)
    assert np.std(barycenter - truth) < np.std(X.mean(axis=0) - truth)


def test_dir_and_html_repr_with_multiple_channels(rng):
    pipeline = make_pipeline(SeriesScaler(), SoftDTWBarycenter())
    model = pipeline.fit(rng.normal(size=(3, 8, 2)))[-1]
    assert "barycenter_" in dir(model)
    assert "SoftDTWBarycenter" in model._repr_mimebundle_()["text/html"]
    assert "SoftDTWBarycenter" in estimator_html_repr(pipeline)


def test_get_feature_names_out_requires_one_fitted_channel(rng):
    X, model = rng.normal(size=(3, 2, 2)), SoftDTWBarycenter()
    with pytest.raises(NotFittedError):
        model.get_feature_names_out()
    names = model.fit(X[..., :1]).get_feature_names_out()
    assert names.tolist() == ["softdtwbarycenter0", "softdtwbarycenter1"]
    with pytest.raises(ValueError, match="n_channels_in_=2"):
        model.fit(X).get_feature_names_out()


@pytest.mark.parametrize("gamma", ["scale", 0])
def test_align_maps_landmarks_with_unequal_lengths_and_gaps(gamma):
    lengths, times = np.array([60, 80, 100, 80]), np.array([0.3, 0.5, 0.7, 0.4])
    X = list(map(make_bump, lengths, times))
    X[3][60:70] = np.nan
    model = SoftDTWBarycenter(gamma).fit(X)
    indices = model.align(X)
    assert (np.diff(indices) >= 0).all()
    assert_allclose(
        indices[:, model.barycenter_.argmax()], times * (lengths - 1), atol=1
    )


def test_align_preserves_spike_that_transform_averages(rng):
    X = make_bumps(rng, np.ones(12), length=80, noise=0.05)
    model = SoftDTWBarycenter().fit(X)
    x = model.barycenter_.copy()
    x[10] += 0.15
    aligned = np.interp(model.align([x])[0], range(80), x)
    assert (aligned - model.barycenter_)[:20].max() > 0.075


@pytest.mark.parametrize("length", [30, 400])
def test_max_slope_constrains_objective_and_alignment(rng, length):
    X = make_bumps(rng, np.ones(5), length)
    model = SoftDTWBarycenter(max_slope=1.2).fit(X)
    options = {name: getattr(model, f"{name}_") for name in ("gamma", *NO_PENALTIES)}
    expected = compute_objective(model.barycenter_, X, max_slope=1.2, **options)
    assert_allclose(model.objective_, expected)
    assert (model.align(X) <= 1.2 * np.arange(length) + 1e-9).all()
