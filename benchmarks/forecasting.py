"""SoftDTWRegressor on panels, against published results, and against PyTorch."""

import time
import warnings
from functools import partial

from harness import (
    NO_PENALTIES,
    compute_geometric_mean,
    find_complete_datasets,
    load_dataset,
    main,
    measure_best_time,
    print_row,
    read_published_results,
)

# isort: split
import numpy as np
import pandas as pd
import pysdtw
import torch
from pmdarima.datasets import load_ausbeer, load_austres, load_taylor, load_woolyrnq
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_squared_error
from sklearn.neural_network import MLPRegressor
from statsmodels.datasets import macrodata

from sklearn_tsot import SoftDTWBarycenter, SoftDTWRegressor
from sklearn_tsot.metrics import mean_dtw_error
from sklearn_tsot.model_selection import WindowSplit
from sklearn_tsot.preprocessing import make_windows

GAMMAS = (1.0, 0.1, 0.01, 0.001)

warnings.filterwarnings("ignore", category=ConvergenceWarning)


def cut_segments(series, n_segments, length=720):
    """Return segments from across an hourly series, each starting at the same hour."""
    values = pd.Series(series).interpolate(limit_direction="both").to_numpy()
    starts = np.linspace(0, len(values) - length, n_segments).astype(int) // 24 * 24
    return [values[start : start + length] for start in starts]


def iter_panels(arguments):
    """Yield a name, series in their own units, period, n_past, horizon and stride."""
    directory = arguments.ucr.parent / "lag"
    air = pd.read_csv(directory / "beijing_pm25.csv")
    hourly = [
        *cut_segments(air["pm25_dingling"], 6),
        *cut_segments(air["pm25_huairou"], 6),
        *cut_segments(air["wind_speed_tiantan"], 6),
        *cut_segments(load_taylor().reshape(-1, 2).mean(axis=1), 3),
    ]
    yield "hourly: air, wind, load", hourly, 24, 96, 24, 2

    covid = pd.read_csv(directory / "covid_nyc.csv")[:900]
    daily = [covid[name] for name in ("cases", "hospitalized", "deaths")]
    daily.append(pd.read_csv(directory / "gw_germany.csv")["evap_mm"][:900])
    daily.append(pd.read_csv(directory / "gw_kingstown.csv")["evap_ft"][:900])
    yield "daily: COVID, evaporation", [s.to_numpy(float) for s in daily], 7, 28, 14, 1

    economy = macrodata.load_pandas().data.drop(columns=["year", "quarter"])
    quarterly = [*economy.to_numpy().T, load_ausbeer(), load_austres(), load_woolyrnq()]
    yield "quarterly: economy", [s[~np.isnan(s)] for s in quarterly], 4, 16, 8, 1


def forecast_by_ridge(X, y, X_test):
    return RidgeCV(np.logspace(-3, 4, 8)).fit(X, y).predict(X_test)


def forecast_by_boosting(X, y, X_test, n_steps=4):
    """Train one model with the step as a feature, on `n_steps` steps of each row."""
    horizon = y.shape[1]
    rows = np.arange(len(X)).repeat(n_steps)
    steps = np.random.default_rng(0).integers(horizon, size=len(rows))
    model = HistGradientBoostingRegressor(random_state=0)
    model.fit(np.c_[X[rows], steps], y[rows, steps])
    test_steps = np.tile(np.arange(horizon), len(X_test))
    forecasts = model.predict(np.c_[X_test.repeat(horizon, axis=0), test_steps])
    return forecasts.reshape(-1, horizon)


def forecast_standardized(forecast, X, y, X_test):
    """Apply a baseline to windows that are standardized by their own past."""
    (mean, std), (test_mean, test_std) = (
        (rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True) + 1e-12)
        for rows in (X, X_test)
    )
    scaled = forecast(
        (X - mean) / std, (y - mean) / std, (X_test - test_mean) / test_std
    )
    return test_mean + test_std * scaled


def measure_cpu_time(function, *args):
    start = time.process_time()
    result = function(*args)
    return time.process_time() - start, result


def measure_panels(arguments, n_splits=3):
    """Backtests of one model for all series: mean MASE, 90% coverage, CPU seconds."""
    header = ("naive", "ridge", "boosting", "ours", "coverage")
    print_row("panel", *header, "s, ridge", "s, boosting", "s, ours")
    for name, series, period, n_past, horizon, stride in iter_panels(arguments):
        X, y, index = make_windows(
            series, n_past, horizon, stride=stride, return_index=True
        )
        scales = np.array([np.abs(s[period:] - s[:-period]).mean() for s in series])
        test_size = len(np.unique(index.cutoffs)) // 10
        rows = []
        for train, test in WindowSplit(index, n_splits, test_size=test_size).split(X):
            task = X[train], y[train], X[test]
            ridge_time, ridge = measure_cpu_time(
                forecast_standardized, forecast_by_ridge, *task
            )
            boosting_time, boosting = measure_cpu_time(
                forecast_standardized, forecast_by_boosting, *task
            )
            fit = SoftDTWRegressor(random_state=arguments.seed).fit
            fit_time, model = measure_cpu_time(fit, X[train], y[train])
            naive = X[test, -period:][:, np.arange(horizon) % period]
            errors = [
                np.mean(np.abs(forecasts - y[test]) / scales[index.ids[test], None])
                for forecasts in (naive, ridge, boosting, model.predict(X[test]))
            ]
            lower, upper = model.predict_interval(X[test])
            coverage = np.mean((lower <= y[test]) & (y[test] <= upper))
            rows.append([*errors, coverage, ridge_time, boosting_time, fit_time])
        print_row(name, *np.mean(rows, axis=0))


def load_forecast_task(arguments, name, split):
    """The first 60% of each series predicts the rest."""
    X = load_dataset(arguments, name, split)[0]
    return np.hsplit(X, [round(0.6 * X.shape[1])])


def measure_accuracy(arguments, seeds=(10, 11, 12)):
    """Mean test DTW without penalties, relative to each baseline; three seeds."""
    published_errors = read_published_results(arguments, "cuturi2017_L*", "sdtw_0.01")
    rows = []
    print_row("set", "published", "MLP", "constant")
    for name in find_complete_datasets(arguments):
        (X, y), (X_test, y_test) = (
            load_forecast_task(arguments, name, s) for s in ("TRAIN", "TEST")
        )
        make_soft_dtw_model = partial(SoftDTWRegressor, **NO_PENALTIES)
        error, mlp_error = (
            np.mean(
                [
                    mean_dtw_error(
                        y_test, make_model(random_state=s).fit(X, y).predict(X_test)
                    )
                    for s in seeds
                ]
            )
            for make_model in (make_soft_dtw_model, MLPRegressor)
        )
        constant = [
            SoftDTWBarycenter(0.001 * y.var(), **NO_PENALTIES).fit(y).barycenter_
        ] * len(y_test)
        rows.append(
            error
            / np.array(
                [published_errors[name], mlp_error, mean_dtw_error(y_test, constant)]
            )
        )
        print_row(name, *rows[-1])
    print_row("geometric mean", *map(compute_geometric_mean, np.transpose(rows)))
    print_row(f"sets lower, of {len(rows)}", *np.less(rows, 1).sum(axis=0))


def train_torch_model(X, y, n_epochs):
    X, y = torch.tensor(X), torch.tensor(y)[..., None]
    network = torch.nn.Sequential(
        torch.nn.Linear(X.shape[1], 100),
        torch.nn.ReLU(),
        torch.nn.Linear(100, y.shape[1]),
    )
    optimizer = torch.optim.Adam(network.parameters())
    soft_dtw = pysdtw.SoftDTW(gamma=0.1, use_cuda=False)
    for _ in range(n_epochs):
        for rows in torch.randperm(len(X)).split(32):
            optimizer.zero_grad()
            soft_dtw(network(X[rows])[..., None], y[rows]).mean().backward()
            optimizer.step()


def measure_speed(arguments, n_epochs=20):
    """ms per epoch on OSULeaf cut to 200 x (150 -> 100), float32, warm-started."""
    series = load_dataset(arguments, "OSULeaf")[0].astype(np.float32)
    X, y = series[:, :150].copy(), series[:, 150:250].copy()
    model = SoftDTWRegressor(
        gamma=0.1, batch_size=32, max_iter=n_epochs, warm_start=True
    )
    seconds, torch_seconds = (
        measure_best_time(model.fit, X, y)[0],
        measure_best_time(train_torch_model, X, y, n_epochs)[0],
    )
    print_row("", "ours", "PyTorch", "speed-up")
    print_row(
        "",
        1000 * seconds / n_epochs,
        1000 * torch_seconds / n_epochs,
        torch_seconds / seconds,
    )


def measure_ranks(arguments):
    """The talk's Table 3: each training loss's mean rank, by test loss and init."""
    losses = {"Euclidean": {"band": 0}} | {
        f"soft-DTW {g}": {"gamma": g} for g in GAMMAS
    }
    errors = []
    for name in find_complete_datasets(arguments):
        train, (X_test, y_test) = (
            load_forecast_task(arguments, name, s) for s in ("TRAIN", "TEST")
        )
        errors.append([])
        for params in losses.values():
            models = [
                SoftDTWRegressor(
                    init=init, max_iter=1000, random_state=0, **NO_PENALTIES, **params
                )
                for init in ("random", "euclidean")
            ]
            forecasts = [model.fit(*train).predict(X_test) for model in models]
            scores = (mean_dtw_error, mean_squared_error)
            errors[-1].append([score(y_test, f) for score in scores for f in forecasts])
    print_row("training loss", "DTW random", "DTW Eucl.", "MSE random", "MSE Eucl.")
    for name, row in zip(losses, rankdata(errors, axis=1).mean(axis=0), strict=True):
        print_row(name, *row)


if __name__ == "__main__":
    main(__doc__, measure_panels, measure_accuracy, measure_speed, measure_ranks)
