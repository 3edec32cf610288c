"""Evaluate the soft-DTW defaults on curves, datasets and seeds not used for tuning."""

import warnings

from harness import (
    NO_PENALTIES,
    TUNING_DATASETS,
    compute_geometric_mean,
    load_dataset,
    main,
    print_row,
)

# isort: split
import numpy as np
import pandas as pd
from aeon.datasets import load_kdd_tsad_135
from pmdarima.datasets import load_sunspots, load_taylor
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import adjusted_rand_score
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import co2, elec_equip, sunspots

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans, SoftDTWRegressor
from sklearn_tsot.metrics import mean_dtw_error, pairwise_soft_dtw
from sklearn_tsot.preprocessing import make_windows

warnings.filterwarnings("ignore", category=ConvergenceWarning)


def find_held_out_datasets(arguments):
    return [name for name in arguments.sets if name not in TUNING_DATASETS]


def evaluate_bump(time, center, width):
    return np.exp(-(((time - center) / width) ** 2))


def compute_rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def compute_max_curvature(series):
    return np.nanmax(np.abs(np.diff(series, 2)), axis=-1)


def iter_curves(arguments):
    """Yield formulas, and smoothed real series, as functions on [0, 1]."""
    yield lambda t: np.sin(2 * np.pi * (t + 1.5 * t**2))
    yield lambda t: evaluate_bump(t, 0.3, 0.07) + 0.55 * evaluate_bump(t, 0.52, 0.1)
    yield lambda t: np.exp(-3 * t) * np.sin(7 * np.pi * t)
    yield (
        lambda t: (
            evaluate_bump(t, 0.2, 0.05)
            + evaluate_bump(t, 0.5, 0.05)
            - evaluate_bump(t, 0.8, 0.05)
        )
    )
    for name in ("ArrowHead", "Plane", "UMD", "SwedishLeaf"):
        series = load_dataset(arguments, name)[0][0]
        smooth = gaussian_filter1d(series, len(series) / 60, mode="nearest")
        yield CubicSpline(np.linspace(0, 1, len(series)), smooth)


def make_warped_copies(curve, rng, heights, noise, n_series=20, length=100):
    """Return copies with smooth time warps and amplitude changes, both of mean zero."""
    time, coefficients = np.linspace(0, 1, length), rng.normal(size=(n_series, 4))
    coefficients -= coefficients.mean(axis=0)
    waves = np.sin(np.pi * np.c_[[1, 2, 3]] * time) * np.c_[[0.05, 0.02, 0.01]]
    warps = np.maximum.accumulate(time + coefficients[:, :3] @ waves, axis=1)
    X = np.array([curve(np.interp(time, warp, time)) for warp in warps])
    noise_values = noise * curve(time).std() * rng.normal(size=X.shape)
    return X * (1 + heights * coefficients[:, 3:]) + noise_values


def measure_known_curves(arguments):
    """RMSE relative to the Euclidean mean's, and max curvature relative to the true."""
    kinds = {"warped": (0, 0), "and rescaled": (0.25, 0), "and noisy": (0, 0.15)}
    rng = np.random.default_rng(arguments.seed)
    print_row(
        "copies", "default", "curvature", "no penalty", "curvature", "DBA", "curvature"
    )
    for kind, stds in (kinds | {"all three": (0.25, 0.15)}).items():
        errors, curvatures = [], []
        for curve in [*iter_curves(arguments)] * 3:
            X, truth = (
                make_warped_copies(curve, rng, *stds),
                curve(np.linspace(0, 1, 100)),
            )
            models = [
                SoftDTWBarycenter(),
                SoftDTWBarycenter(0.001 * X.var(), **NO_PENALTIES),
                SoftDTWBarycenter(solver="dba"),
            ]
            barycenters = [model.fit(X).barycenter_ for model in models]
            errors.append(
                [
                    compute_rms(z - truth) / compute_rms(X.mean(axis=0) - truth)
                    for z in barycenters
                ]
            )
            curvatures.append(
                compute_max_curvature(np.array(barycenters))
                / compute_max_curvature(truth)
            )
        mean_errors = map(compute_geometric_mean, np.transpose(errors))
        print_row(
            kind, *np.ravel([[*mean_errors], np.max(curvatures, axis=0)], order="F")
        )


def measure_clusters(arguments, n_draws=3):
    """Adjusted Rand index, and the centers' max curvature over the median series'."""
    rows = []
    print_row("set", "ARI", "curvature", "no penalty", "curvature")
    for name in find_held_out_datasets(arguments):
        X, y = load_dataset(arguments, name)
        # Downsample long series by block means, to limit the run time.
        block = -(-X.shape[1] // 200)
        X = X[:, : X.shape[1] // block * block].reshape(len(X), -1, block).mean(axis=2)
        scores = []
        for seed in range(arguments.seed, arguments.seed + n_draws):
            indices = np.random.default_rng(seed).permutation(len(X))[:100]
            for options in ({}, NO_PENALTIES):
                model = SoftDTWKMeans(len(set(y)), random_state=seed, **options)
                curvatures = compute_max_curvature(
                    model.fit(X[indices]).cluster_centers_
                )
                scores.append(adjusted_rand_score(y[indices], model.labels_))
                scores.append(curvatures.max() / np.median(compute_max_curvature(X)))
        rows.append(np.reshape(scores, (n_draws, 4)).mean(axis=0))
        print_row(name, *rows[-1])
    print_row("mean", *np.mean(rows, axis=0))


def compute_forecasts(X, y, X_test, seed):
    """Forecast by SoftDTWRegressor, ridge, and MLPs with and without early stopping."""
    X, X_test = (inputs.reshape(len(inputs), -1) for inputs in (X, X_test))
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13)))
    networks = [
        TransformedTargetRegressor(
            make_pipeline(
                StandardScaler(),
                MLPRegressor(early_stopping=early_stopping, random_state=seed),
            ),
            transformer=StandardScaler(),
        )
        for early_stopping in (True, False)
    ]
    models = [SoftDTWRegressor(random_state=seed), ridge, *networks]
    return [model.fit(X, y).predict(X_test) for model in models]


def compute_errors(truth, forecasts):
    timing = np.abs(forecasts.argmax(axis=1) - truth.argmax(axis=1)).mean()
    return np.array(
        [compute_rms(forecasts - truth), timing, mean_dtw_error(truth, forecasts)]
    )


def iter_held_out_tasks(arguments):
    """Yield a name, a series, its covariates, n_past, horizon and stride."""
    data_directory = arguments.ucr.parent / "lag"
    air = pd.read_csv(data_directory / "beijing_pm25.csv")[17000:]
    yield "load, half-hourly", load_taylor()[2016:], None, 96, 48, 1
    yield "PM2.5, Dingling", air["pm25_dingling"], None, 48, 24, 4
    yield "PM2.5, Huairou", air["pm25_huairou"], air["wind_speed_tiantan"], 48, 24, 4
    yield "CO2, weekly", co2.load_pandas().data["co2"], None, 52, 26, 1
    yield "blood pressure", load_kdd_tsad_135()[0], None, 200, 60, 5


def iter_tuning_tasks(arguments):
    """Yield the same tuples for some of the series used to tune the defaults."""
    river = pd.read_csv(arguments.ucr.parent / "lag" / "wye_rain_flow.csv")[8760:]
    yield "river flow", river["flow_mm"], None, 48, 24, 3
    yield "river flow, with rain", river["flow_mm"], river["rain_mm"], 24, 12, 3
    yield (
        "sunspots, yearly",
        sunspots.load_pandas().data["SUNACTIVITY"],
        None,
        22,
        11,
        1,
    )
    yield "orders, monthly", elec_equip.load_pandas().data.squeeze(), None, 24, 12, 1
    yield "sunspots, monthly", load_sunspots(), None, 132, 60, 2


def measure_forecasts(arguments):
    """Errors on the last 30%, relative to the baseline with the lowest RMSE."""
    for iter_tasks in (iter_held_out_tasks, iter_tuning_tasks):
        compare_forecasts(iter_tasks(arguments), arguments.seed)


def compare_forecasts(tasks, seed):
    rows = []
    print_row(
        "series", "baseline", "RMSE", "peak time", "DTW", "DTW / ridge", "end jump"
    )
    for name, series, covariates, n_past, horizon, stride in tasks:
        X, y = make_windows(
            series, n_past, horizon, covariates=covariates, stride=stride
        )
        test = slice(split_index := int(0.7 * len(X)), None)
        train = slice(split_index - (horizon - 1) // stride)
        forecasts = compute_forecasts(X[train], y[train], X[test], seed)
        errors, *baselines = (compute_errors(y[test], y_pred) for y_pred in forecasts)
        best = int(np.argmin([rmse for rmse, *_ in baselines]))
        # The larger of the first and last increments, over the target's mean increment.
        jump = np.abs(np.diff(forecasts[0])).mean(axis=0)[[0, -1]].max()
        jump /= np.abs(np.diff(y[test])).mean()
        rows.append([*errors / baselines[best], errors[2] / baselines[0][2], jump])
        print_row(name, "MLP" if best else "ridge", *rows[-1])
    print_row("geometric mean", "", *map(compute_geometric_mean, np.transpose(rows)))


def measure_pulses(arguments, n_rows=600, n_train=420):
    """Forecast a pulse that repeats with jitter: errors relative to the best MLP's."""
    rng, rows = np.random.default_rng(arguments.seed), []
    print_row("horizon, width, jitter", "DTW", "peak time", "height", "MLP's height")
    for horizon, width, jitter in [(30, 2, 2), (50, 2, 4), (60, 4, 5), (24, 1.2, 2.5)]:
        heights, times = rng.uniform([0.5, 0.3], [2, 0.7], (n_rows, 2)).T[..., None]
        X, y = (
            heights * evaluate_bump(np.arange(horizon), times * horizon + delay, width)
            + rng.normal(0, 0.03, (n_rows, horizon))
            for delay in (0, rng.normal(0, jitter, (n_rows, 1)))
        )
        forecast, _, *networks = compute_forecasts(
            X[:n_train], y[:n_train], X[n_train:], arguments.seed
        )
        truth = y[n_train:]
        network = min(networks, key=lambda y_pred: compute_rms(y_pred - truth))
        _, timing, error = compute_errors(truth, forecast) / compute_errors(
            truth, network
        )
        peaks = np.max([forecast, network], axis=2)
        rows.append([error, timing, *(peaks / truth.max(axis=1)).mean(axis=1)])
        print_row(f"{horizon}, {width}, {jitter}", *rows[-1])
    print_row("geometric mean", *map(compute_geometric_mean, np.transpose(rows)))


def measure_gaps(arguments):
    """1-NN accuracy in a 10% band, when every series misses 20% of its time steps."""
    rng, rows = np.random.default_rng(arguments.seed), []

    def add_missing_values(X, scattered):
        indices = rng.permuted(np.tile(np.arange(X.shape[1]), (len(X), 1)), axis=1)
        if not scattered:
            indices = np.arange(X.shape[1]) - rng.integers(
                0.8 * X.shape[1], size=(len(X), 1)
            )
        return np.where((indices >= 0) & (indices < X.shape[1] // 5), np.nan, X)

    print_row("set", "complete", "one gap", "dropped", "scattered", "dropped")
    for name in find_held_out_datasets(arguments):
        X, y = load_dataset(arguments, name)
        X_test, y_test = load_dataset(arguments, name, "TEST")
        X, y, X_test, y_test = X[:150], y[:150], X_test[:150], y_test[:150]
        if np.isnan(X).any():
            continue
        sets = [(X_test, X)]
        for scattered in (False, True):
            sets.append([add_missing_values(split, scattered) for split in (X_test, X)])
            sets.append([[x[~np.isnan(x)] for x in split] for split in sets[-1]])
        matrices = (pairwise_soft_dtw(*pair, gamma=0, band=0.1) for pair in sets)
        rows.append([np.mean(y[D.argmin(axis=1)] == y_test) for D in matrices])
        print_row(name, *rows[-1])
    print_row("mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main(
        __doc__,
        measure_known_curves,
        measure_clusters,
        measure_forecasts,
        measure_pulses,
        measure_gaps,
    )
