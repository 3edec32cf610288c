"""Measure LS-OT on real series, against ridge and windowed cross-correlation."""

import argparse
from pathlib import Path

from harness import print_row, time_call

# isort: split
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from sklearn_tsot import LSOTRegressor

TIME_INVARIANT_PAIRS = {
    "gas_furnace": ("gas_rate", "co2"),
    "hair_dryer": ("voltage", "temperature"),
    "heat_exchanger": ("flow_rate", "outlet_temperature"),
    "wye_rain_flow": ("rain_mm", "flow_mm"),
    "debutanizer": ("u5", "butane"),
    "beijing_pm25": ("pm25_dingling", "pm25_tiantan"),
    "covid_nyc": ("cases", "deaths"),
}
TIME_VARYING_PAIRS = [
    ("solar_wind_mms", "x", "y"),
    ("solar_wind_mms", "x_by", "y_by"),
    ("solar_ace_omni", "x", "y"),
    ("sewer_malmo", "x", "y"),
    ("heat_network_ait", "x", "y"),
]
RIDGE_LAGS = (12, 24, 48, 96)
WINDOWS = (30, 60, 120, 240)


def load_table(directory, name):
    return pd.read_csv(next(directory.rglob(f"{name}.csv")))


def build_lag_matrix(x, max_lag):
    filled = x.ffill().bfill()
    shifted = [
        filled.shift(lag, fill_value=filled.iloc[0]) for lag in range(max_lag + 1)
    ]
    return np.column_stack(shifted)


def make_ridge():
    return RidgeCV(np.logspace(-3, 5, 17))


def predict_held_out(table, x, y, **options):
    """Fit the first 70%. Return the model, the rest of y, and the predictions of it."""
    split = int(0.7 * len(table))
    is_train, known = np.arange(len(table)) < split, table[y].notna().to_numpy()
    X = table[[x, *options.values()]].rename_axis("step")
    model = LSOTRegressor(**options).fit(X[is_train], table[y][is_train])
    baselines = []
    for max_lag in (lags for lags in RIDGE_LAGS if lags < split / 4):
        lagged = build_lag_matrix(table[x] / table[x].std(), max_lag)
        train = is_train & known & (np.arange(len(table)) >= max_lag)
        fitted = make_ridge().fit(lagged[train], table[y][train])
        baselines.append(fitted.predict(lagged[~is_train & known]))
    return (
        model,
        table[y][~is_train & known],
        model.predict(X)[~is_train & known],
        baselines,
    )


def measure_time_invariant(directory):
    """R² on the last 30%: LS-OT, and ridge at its worst and its best number of lags."""
    print_row("series", "delay type", "LS-OT", "worst ridge", "best ridge")
    for name, columns in TIME_INVARIANT_PAIRS.items():
        model, y, lsot, baselines = predict_held_out(
            load_table(directory, name), *columns
        )
        scores = [r2_score(y, baseline) for baseline in baselines]
        print_row(name, model.account_[0], r2_score(y, lsot), min(scores), max(scores))


def estimate_windowed_lags(x, y, window, max_lag):
    """Return the lag of the highest correlation in a window about each row."""
    rolling = y.rolling(window, min_periods=window // 2, center=True)
    table = pd.DataFrame({lag: rolling.corr(x.shift(lag)) for lag in range(max_lag)})
    return table.dropna(how="all").idxmax(axis=1).reindex(y.index)


def measure_time_varying(directory):
    """Correlation of the delay with the reference; the baseline at its best window."""
    print_row("series", "delay type", "gain", "LS-OT", "windowed", "seconds")
    for name, x, y in TIME_VARYING_PAIRS:
        table = load_table(directory, name)
        seconds, model = time_call(LSOTRegressor().fit, table[[x]], table[y])
        reference = table["ref_delay"].where(table[y].notna())
        max_lag = 2 * int(reference.quantile(0.95)) + 2
        baseline = max(
            reference.corr(estimate_windowed_lags(table[x], table[y], window, max_lag))
            for window in WINDOWS
        )
        lags = pd.Series(model.lags_[:, 0])
        lsot = reference.corr(lags) if lags.nunique() > 1 else "constant"
        print_row(
            f"{name}, {x}", model.account_[0], model.coef_[0], lsot, baseline, seconds
        )


def sample_lagged_inlet(run):
    """Return a run's inlet at 96 lags of 10 s, for ridge."""
    times = run["time"].to_numpy()[:, None] - 10 * np.arange(96)
    return np.interp(times, run["time"], run["x"])


def measure_pipe(directory):
    """Each run's delay without the flow, and its RMSE when left out, with the flow."""
    table, runs = (
        load_table(directory, "pipe_liege"),
        {"time_column": "time", "group_column": "run"},
    )
    without_speed = LSOTRegressor(**runs).fit(table[["time", "run", "x"]], table["y"])
    table["delay"] = without_speed.lags_[:, 0] * without_speed.time_step_
    model = LSOTRegressor(speed_column="driver", **runs)
    X, y = table[["time", "run", "x", "driver"]], table["y"]
    lagged = np.vstack(
        [sample_lagged_inlet(run) for _, run in table.groupby("run", sort=False)]
    )
    print_row("run", "delay / ref", "gain", "LS-OT", "ridge")
    for name, run in table.groupby("run"):
        others = (table["run"] != name).to_numpy()
        lsot = model.fit(X[others], y[others]).predict(X[~others])
        baseline = make_ridge().fit(lagged[others], y[others]).predict(lagged[~others])
        arrived = run["time"] > run["ref_water_s"]
        errors = (
            ((p - run["y"])[arrived] ** 2).mean() ** 0.5 for p in (lsot, baseline)
        )
        ratio = (run["delay"] / run["ref_thermal_s"]).mean()
        print_row(name, ratio, model.coef_[0], *errors)


def measure_sewer(directory):
    """RMSE on the last 30% with the flow as the speed, and that of the best ridge."""
    table = load_table(directory, "sewer_malmo")
    model, y, lsot, baselines = predict_held_out(table, "x", "y", speed_column="driver")
    lsot, *baselines = (((p - y) ** 2).mean() ** 0.5 for p in (lsot, *baselines))
    print_row("", "exponent", "LS-OT", "ridge", "ratio")
    print_row(
        "sewer_malmo",
        model.speed_exponent_,
        lsot,
        min(baselines),
        lsot / min(baselines),
    )


if __name__ == "__main__":
    parts = measure_time_varying, measure_time_invariant, measure_pipe, measure_sewer
    parts = {part.__name__.removeprefix("measure_"): part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains the CSV files")
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    arguments = parser.parse_args()
    for name in arguments.part or parts:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        parts[name](arguments.directory)
