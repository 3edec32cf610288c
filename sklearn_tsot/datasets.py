"""Simulated series whose response lags behind its input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_non_negative,
    check_option,
    check_parameter,
    is_finite_number,
    validate_random_state,
)

__all__ = ["make_lagged_regression"]

_INPUTS = ("white", "ar1", "smooth")
_LAGS = ("none", "fixed", "narrow_jitter", "wide_jitter", "drift", "jumps")
_BASELINES = ("trend", "season", "wander")
_MAX_JITTER = 12
# Steps simulated before the first row, so that every row has lagged inputs.
_BURN_IN = 100


def make_lagged_regression(
    n_samples: int = 500,
    n_features: int = 1,
    *,
    inputs: str = "ar1",
    lag: str | list[str] = "narrow_jitter",
    fractional: bool = False,
    coef: ArrayLike = 2.0,
    intercept: float = 1.0,
    noise: float = 0.3,
    noise_autocorrelation: float = 0.0,
    smoothing: float = 0.0,
    outliers: float = 0.0,
    baseline: str | None = None,
    gain_change: float = 1.0,
    return_truth: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[FloatArray, ...]:
    """Simulate a linear response that follows its inputs with a varying delay.

    This extends the generator of [1]_::

        y[s] = intercept + sum(coef[j] * X[s - lags[s, j], j] for j in features) + noise

    with optional first-order filtering, outliers, a baseline and a time-varying gain.

    Parameters
    ----------
    n_samples : int, default=500
        The number of time steps.
    n_features : int, default=1
        The number of inputs. They are independent, with variance 1.
    inputs : {"white", "ar1", "smooth"}, default="ar1"
        White noise, an AR(1) process with coefficient 0.8, or white noise under a
        Gaussian filter with standard deviation 2.
    lag : str or list of str, default="narrow_jitter"
        One delay that all features share, or a list with a delay for each.

        - ``"none"``: 0.
        - ``"fixed"``: 4.
        - ``"narrow_jitter"``: ``abs(N(0, 1.5**2))``, independent at each step.
        - ``"wide_jitter"``: ``abs(N(0, 4**2))`` likewise. Both are capped at 12.
        - ``"drift"``: ``5 + 4 * sin``, over two periods.
        - ``"jumps"``: ten equal segments, each with a lag between 0 and 9.
    fractional : bool, default=False
        Whether lags fall between steps, where a cubic spline gives the input.
        Otherwise they are rounded.
    coef : float or array-like of shape (n_features,), default=2.0
        The true coefficients.
    intercept : float, default=1.0
        The true intercept.
    noise : float, default=0.3
        The standard deviation of the noise, as a multiple of the signal's.
    noise_autocorrelation : float, default=0.0
        The coefficient of the AR(1) noise, between -1 and 1.
    smoothing : float, default=0.0
        The time constant, in steps, of a first-order filter on each input. The true
        lags include its mean delay.
    outliers : float, default=0.0
        The fraction of `y` that is shifted by 5 to 15 signal standard deviations.
    baseline : {"trend", "season", "wander"}, default=None
        A term with the signal's standard deviation: a linear trend, a sinusoid of
        period 24 with one harmonic, or a smoothed random walk.
    gain_change : float, default=1.0
        The ratio of the last row's gain to the first's. The gain changes linearly,
        and `coef` is its mean.
    return_truth : bool, default=False
        Whether to return the true lags and coefficients too.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The inputs, with a time step in each row.
    y : ndarray of shape (n_samples,)
        The response.
    lags : ndarray of shape (n_samples, n_features)
        The true lags, if `return_truth`.
    coef : ndarray of shape (n_features,)
        The true coefficients, if `return_truth`.

    References
    ----------
    .. [1] B. Tsakam-Sotché, "Least Squares-Optimal Transport (LS-OT) Regression for
       varying time delays", 2024.

    Examples
    --------
    >>> from sklearn_tsot.datasets import make_lagged_regression
    >>> X, y = make_lagged_regression(lag="fixed", noise=0, random_state=0)
    >>> bool(abs(y[4:] - (1 + 2 * X[:-4, 0])).max() < 1e-12)
    True
    """
    n_samples = check_integer(n_samples, "n_samples")
    n_features = check_integer(n_features, "n_features")
    check_option(inputs, "inputs", _INPUTS)
    check_non_negative(noise, "noise")
    check_parameter(
        is_finite_number(intercept), "intercept", "a finite number", intercept
    )
    rho = noise_autocorrelation
    check_parameter(
        is_finite_number(rho) and abs(rho) < 1,
        "noise_autocorrelation",
        "in (-1, 1)",
        rho,
    )
    coef = np.array(_broadcast_to_features(coef, "coef", n_features))
    check_parameter(all(map(is_finite_number, coef)), "coef", "finite numbers", coef)
    check_non_negative(smoothing, "smoothing")
    check_parameter(
        is_finite_number(outliers) and 0 <= outliers <= 1,
        "outliers",
        "in [0, 1]",
        outliers,
    )
    check_parameter(
        is_finite_number(gain_change) and gain_change > 0,
        "gain_change",
        "a number > 0",
        gain_change,
    )
    rng = validate_random_state(random_state)

    length = _BURN_IN + n_samples
    X = np.column_stack([_sample_input(inputs, length, rng) for _ in range(n_features)])
    if isinstance(lag, str):
        paths = [_sample_lag(lag, n_samples, rng)] * n_features
    else:
        kinds = _broadcast_to_features(lag, "lag", n_features)
        paths = [_sample_lag(kind, n_samples, rng) for kind in kinds]
    lags = np.column_stack(paths)
    if not check_bool(fractional, "fractional"):
        lags = lags.round()

    steps, pole = np.arange(length), np.exp(-1 / smoothing) if smoothing else 0.0
    signal = np.zeros(n_samples)
    for x, path, gain in zip(X.T, lags.T, coef, strict=True):
        filtered = lfilter([1 - pole], [1, -pole], x)
        signal += gain * CubicSpline(steps, filtered)(steps[_BURN_IN:] - path)
    lags = lags + pole / (1 - pole)
    signal_std = np.linalg.norm(coef) * (
        _compute_filtered_std(inputs, pole) if smoothing else 1
    )
    ramp = np.linspace(1, gain_change, n_samples)
    y = intercept + ramp / ramp.mean() * signal
    y += noise * signal_std * _sample_ar1(rho, n_samples, rng)
    if baseline is not None:
        y += signal_std * _sample_baseline(baseline, n_samples, rng)
    if n_outliers := round(outliers * n_samples):
        errors = rng.uniform(5, 15, n_outliers) * rng.choice([-1, 1], n_outliers)
        y[rng.choice(n_samples, n_outliers, replace=False)] += signal_std * errors
    if check_bool(return_truth, "return_truth"):
        return X[_BURN_IN:], y, lags, coef.astype(np.float64)
    return X[_BURN_IN:], y


def _broadcast_to_features(value: Any, name: str, n_features: int) -> list[Any]:
    valid = np.shape(value) in ((), (n_features,))
    check_parameter(
        valid, name, f"one value, or one for each of {n_features} features", value
    )
    return list(np.broadcast_to(value, n_features))


def _sample_ar1(rho: float, length: int, rng: np.random.RandomState) -> FloatArray:
    innovations = rng.standard_normal(length)
    innovations[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1.0], [1.0, -rho], innovations)


def _sample_input(kind: str, length: int, rng: np.random.RandomState) -> FloatArray:
    x = _sample_ar1(0.8 if kind == "ar1" else 0.0, length, rng)
    if kind == "smooth":
        x = gaussian_filter1d(x, 2.0)
    return (x - x.mean()) / x.std()


def _compute_filtered_std(kind: str, pole: float) -> float:
    """Return the standard deviation of an input after the first-order filter."""
    lags = np.arange(1, 200)
    autocorrelations = {
        "white": 0 * lags,
        "ar1": 0.8**lags,
        "smooth": np.exp(-(lags**2) / 16),
    }
    return np.sqrt(
        (1 - pole) / (1 + pole) * (1 + 2 * pole**lags @ autocorrelations[kind])
    )


def _sample_baseline(kind: str, length: int, rng: np.random.RandomState) -> FloatArray:
    steps = np.arange(length, dtype=np.float64)
    match check_option(kind, "baseline", _BASELINES):
        case "trend":
            values = steps
        case "season":
            angle = 2 * np.pi * (steps / 24 + rng.uniform())
            values = np.sin(angle) + 0.4 * np.sin(2 * angle + 1)
        case _:
            values = gaussian_filter1d(rng.standard_normal(length).cumsum(), 5.0)
    return (values - values.mean()) / (values.std() or 1)


def _sample_lag(kind: str, length: int, rng: np.random.RandomState) -> FloatArray:
    progress = np.arange(length) / length
    match check_option(kind, "lag", _LAGS):
        case "narrow_jitter" | "wide_jitter":
            std = 1.5 if kind == "narrow_jitter" else 4.0
            return np.minimum(np.abs(rng.normal(0, std, length)), _MAX_JITTER)
        case "drift":
            return 5 + 4 * np.sin(4 * np.pi * progress)
        case "jumps":
            return rng.uniform(0, 9, 10)[(10 * progress).astype(int)]
        case _:
            return np.full(length, 4.0 if kind == "fixed" else 0.0)
