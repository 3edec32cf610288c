"""Measure LS-OT regression against least squares and a distributed lag."""

import argparse
import itertools
import resource
import sys
from collections import defaultdict
from pathlib import Path

from harness import compute_geometric_mean, measure_best_time, print_row, time_call

# isort: split
import numpy as np
import ot
import statsmodels.api as sm
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.process_experiments import EXPERIMENTS, is_correct

MAX_LAG = 12
SLOPE = 2.0
INPUTS = ("white", "ar1", "smooth")
LAGS = ("none", "fixed", "narrow_jitter", "wide_jitter", "drift", "jumps")
NOISES = (0.1, 0.3, 1.0)
NUISANCES = {
    "none": {},
    "1% outliers": {"outliers": 0.01},
    "local level": {"baseline": "wander"},
    "gain doubles": {"gain_change": 2},
    "all three": {"outliers": 0.01, "baseline": "wander", "gain_change": 2},
}


def simulate_samples(
    arguments, inputs, lag, noise, n_samples=500, n_features=1, **options
):
    """Yield X, y and the true lags, from seeds that no other scenario uses."""
    name = repr((inputs, lag, noise, n_samples, options)).encode()
    for repeat in range(arguments.repeats):
        yield make_lagged_regression(
            n_samples,
            n_features,
            inputs=inputs,
            lag=lag,
            fractional=inputs == "smooth",
            noise=noise,
            return_truth=True,
            random_state=np.random.RandomState([arguments.seed, repeat, *name]),
            **options,
        )[:3]


def build_lag_matrix(X):
    return sm.add_constant(sliding_window_view(X[:, 0], MAX_LAG + 1), prepend=False)


def fit_distributed_lag(X, y):
    """Return the summed slopes on all lags, and the width of their 95% interval."""
    fit = sm.OLS(y[MAX_LAG:], build_lag_matrix(X)).fit(
        cov_type="HAC", cov_kwds={"maxlags": 8}
    )
    total = np.r_[np.ones(MAX_LAG + 1), 0]
    return total @ fit.params, 2 * 1.96 * np.sqrt(total @ fit.cov_params() @ total)


def fit_lsot(X, y, **options):
    return LSOTRegressor(**options).fit(X, y)


def compute_rmse(slopes, truth=SLOPE):
    return float(np.sqrt(np.mean((np.array(slopes) - truth) ** 2)))


def compare_estimators(samples):
    """Return each metric of LS-OT and of the distributed lag, for each sample."""
    results = defaultdict(list)
    for X, y, lags in samples:
        model, (gain, width) = fit_lsot(X, y), fit_distributed_lag(X, y)
        low, high = model.conf_int()[0]
        metrics = {
            "slope": model.coef_[0],
            "distributed": gain,
            "covered": low <= SLOPE <= high,
            "width": (high - low) / width,
            "lag error": np.abs(model.lags_ - lags).mean(),
            "squared lag error": np.mean((model.lags_ - lags) ** 2),
            "delay type": model.account_[0],
        }
        for name, value in metrics.items():
            results[name].append(value)
    results = {name: np.array(values) for name, values in results.items()}
    return results | {
        "ratio": compute_rmse(results["slope"]) / compute_rmse(results["distributed"])
    }


def summarize_accuracy(rows):
    """Return the mean and the worst RMSE ratio, and the same for the coverage."""
    ratios = [row["ratio"] for row in rows]
    coverage = [row["covered"].mean() for row in rows]
    return compute_geometric_mean(ratios), max(ratios), np.mean(coverage), min(coverage)


def print_results(results):
    """Print a row for each kind of lag in `results`, and one for all."""
    print_row(
        "lag", "RMSE ratio", "worst", "coverage", "worst", "width ratio", "varying"
    )
    for lag in (*LAGS, "all"):
        rows = [row for key, row in results.items() if lag in (key[1], "all")]
        print_row(
            lag,
            *summarize_accuracy(rows),
            compute_geometric_mean([row["width"] for row in rows]),
            np.mean([row["delay type"] == "varying" for row in rows]),
        )


def measure_scenarios(arguments):
    """LS-OT over the distributed lag, with white noise."""
    keys = itertools.product(INPUTS, LAGS, NOISES)
    results = {
        key: compare_estimators(simulate_samples(arguments, *key)) for key in keys
    }
    print_results(results)
    print_row("\nmean error of lags_, noise 0.3", *INPUTS)
    for lag in ("drift", "jumps"):
        print_row(lag, *(results[x, lag, 0.3]["lag error"].mean() for x in INPUTS))


def measure_autocorrelated(arguments):
    """LS-OT over the distributed lag, with AR(0.9) noise."""
    print_results(
        {
            key: compare_estimators(
                simulate_samples(arguments, *key, noise_autocorrelation=0.9)
            )
            for key in itertools.product(INPUTS, LAGS, (0.3, 1.0))
        }
    )


def measure_impulse_responses(arguments):
    """LS-OT over the distributed lag for an impulse response that decays by 0.6."""
    kernel, rng = 0.6 ** np.arange(MAX_LAG + 1), np.random.default_rng(arguments.seed)
    print_row("noise", "RMSE ratio", "worst", "coverage", "worst")
    for noise in NOISES[1:]:
        rows = [
            compare_estimators(
                (
                    X,
                    lfilter(kernel, kernel.sum(), y)
                    + rng.normal(0, SLOPE * noise, len(y)),
                    0,
                )
                for X, y, _ in simulate_samples(arguments, inputs, "none", 0)
            )
            for inputs in INPUTS
        ]
        print_row(noise, *summarize_accuracy(rows))


def measure_methods(arguments):
    """The slope's mean and RMSE in % of the truth, on an AR(1) input."""
    estimators = {
        "OLS": lambda X, y: np.polyfit(X[:, 0], y, 1)[0],
        "best lag": lambda X, y: fit_lsot(X, y, lam=0).coef_[0],
        "distributed": lambda X, y: fit_distributed_lag(X, y)[0],
        "exact": lambda X, y: fit_lsot(X, y, debias=False).coef_[0],
        "Sinkhorn": lambda X, y: fit_lsot(X, y, debias=False, plan="sinkhorn").coef_[0],
        "default": lambda X, y: fit_lsot(X, y).coef_[0],
    }
    print_row("lag, noise", *estimators)
    # The first two rows are the settings of the paper's Figures 4 and 5.
    for lag, noise in [
        ("wide_jitter", 0.1),
        ("narrow_jitter", 0.1),
        ("narrow_jitter", 1.0),
        ("drift", 0.3),
        ("jumps", 0.3),
        ("none", 1.0),
    ]:
        samples = list(simulate_samples(arguments, "ar1", lag, noise))
        cells = []
        for estimate in estimators.values():
            slopes = [100 * estimate(X, y) / SLOPE for X, y, _ in samples]
            cells.append(f"{np.mean(slopes):.0f} / {compute_rmse(slopes, 100):.1f}")
        print_row(f"{lag}, {noise}", *cells)


def measure_nuisances(arguments):
    """A drift on 1,000 steps: the gain's RMSE in %, the delay's, and the coverage."""
    print_row(
        "smoothing, nuisance", "gain", "worst", "delay", "worst", "coverage", "worst"
    )
    for smoothing, name in itertools.product((0, 2, 5), NUISANCES):
        options = NUISANCES[name] | {"smoothing": smoothing}
        rows = [
            compare_estimators(
                simulate_samples(arguments, inputs, "drift", 0.3, 1000, **options)
            )
            for inputs in INPUTS
        ]
        gains = [100 * compute_rmse(row["slope"]) / SLOPE for row in rows]
        delays = [np.sqrt(row["squared lag error"].mean()) for row in rows]
        errors = (reduce(x) for x in (gains, delays) for reduce in (np.mean, max))
        print_row(f"{smoothing}, {name}", *errors, *summarize_accuracy(rows)[2:])


def measure_unrelated(arguments):
    """Independent series of 1,000 steps: the false positive rate of a relation."""
    rng, time = np.random.default_rng(arguments.seed), np.arange(1000)

    def sample_ar1(rho=0.0):
        return lfilter([(1 - rho**2) ** 0.5], [1, -rho], rng.normal(size=1000))

    def sample_sinusoid(period):
        return np.sin(2 * np.pi * (time / period + rng.uniform()))

    kinds = {
        "white": sample_ar1,
        "AR(0.95)": lambda: sample_ar1(0.95),
        "random walks": lambda: sample_ar1().cumsum(),
        "random walks with drift": lambda: (sample_ar1() + 0.3).cumsum(),
        "trends": lambda: time / 200 + sample_ar1(0.5),
        "growth": lambda: np.exp(time / 1000 * rng.uniform(2, 5) + sample_ar1() / 20),
        "cumulative sums": lambda: np.exp(sample_ar1(0.9)).cumsum(),
        "daily season": lambda: sample_sinusoid(24) + 0.3 * sample_ar1(),
        "days and weeks": lambda: (
            3 * sample_sinusoid(24).clip(0)
            + sample_sinusoid(168)
            + 0.3 * sample_ar1(0.8)
        ),
    }
    for kind, sample in kinds.items():
        fits = (fit_lsot(sample()[:, None], sample()) for _ in range(arguments.repeats))
        print_row(kind, np.mean([fit.account_[0] != "none" for fit in fits]))


def measure_experiments(arguments):
    """Plain experiments: the fraction with the known answer, and the coverage."""
    print_row("experiment", "correct", "coverage")
    for name, simulate_experiment in EXPERIMENTS.items():
        results = []
        for repeat in range(arguments.repeats):
            case = simulate_experiment(np.random.default_rng([arguments.seed, repeat]))
            model = fit_lsot(case.X, case.y)
            low, high = model.conf_int()[0]
            results.append((is_correct(model, case), low <= case.gain <= high))
        print_row(name, *np.mean(results, axis=0))


def measure_search(arguments):
    """A grid search over lam: the slope's error in %, and the fraction with lam > 0."""
    model, grid = LSOTRegressor(max_lag=MAX_LAG), {"lam": [0, 0.1, 1, 10, 100, 1000]}
    print_row("lag", "median error", "within 10%", "lam > 0")
    for lag in LAGS[1:]:
        fits = [
            GridSearchCV(model, grid, cv=TimeSeriesSplit(3)).fit(X, y).best_estimator_
            for X, y, _ in itertools.islice(
                simulate_samples(arguments, "ar1", lag, 0.3), 30
            )
        ]
        errors = np.array([100 * abs(fit.coef_[0] / SLOPE - 1) for fit in fits])
        transport = np.mean([fit.lam > 0 for fit in fits])
        print_row(lag, np.median(errors), np.mean(errors < 10), transport)


def saturate(X, height, slope):
    return height * np.tanh(slope * X[:, 0])


def measure_extensions(arguments):
    """The worst errors of separate delays and of a curve, on 2,000 steps."""
    slopes, means = [], []
    for X, y, lags in simulate_samples(
        arguments, "ar1", ["drift", "jumps"], 0.2, 2000, 2
    ):
        model = LSOTRegressor().fit(X, y)
        slopes.append(100 * np.abs(model.coef_ / SLOPE - 1).max())
        means.append(np.abs(model.lag_mean_ - lags.mean(axis=0)).max())
    print_row("separate delays: slope in %", max(slopes))
    print_row("separate delays: mean lag", max(means))

    errors, truth = [], np.array([3.0, 1.5])
    rng = np.random.default_rng(arguments.seed)
    for X, y, _ in simulate_samples(
        arguments, "ar1", "wide_jitter", 0, 2000, coef=1, intercept=0
    ):
        y = saturate(y[:, None], *truth)
        y += rng.normal(scale=0.1 * y.std(), size=len(y))
        model = LSOTCurveRegressor(saturate, p0=[1, 1]).fit(X, y)
        errors.append(100 * np.abs(model.params_ / truth - 1).max())
    print_row("curve: parameters in %", max(errors))


def measure_online(arguments):
    """R² of one-step predictions under drift, and milliseconds per row of update."""
    print_row("rows fitted", "no update", "R²", "update", "predict")
    for n_rows in (1000, 100_000):
        X, y, _ = next(simulate_samples(arguments, "ar1", "drift", 0.3, n_rows + 1000))
        X = np.column_stack([X, np.arange(len(y))])
        model = LSOTRegressor(time_column=1).fit(X[:n_rows], y[:n_rows])
        r2_without_update, steps = r2_score(y[n_rows:], model.predict(X[n_rows:])), []
        model.update(X[n_rows : n_rows + 1], y[n_rows : n_rows + 1])
        for row in (slice(i, i + 1) for i in range(n_rows + 1, len(y))):
            seconds, (prediction,) = time_call(model.predict, X[row])
            steps.append(
                (prediction, time_call(model.update, X[row], y[row])[0], seconds)
            )
        predictions, *seconds = np.transpose(steps)
        score = r2_score(y[n_rows + 1 :], predictions)
        print_row(
            n_rows, r2_without_update, score, *(1000 * np.median(seconds, axis=1))
        )


def measure_speed(arguments):
    """Seconds for a fit on 5,000 steps, with its plans too, and for one dense plan."""
    print_row("lag, autocorrelation", "fit", "with plans_", "dense plan", "ratio")
    for lag, rho in [("fixed", 0), ("wide_jitter", 0), ("drift", 0), ("drift", 0.9)]:
        samples = simulate_samples(
            arguments, "ar1", lag, 0.3, 5000, noise_autocorrelation=rho
        )
        X, y, _ = next(samples)
        seconds, model = measure_best_time(fit_lsot, X, y)
        with_plans = measure_best_time(lambda X, y: fit_lsot(X, y).plans_, X, y)[0]
        steps = np.arange(len(y))
        cost = (y[:, None] - X @ model.coef_ - model.intercept_) ** 2 / y.var()
        cost += (steps[:, None] - steps) ** 2 / 10
        dense = time_call(ot.emd, [], [], cost, numItermax=10**9)[0]
        print_row(f"{lag}, {rho}", seconds, with_plans, dense, dense / seconds)


def measure_scaling(arguments):
    """Seconds for a fit by rows and by features, and the peak memory so far in GB."""
    for n_samples in (10**3, 10**4, 10**5, 10**6):
        X, y, _ = next(
            simulate_samples(arguments, "ar1", "wide_jitter", 0.3, n_samples)
        )
        repeats = 3 if n_samples < 10**6 else 1
        seconds = measure_best_time(fit_lsot, X, y, repeats=repeats)[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print_row(f"{n_samples:,} rows", seconds, peak)
    print_row("\nmax_lag on 20,000 rows", "seconds")
    X, y, _ = next(simulate_samples(arguments, "ar1", "drift", 0.3, 20_000))
    for max_lag in (30, 300, 3000):
        print_row(max_lag, measure_best_time(fit_lsot, X, y, max_lag=max_lag)[0])
    print_row("\nfeatures on 2,000 rows", "shared drift", "each fixed", "each varying")
    for count in (1, 4, 16, 30):
        separate = (["fixed", "none"] * count, ["drift", "jumps"] * count)
        lags = "drift", *(kinds[:count] for kinds in separate)
        samples = (
            next(simulate_samples(arguments, "ar1", lag, 0.1, 2000, count))
            for lag in lags
        )
        print_row(count, *(measure_best_time(fit_lsot, X, y)[0] for X, y, _ in samples))


if __name__ == "__main__":
    parts = (
        measure_scaling,
        measure_speed,
        measure_online,
        measure_scenarios,
        measure_autocorrelated,
        measure_impulse_responses,
        measure_nuisances,
        measure_methods,
        measure_unrelated,
        measure_experiments,
        measure_search,
        measure_extensions,
    )
    parts = {part.__name__.removeprefix("measure_"): part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    parser.add_argument("--repeats", type=int, default=100, help="for each scenario")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.part or parts:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        parts[name](arguments)
