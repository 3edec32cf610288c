"""Measure LS-OT's predictions and stability on real pairs, beside ridge and ARX."""

import argparse
import json
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

from harness import compute_geometric_mean, print_row

# isort: split
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from sklearn.linear_model import Ridge

from sklearn_tsot import LSOTRegressor

MAX_ROWS = 6000
TRAIN_FRACTION = 0.7
N_ONLINE_ROWS = 300


class Pair(NamedTuple):
    name: str
    X: pd.DataFrame
    y: np.ndarray
    max_lag: int  # of ridge
    gain_range: list[float] | None

    @property
    def n_train(self):
        return int(TRAIN_FRACTION * len(self.y))


def read_pairs(directory):
    for name, entry in json.loads((directory / "pairs.json").read_text()).items():
        table = pd.read_csv(directory / f"{name}.csv")[-MAX_ROWS:]
        table = table.set_axis(pd.to_timedelta(np.arange(len(table)), unit="s"))
        y = table[entry["response"]].to_numpy(float)
        yield Pair(name, table[entry["inputs"]], y, entry["max_lag"], entry["gain"])


def compute_rmse(errors):
    return float(np.sqrt(np.nanmean(errors**2)))


def build_lag_matrix(values, max_lag):
    """Return the columns of `values` at lags 0 to `max_lag`, with the start held."""
    filled = pd.DataFrame(values).ffill().bfill().to_numpy(float)
    padded = np.pad(filled, [(max_lag, 0), (0, 0)], mode="edge")
    windows = sliding_window_view(padded, max_lag + 1, axis=0)
    return windows[..., ::-1].reshape(len(filled), -1)


def predict_ridge(pair):
    """Choose the window and the penalty on the last part of the training rows."""
    train, y, n_train = pair.X[: pair.n_train], pair.y, pair.n_train
    X, n_fit = (
        (pair.X - train.mean()) / train.std(ddof=0),
        int(TRAIN_FRACTION * n_train),
    )

    def predict(n_rows, max_lag, alpha):
        design, known = (
            build_lag_matrix(X, max_lag),
            np.flatnonzero(~np.isnan(y[:n_rows])),
        )
        return Ridge(alpha).fit(design[known], y[known]).predict(design)

    windows = {max(pair.max_lag // divisor, 1) for divisor in (1, 2, 4, 8)}
    best = min(
        product(windows, np.logspace(-3, 4, 8)),
        key=lambda params: compute_rmse((predict(n_fit, *params) - y)[n_fit:n_train]),
    )
    return predict(n_train, *best)[n_train:]


def predict_arx(pair):
    """Return the simulation and the one-step predictions, with orders by BIC."""
    past, n_train, fits = build_lag_matrix(pair.y, 8), pair.n_train, []
    y, n_features = past[:, 0], pair.X.shape[1]
    orders = product((1, 2, 3, 4, 8), (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64))
    orders = [(p, q) for p, q in orders if p + (q + 1) * n_features < n_train / 5]
    rows = slice(max(orders)[0], n_train)
    for n_poles, max_lag in orders:
        lagged = build_lag_matrix(pair.X, max_lag)
        design = np.column_stack([past[:, 1 : n_poles + 1], lagged, np.ones(len(y))])
        coef = np.linalg.lstsq(design[rows], y[rows])[0]
        errors = (design @ coef - y)[rows]
        bic = len(errors) * np.log(np.mean(errors**2)) + len(coef) * np.log(len(errors))
        forcing = design[n_train:, n_poles:] @ coef[n_poles:]
        fits.append((bic, np.r_[1, -coef[:n_poles]], forcing, design[n_train:] @ coef))
    _, denominator, forcing, one_step = min(fits, key=lambda fit: fit[0])
    state = signal.lfiltic([1], denominator, y[:n_train][::-1])
    return signal.lfilter([1], denominator, forcing, zi=state)[0], one_step


def fit_training_rows(pair):
    return LSOTRegressor().fit(pair.X[: pair.n_train], pair.y[: pair.n_train])


def predict_online(model, pair):
    """Predict each of the first test rows, and then pass it to `update`."""
    predictions = []
    for index in range(pair.n_train, len(pair.y))[:N_ONLINE_ROWS]:
        row = slice(index, index + 1)
        predictions.append(model.predict(pair.X[row])[0])
        model.update(pair.X[row], pair.y[row])
    return np.array(predictions)


def measure_prediction(pairs):
    """RMSE on the last 30% over the better of ridge and ARX; one step, over ARX."""
    print_row("pair", "delay type", "RMSE ratio", "one step", "CPU seconds")
    ratios = []
    for pair in pairs:
        start, y = time.process_time(), pair.y[pair.n_train :]
        model = fit_training_rows(pair)
        seconds, (simulated, one_step) = time.process_time() - start, predict_arx(pair)
        reference = min(compute_rmse(p - y) for p in (predict_ridge(pair), simulated))
        ratio = compute_rmse(model.predict(pair.X[pair.n_train :]) - y) / reference
        online = compute_rmse(predict_online(model, pair) - y[:N_ONLINE_ROWS])
        ratios.append((ratio, online / compute_rmse((one_step - y)[:N_ONLINE_ROWS])))
        print_row(pair.name, model.account_[0], *ratios[-1], seconds)
    print_row("geometric mean", "", *map(compute_geometric_mean, np.transpose(ratios)))
    print_row("worst", "", *np.max(ratios, axis=0))


def is_stable(model, X, y):
    """Return whether a refit has the same delay type, and a gain in the interval."""
    refit, (low, high) = LSOTRegressor().fit(X, y), model.conf_int()[0]
    return refit.account_[0] == model.account_[0] and low <= refit.coef_[0] <= high


def measure_stability(pairs):
    """The first gain on all rows, and its stability under two perturbations."""
    print_row("pair", "delay type", "gain", "in range", "5% dropped", "1% noise")
    rng, results = np.random.default_rng(0), []
    for _, X, y, _, gain_range in (pairs := list(pairs)):
        model, retained = LSOTRegressor().fit(X, y), rng.random(len(y)) > 0.05
        noisy = y + 0.01 * np.nanstd(y) * rng.normal(size=len(y))
        stable = is_stable(model, X[retained], y[retained]), is_stable(model, X, noisy)
        gain, name = model.coef_[0], pairs[len(results)].name
        in_range = gain_range[0] <= gain <= gain_range[1] if gain_range else ""
        results.append(stable)
        print_row(name, model.account_[0], gain, in_range, *stable)
    print_row("fraction", "", "", "", *np.mean(results, axis=0))


if __name__ == "__main__":
    parts = {"prediction": measure_prediction, "stability": measure_stability}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with pairs.json and NAME.csv")
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    arguments = parser.parse_args()
    for name in arguments.part or parts:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        parts[name](read_pairs(arguments.directory))
