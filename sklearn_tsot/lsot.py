"""LS-OT regression, for inputs that act after an unknown, time-varying delay."""

import inspect
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_tsot._lsot.base import BaseLSOT
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.response import CurveResponse, LinearResponse, Scaling
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import check_bool, check_parameter

__all__ = ["LSOTCurveRegressor", "LSOTRegressor"]

_PARAMETERS = """lam : "auto" or float, default="auto"
        Regularization of the lag: larger values let it vary more. 0 is ordinary least
        squares at the single best lag. A positive number limits the prior variance of
        a time-varying lag to ``lam * noise variance / var(y)``. "auto" sets no limit
        or, with ``debias=False``, is 1000.
    max_lag : "auto", int, timedelta or str, default="auto"
        Longest lag, in sampling steps or as a duration such as "3h". "auto" searches
        up to half the number of rows, with a penalty on long lags.
    min_lag : int, timedelta or str, default=0
        Shortest lag. A negative value lets `y` lead `X`.
    delays : {"auto", "shared", "per_feature"}, default="auto"
        Whether the features share one delay or each has its own. "auto" selects by BIC.
    synchronous : list of str or int, default=None
        Names or positions of the columns of `X` that act without delay, such as a
        holiday indicator or past values of `y`.
    baseline : {"auto", "constant"} or list of str, default="auto"
        Terms of `y` that do not depend on `X`. "auto" selects them by BIC. A list
        imposes exactly those of "trend" (linear), "season" and "level" (a local level)
        that it contains.
    alpha : float, default=0.05
        Significance level. A feature whose p-value is above it has no delay.
    debias : bool, default=True
        Whether to fit by maximum likelihood. False is :ref:`the optimal transport (OT)
        estimator <lsot_paper>` of [1]_, which overestimates the gain on noisy data and
        does not estimate the delay.
    plan : {"exact", "sinkhorn"}, default="exact"
        Transport plans of ``debias=False``: exact plans, as in the paper's second
        experiment, or descent on the Sinkhorn divergence, as in its first.
    time_column : str or int, default=None
        Name or position of a column of numbers, datetimes or text that contains each
        row's time. By default it is the one column or index level of dates or
        durations, else an index named "t", "time", "timestamp" or "step". Without one,
        rows are consecutive steps.
    group_column : str or int, default=None
        Column that identifies each row's :ref:`run <lsot_runs>`, such as a batch or a
        patient. A pandas MultiIndex of run and time is equivalent.
    speed_column : str or int, default=None
        Column of :ref:`a flow rate or speed <lsot_speed>` that determines the delay.
        Like the two columns above, it is not a feature.
    max_iter : int, default=200
        Maximum number of iterations of one optimization.
    tol : float, default=1e-4
        Convergence tolerance. An optimization stops when an iteration lowers the
        deviance by less than `tol` per row, counting at least 1,000 rows.
    verbose : bool, default=False
        Whether to show a progress bar."""

_ATTRIBUTES = """account_ : ndarray of str of shape (n_features,)
        Delay type of each feature: "fixed" (a pure delay), "spread" (a time-invariant
        impulse response over several lags), "varying" (a time-varying lag, possibly
        with such an impulse response), "driven" (a delay that depends on the speed),
        "none" (``p_values_ > alpha``, so the feature stays at the lag nearest 0) or
        "synchronous".
    p_values_ : ndarray of shape (n_features,)
        P-value of "no relation" for each feature, given the others. It allows for the
        search over lags, and is conservative. It is NaN with ``debias=False``.
    fitted_values_, residuals_ : ndarray of shape (n_samples,)
        Prediction of each training row from the inputs and its time, and `y` less that.
        Both are NaN at a row that is not an observation, and with ``debias=False``.
    delays_ : {"shared", "per_feature"}
        Whether the features share one delay.
    lag_mean_, lag_std_ : ndarray of shape (n_features,)
        Mean and standard deviation of the lag, in steps. A positive lag means that `y`
        lags `X`.
    lags_, lags_std_ : ndarray of shape (n_samples, n_features)
        Posterior mean and standard deviation of the delay at each training row,
        including the mean lag of the impulse response. They are interpolated at rows
        without a `y`.
    dead_time_, time_constant_ : ndarray of shape (n_features,)
        Dead time and time constant, in steps, of a first-order approximation of the
        response.
    gains_ : ndarray of shape (n_samples, n_features)
        Time-varying gain at each training row or, for a curve, the factor on it.
    baseline_ : ndarray of shape (n_samples,)
        Sum of the trend, the seasons, the response to the initial state, the local
        level and the run intercepts.
    periods_ : ndarray of shape (n_seasons,)
        Periods of the seasonal sinusoids, in steps.
    speed_exponent_ : float
        Exponent in ``delay ~ speed**-speed_exponent_``. It is 0 without a speed, or if
        the speed does not improve the fit.
    lag_grid_ : ndarray of shape (n_lags,)
        Integer lags of the window.
    lag_distribution_ : ndarray of shape (n_features, n_lags)
        Mean impulse response, normalized to sum to 1. Some weights may be negative.
    lag_singular_values_ : ndarray of shape (n_features, n_lags)
        Singular values of the time-by-lag posterior matrix, scaled so that their
        squares sum to 1. If the first is near 1, the delay is time-invariant.
    plans_ : list of scipy.sparse.csr_array of shape (n_samples, n_samples)
        Exact transport plan of each feature: entry ``[s, t]`` is 1 if ``y[s]`` is
        matched to ``X[t]``. A row of `X` is matched to at most three rows of `y`. The
        plans are solved on first access, or on pickling.
    min_lag_, max_lag_ : int
        First and last lag of the window, in steps.
    lam_ : float
        The `lam` that was passed or chosen, or that the most variable lag implies.
    noise_std_ : float
        Standard deviation of the noise, in the units of `y`.
    noise_autocorrelation_ : float
        Lag-1 autocorrelation of the noise, or 0 if white noise was selected.
    times_ : ndarray of shape (n_samples,) or None
        Time of each training row, if `X` had times.
    time_step_ : float, numpy.timedelta64 or None
        Typical sampling step, if `X` had times.
    n_iter_ : int
        Largest number of iterations among the selected fits.
    n_features_in_ : int
        Number of columns of `X`. It includes the time, run and speed columns, which
        ``n_features`` in the shapes above does not.
    feature_names_in_ : ndarray of shape (``n_features_in_``,)
        Names of those columns, if they are all strings."""

_PAPER = """.. [1] B. Tsakam-Sotché, "Least Squares-Optimal Transport (LS-OT)
       Regression for varying time delays", 2024."""


def _fill_docstring(cls: type) -> type:
    """Insert the docstring sections that both estimators share."""
    sections = {"parameters": _PARAMETERS, "attributes": _ATTRIBUTES, "paper": _PAPER}
    # Python 3.13 dedents docstrings, and -OO drops them.
    sections = {
        name: inspect.cleandoc(f"\n    {text}") for name, text in sections.items()
    }
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").format(**sections)
    return cls


@_fill_docstring
class LSOTRegressor(BaseLSOT):
    """Linear transfer-function regression with an unknown, time-varying delay.

    With one time step per row and an impulse response ``h``, the model is::

        y[s] = gain[s] * (h * X)[s - lag[s]] + intercept + baseline[s] + noise[s]

    A time-invariant ``h`` is a rational transfer function with a dead time, or an
    average of several. The lag may also jitter, drift or jump, as a hidden Markov
    chain. Those components, a time-varying gain, the baseline, and autoregressive,
    heavy-tailed or heteroscedastic noise are selected by BIC. As in [1]_, rows of `y`
    are matched to rows of `X` at a cost in both value and time. An exact transport plan
    also fits the noise, so by default the fit uses the soft plan whose temperature is
    the noise variance, which is maximum likelihood.

    Read more in the :ref:`User Guide <lsot>`.

    Parameters
    ----------
    {parameters}
    fit_intercept : bool, default=True
        Whether to fit an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Steady-state gain of each feature: the long-run change in `y` per unit of it,
        averaged over time. If the record shows no steady state, its error is infinite.
    intercept_ : float
        Constant term.
    standard_errors_ : ndarray of shape (n_features,) or None
        Standard errors of `coef_`, or None with ``debias=False``.
    {attributes}

    See Also
    --------
    LSOTCurveRegressor : The same model with any smooth response function.

    References
    ----------
    {paper}

    Examples
    --------
    >>> from sklearn_tsot import LSOTRegressor
    >>> from sklearn_tsot.datasets import make_lagged_regression
    >>> X, y = make_lagged_regression(lag="drift", coef=2.0, random_state=0)
    >>> model = LSOTRegressor().fit(X, y)
    >>> model.coef_.round(1), model.lag_mean_.round(), model.account_.tolist()
    (array([2.]), array([5.]), ['varying'])
    """

    def __init__(
        self,
        lam: float | str = "auto",
        *,
        max_lag: int | timedelta | str = "auto",
        min_lag: int | timedelta | str = 0,
        delays: str = "auto",
        synchronous: Sequence[str | int] | None = None,
        baseline: str | Sequence[str] = "auto",
        alpha: float = 0.05,
        debias: bool = True,
        plan: str = "exact",
        time_column: str | int | None = None,
        group_column: str | int | None = None,
        speed_column: str | int | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        verbose: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.lam = lam
        self.max_lag = max_lag
        self.min_lag = min_lag
        self.delays = delays
        self.synchronous = synchronous
        self.baseline = baseline
        self.alpha = alpha
        self.debias = debias
        self.plan = plan
        self.time_column = time_column
        self.group_column = group_column
        self.speed_column = speed_column
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.fit_intercept = fit_intercept

    def _check_response(self, X: FloatArray) -> bool:
        return check_bool(self.fit_intercept, "fit_intercept")

    def _build_response(self, x_scaling: Scaling, y_scaling: Scaling) -> LinearResponse:
        return LinearResponse(x_scaling, y_scaling, bool(self.fit_intercept))

    def _store_response(self, fitted: FittedModel, errors: FloatArray | None) -> None:
        x, y, predictor = fitted.x_scaling, fitted.y_scaling, fitted.mean_predictor
        gains, constant = (
            predictor.params[:-1].copy(),
            predictor.params[-1] + predictor.constant,
        )
        for effect in predictor.effects:
            gains[effect.columns] *= effect.gain
            constant += effect.operating_point * (1 - effect.gain)
        with np.errstate(over="ignore", invalid="ignore"):
            scale = y.scale / x.scale
            self.coef_ = gains * scale
            self.intercept_ = float(
                y.center + y.scale * constant - x.center @ self.coef_
            )
        if not np.isfinite(self.intercept_) or scale.min() < np.finfo(float).tiny:
            raise ValueError(
                "X and y differ so much in scale that a coefficient is out of the "
                "range of float64; rescale one of them."
            )
        self.gains_: FloatArray = self.gains_ * self.coef_
        self.standard_errors_ = None if errors is None else errors[:-1] * scale

    def _get_estimates(self) -> dict[str, float]:
        return dict(zip(self._get_feature_names(), self.coef_, strict=True))


@_fill_docstring
class LSOTCurveRegressor(BaseLSOT):
    """Nonlinear regression with an unknown, time-varying delay.

    The model is that of :class:`LSOTRegressor` [1]_, with ``func(X, *params)`` in place
    of the linear function. :func:`scipy.optimize.least_squares` initializes the
    parameters, which are then fitted by maximum likelihood.

    Read more in the :ref:`User Guide <lsot>`.

    Parameters
    ----------
    func : callable
        ``func(X, *params)`` maps an array of shape (n, n_features), which has no time
        column, to the n responses. Each must depend on its own row alone.
    p0 : array-like of shape (n_params,)
        Initial parameters. As in :func:`scipy.optimize.curve_fit`, the search is local.
    jac : callable, default=None
        ``jac(X, *params)`` gives the derivatives of `func` in the parameters, of
        shape (n, n_params). By default they are finite differences.
    bounds : pair of array-like, default=(-inf, inf)
        Lower and upper bounds, for all parameters or for each.
    {parameters}

    Attributes
    ----------
    params_ : ndarray of shape (n_params,)
        Fitted parameters.
    standard_errors_ : ndarray of shape (n_params,) or None
        Standard errors of `params_`, or None with ``debias=False``.
    {attributes}

    See Also
    --------
    LSOTRegressor : The same model with a linear response function.

    References
    ----------
    {paper}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_tsot import LSOTCurveRegressor
    >>> def saturation(X, height, slope):
    ...     return height * np.tanh(slope * X[:, 0])
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> sources = np.arange(1000) - rng.integers(2, 6, size=1000)
    >>> y = saturation(X[sources], 3.0, 1.5) + rng.normal(scale=0.1, size=1000)
    >>> LSOTCurveRegressor(saturation, p0=[1, 1]).fit(X, y).params_.round(1)
    array([3. , 1.5])
    """

    def __init__(
        self,
        func: Callable[..., ArrayLike],
        p0: ArrayLike,
        *,
        jac: Callable[..., ArrayLike] | None = None,
        bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
        lam: float | str = "auto",
        max_lag: int | timedelta | str = "auto",
        min_lag: int | timedelta | str = 0,
        delays: str = "auto",
        synchronous: Sequence[str | int] | None = None,
        baseline: str | Sequence[str] = "auto",
        alpha: float = 0.05,
        debias: bool = True,
        plan: str = "exact",
        time_column: str | int | None = None,
        group_column: str | int | None = None,
        speed_column: str | int | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.max_lag = max_lag
        self.min_lag = min_lag
        self.delays = delays
        self.synchronous = synchronous
        self.baseline = baseline
        self.alpha = alpha
        self.debias = debias
        self.plan = plan
        self.time_column = time_column
        self.group_column = group_column
        self.speed_column = speed_column
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.func = func
        self.p0 = p0
        self.jac = jac
        self.bounds = bounds

    def _check_response(self, X: FloatArray) -> bool:
        check_parameter(callable(self.func), "func", "callable", self.func)
        check_parameter(
            self.jac is None or callable(self.jac), "jac", "callable", self.jac
        )
        curve = self._build_response(Scaling(0, 1), Scaling(0, 1))
        X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
        functions = {"func": curve.evaluate, "jac": curve.compute_jacobian}
        for name, evaluate in functions.items():
            if not np.isfinite(evaluate(curve.initial_params, X)).all():
                raise ValueError(
                    f"{name} is not finite on all of X at p0={curve.initial_params}."
                )
        return True

    def _build_response(self, x_scaling: Scaling, y_scaling: Scaling) -> CurveResponse:
        p0 = _convert_numbers(self.p0, "p0", "a list of finite numbers")
        valid = p0.ndim == 1 and p0.size > 0 and bool(np.isfinite(p0).all())
        check_parameter(valid, "p0", "a list of finite numbers", self.p0)
        bounds = self._check_bounds(p0)
        return CurveResponse(self.func, self.jac, p0, bounds, x_scaling, y_scaling)

    def _check_bounds(self, p0: FloatArray) -> tuple[FloatArray, FloatArray]:
        expected = "a pair (lower, upper) with lower < upper, that contains p0"
        is_sequence = isinstance(self.bounds, (tuple, list, np.ndarray))
        check_parameter(
            is_sequence and len(self.bounds) == 2, "bounds", expected, self.bounds
        )
        lower, upper = (
            _convert_numbers(b, "bounds", expected, p0.shape) for b in self.bounds
        )
        valid = np.all((lower < upper) & (lower <= p0) & (p0 <= upper))
        check_parameter(bool(valid), "bounds", expected, self.bounds)
        return lower, upper

    def _store_response(self, fitted: FittedModel, errors: FloatArray | None) -> None:
        self.params_, self.standard_errors_ = fitted.mean_predictor.params, errors

    def _get_estimates(self) -> dict[str, float]:
        try:
            names = inspect.getfullargspec(self.func).args[-len(self.params_) - 1 :][1:]
        except TypeError:
            names = []
        if len(names) != len(self.params_):
            names = [f"params[{i}]" for i in range(len(self.params_))]
        return dict(zip(names, self.params_, strict=True))


def _convert_numbers(
    value: Any, name: str, expected: str, shape: tuple[int, ...] | None = None
) -> FloatArray:
    try:
        numbers = np.array(value, dtype=np.float64, ndmin=1)
        return np.broadcast_to(numbers, shape) if shape else numbers
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be {expected}; got {value!r}.") from None
