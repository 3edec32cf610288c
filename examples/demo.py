"""Grid-search four estimators, compare them with baselines, and save a figure."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from aeon.datasets import (
    load_gunpoint,
    load_italy_power_demand,
    load_pickup_gesture_wiimoteZ,
)
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_tsot import (
    LSOTRegressor,
    SoftDTWBarycenter,
    SoftDTWKMeans,
    SoftDTWRegressor,
)
from sklearn_tsot.datasets import make_lagged_regression
from sklearn_tsot.metrics import mean_dtw_error
from sklearn_tsot.preprocessing import SeriesScaler

GAMMAS = [0.03, 0.3, 3.0]


def run_grid_search(scaler, model, name, values, *data, cv=3):
    """Return a GridSearchCV of the pipeline, fitted with the estimator's own score."""
    pipeline = Pipeline([("scale", scaler), ("model", model)])
    return GridSearchCV(pipeline, {f"model__{name}": values}, cv=cv).fit(*data)


def report_result(search, score, baseline_name, baseline_score, ax):
    """Print a row of the table, and title the panel."""
    name = type(search.best_estimator_[-1]).__name__
    ((parameter, value),) = search.best_params_.items()
    chosen = f"{parameter.removeprefix('model__')}={value}"
    row = f"{name:<19}{chosen:<18}{score:>9.3f}"
    print(f"{row}   {baseline_name:<18}{baseline_score:>9.3f}")
    ax.set_title(f"{name}({chosen})")
    ax.legend()


def run_barycenter(ax):
    """Average one person's gestures; the score is the estimator's own."""
    X, people = load_pickup_gesture_wiimoteZ()
    X = [x[0] for x, person in zip(X, people, strict=True) if person == people[1]]
    train, test = X[::2], X[1::2]
    search = run_grid_search(
        SeriesScaler(), SoftDTWBarycenter(), "gamma", GAMMAS, train
    )
    mean = make_pipeline(SeriesScaler(), SoftDTWBarycenter(band=0)).fit(train)
    barycenter = search.best_estimator_[-1].barycenter_
    for x in SeriesScaler().transform(test):
        ax.plot(np.linspace(0, len(barycenter) - 1, len(x)), x, color="0.85")
    ax.plot(mean[-1].barycenter_, "--", color="C1", label="mean")
    ax.plot(barycenter, color="C0", label="barycenter")
    report_result(search, search.score(test), "mean", mean.score(test), ax)


def run_kmeans(train, test, ax):
    """Cluster daily power demand; score by the negative mean DTW to the centers."""
    model = SoftDTWKMeans(2, random_state=0)
    search = run_grid_search(SeriesScaler(), model, "gamma", GAMMAS, train)
    baseline = KMeans(2, random_state=0).fit(train)
    ax.plot(test[:40].T, color="0.85")
    ax.plot(baseline.cluster_centers_.T, "--", color="C1", label=["KMeans", "_"])
    centers = search.best_estimator_[-1].cluster_centers_
    ax.plot(centers.T, color="C0", label=["soft-DTW", "_"])
    error = mean_dtw_error(test, centers[search.predict(test)])
    baseline_centers = baseline.cluster_centers_[baseline.predict(test)]
    baseline_error = mean_dtw_error(test, baseline_centers)
    report_result(search, -error, "KMeans", -baseline_error, ax)


def run_forecaster(train, test, ax, n_past=90):
    """Forecast the end of a movement from its start; score by the negative DTW."""
    data = train[:, :n_past], train[:, n_past:]
    model = SoftDTWRegressor(random_state=0)
    search = run_grid_search(
        StandardScaler(), model, "time_penalty", [3, 30, 300], *data
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        baseline = MLPRegressor(random_state=0).fit(*data).predict(test[:, :n_past])
    future = range(n_past, test.shape[1])
    ax.plot(test[0], color="0.6", label="truth")
    ax.plot(future, baseline[0], "--", color="C1", label="MLPRegressor")
    ax.plot(future, search.predict(test[:1, :n_past])[0], color="C0", label="soft-DTW")
    error = mean_dtw_error(test[:, n_past:], search.predict(test[:, :n_past]))
    report_result(
        search, -error, "MLPRegressor", -mean_dtw_error(test[:, n_past:], baseline), ax
    )


def run_lsot(ax, n_train=700):
    """Regress on a simulated input whose delay jitters; the score is R²."""
    X, y = make_lagged_regression(1000, lag="narrow_jitter", random_state=0)
    model, lams = LSOTRegressor(max_lag=12), [0, 10, 100, 1000]
    data = X[:n_train], y[:n_train]
    search = run_grid_search(
        StandardScaler(), model, "lam", lams, *data, cv=TimeSeriesSplit(3)
    )
    baseline = LinearRegression().fit(*data)
    ax.plot(y[n_train:][-80:], color="0.6", label="truth")
    ax.plot(
        baseline.predict(X[n_train:])[-80:], "--", color="C1", label="LinearRegression"
    )
    ax.plot(search.predict(X[n_train:])[-80:], color="C0", label="LS-OT")
    scores = [fitted.score(X[n_train:], y[n_train:]) for fitted in (search, baseline)]
    report_result(search, scores[0], "LinearRegression", scores[1], ax)


def load_splits(loader):
    """Return the training and test series of a UCR dataset that aeon ships."""
    splits = (loader(split, return_type="numpy2d")[0] for split in ("train", "test"))
    return [SeriesScaler().transform(X) for X in splits]


if __name__ == "__main__":
    figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
    print("Held-out scores; higher is better.")
    print(f"{'estimator':<19}{'chosen':<18}{'score':>9}   {'baseline':<18}{'score':>9}")
    run_barycenter(axes[0, 0])
    run_kmeans(*load_splits(load_italy_power_demand), axes[0, 1])
    run_forecaster(*load_splits(load_gunpoint), axes[1, 0])
    run_lsot(axes[1, 1])
    figure.savefig("demo.png", dpi=100)
    print("Saved demo.png")
