"""The base class of the LS-OT estimators, which differ in their response function."""

import warnings
from abc import ABC, abstractmethod
from copy import deepcopy
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.sparse import csr_array
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._input.regression_schema import TableSchema, find_synchronous_columns
from sklearn_tsot._input.regression_table import Rows, read_rows
from sklearn_tsot._lsot.attributes import (
    compute_implied_lam,
    compute_inference_attributes,
    compute_model_attributes,
    compute_ot_attributes,
    compute_row_attributes,
)
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.feature_selection import check_not_in_selector
from sklearn_tsot._lsot.migrations import migrate_state
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.response import Response, Scaling
from sklearn_tsot._lsot.online.history import InputHistory
from sklearn_tsot._lsot.online.new_rows import (
    NewRows,
    pack_online_state,
    solve_training_plans,
)
from sklearn_tsot._lsot.preprocessing.time_scaling import build_record
from sklearn_tsot._lsot.summary import format_summary
from sklearn_tsot._lsot.task import TrainingTask
from sklearn_tsot._lsot.training import train_model
from sklearn_tsot._lsot.transport.optimizer import TransportParams
from sklearn_tsot._lsot.transport.ot_estimator import (
    fit_ot_estimator,
    realign_by_transport,
)
from sklearn_tsot._lsot.window import choose_windows
from sklearn_tsot._utils.migrations import MigratingEstimator, State
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.threads import limit_blas_threads
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_non_negative,
    check_option,
    check_parameter,
    is_auto,
    is_finite_number,
    require_target,
    rollback_on_error,
)


class BaseLSOT(RegressorMixin, MigratingEstimator, ABC):
    """Transfer-function regression with an unknown, possibly time-varying delay."""

    lam: Any
    max_lag: Any
    min_lag: Any
    delays: str
    synchronous: Any
    baseline: Any
    alpha: float
    debias: bool
    plan: str
    max_iter: int
    tol: float
    verbose: bool
    n_features_in_: int
    standard_errors_: FloatArray | None
    lag_grid_: IndexArray
    lag_distribution_: FloatArray
    _integration_rates: FloatArray  # per unit of the gain; 0 if there is a steady state
    _step_response_errors: dict[int, FloatArray]  # likewise, from `min_lag_` on

    _added_parameters: ClassVar[State] = {
        "group_column": None,
        "speed_column": None,
        "plan": "exact",
        "baseline": "auto",
        "alpha": 0.05,
    }

    @abstractmethod
    def _build_response(self, x_scaling: Scaling, y_scaling: Scaling) -> Response:
        """Return the response function for data with these scalings."""

    @abstractmethod
    def _check_response(self, X: FloatArray) -> bool:
        """Validate the response function on `X`; return whether to center the data."""

    @abstractmethod
    def _store_response(self, fitted: FittedModel, errors: FloatArray | None) -> None:
        """Set the fitted parameters and their standard errors, in the user's units."""

    @abstractmethod
    def _get_estimates(self) -> dict[str, float]:
        """Return the parameters that `conf_int` covers, by name."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @rollback_on_error
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the response function and the delays.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, with one time step per row, and the times if there are any.
            A missing input is imputed, and the `y` of its row is still used.
        y : array-like of shape (n_samples,)
            The response. Where it is missing, the inputs of that row are still used.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each `y`. A weight of 0 is equivalent to a missing `y`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        lam = self._check_lam()
        delays = check_option(self.delays, "delays", ("auto", "shared", "per_feature"))
        debias = check_bool(self.debias, "debias")
        plan = check_option(self.plan, "plan", ("exact", "sinkhorn"))
        max_iter = check_integer(self.max_iter, "max_iter")
        tol = check_non_negative(self.tol, "tol")
        baseline, alpha = self._check_baseline(), _check_alpha(self.alpha)

        require_target(self, y)
        rows = read_rows(self, X, y, sample_weight)
        if role := next(iter(rows.schema.role_columns), None):
            check_not_in_selector(role)
        self._store_layout(rows)
        self.times_, self.time_step_ = rows.times, rows.grid.step
        has_runs = len(rows.schema.run_codes) > 1
        self._run_codes = rows.unsort(rows.runs) if has_runs else None
        delayed, columns = self._get_delayed_features(), np.arange(rows.values.shape[1])
        self._check_not_all_missing(rows.values, columns, "that is not missing")
        weights = _compute_observation_weights(rows, delayed)
        window, search_window = choose_windows(
            rows, weights, *self._check_lags(rows.grid)
        )
        if not len(delayed):
            window = search_window = range(1)
        self._check_overlap(rows, weights, delayed, window)

        centered = self._check_response(rows.values)
        for name in ("plans_", "_solve_plans"):
            self.__dict__.pop(name, None)
        with (
            make_progress_bar(self.verbose, "LS-OT", unit=" passes") as bar,
            limit_blas_threads(),
        ):
            task = TrainingTask(
                rows,
                weights,
                delayed,
                delays,
                Settings(
                    window,
                    search_window,
                    lam,
                    max_iter,
                    tol,
                    bar.update,
                    baseline,
                    alpha,
                ),
                auto_max_lag=is_auto(self.max_lag),
                response_factory=self._build_response,
                centered=centered,
            )
            converged = (
                self._fit_likelihood(task) if debias else self._fit_ot(task, plan)
            )
        if not converged:
            warnings.warn(
                f"LS-OT did not converge in max_iter={max_iter} iterations.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _store_layout(self, rows: Rows) -> None:
        # As dicts, so that a pickle names no private class.
        self._schema, self._time_grid = rows.schema._asdict(), rows.grid._asdict()

    def _fit_likelihood(self, task: TrainingTask) -> bool:
        """Fit by maximum likelihood, and return whether that converged."""
        training = train_model(task)
        fitted, solution = training.fitted, training.solution
        self._transport: dict[str, Any] | None = None
        self._model = fitted.to_dict()
        self._online_state = training.build_online_state()
        n_observations = solution.last.observations.effective_size
        n_params = len(fitted.mean_predictor.params)
        self._degrees_of_freedom = max(n_observations - n_params, 1)
        self.__dict__.update(compute_model_attributes(fitted, task.delayed))
        self.__dict__.update(compute_row_attributes(training, len(self.lag_grid_)))
        self.__dict__.update(compute_inference_attributes(training))
        errors = training.selection.standard_errors
        if training.response.additive:
            errors = np.where(np.append(self._integration_rates, 0), np.inf, errors)
        self._store_response(fitted, errors)
        lam = task.settings.lam
        self.lam_ = compute_implied_lam(fitted) if lam is None else lam

        arguments = training.response, self._online_state, task.rows, task.weights
        self._solve_plans = partial(solve_training_plans, fitted, *arguments)
        fits = [*solution.fits.values(), solution.last]
        self.n_iter_ = max(fit.n_iter for fit in fits)
        return all(fit.converged for fit in fits)

    def _fit_ot(self, task: TrainingTask, plan: str) -> bool:
        """Fit the OT estimator, and return whether that converged."""
        fit, rows = fit_ot_estimator(task, plan), task.rows
        history = InputHistory.from_training(
            build_record(rows, 1.0), has_times=rows.times is not None
        )
        self._transport, self._model = fit.transport._asdict(), fit.fitted.to_dict()
        self._online_state = pack_online_state(history, {})
        self._degrees_of_freedom = 1
        self.__dict__.update(compute_ot_attributes(task, fit))
        self._store_response(fit.fitted, None)
        return fit.result.converged

    @cached_property
    def plans_(self) -> list[csr_array]:
        """The exact transport plan of each feature, solved on first access."""
        # The fit needs no plan, and POT imports PyTorch if that is installed.
        check_is_fitted(self)
        with limit_blas_threads():
            return self._solve_plans()

    def __dir__(self) -> list[str]:
        # BaseEstimator.__dir__ and the HTML display read every listed attribute, so
        # `plans_` is listed only once it is solved.
        hidden = {"plans_"} - vars(self).keys()
        names = set(object.__dir__(self)) - hidden
        return [name for name in names if hasattr(self, name)]

    def __copy__(self) -> Self:
        # Unlike a pickle, a copy can hold the unsolved plans.
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        duplicate.__dict__.update(deepcopy(self.__dict__, memo))
        return duplicate

    def __getstate__(self) -> State:
        # A pickle holds the plans, and not the training rows that they are solved from.
        if "_solve_plans" in vars(self):
            _ = self.plans_
        state = super().__getstate__()
        return {name: state[name] for name in state if name != "_solve_plans"}

    def _migrate(self, state: State) -> State:
        return migrate_state(state)

    @rollback_on_error
    def update(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Append later rows and filter their `y`, without refitting.

        `predict` can then read their inputs and, where they have a `y`, starts from the
        filtered delay, gain, level and noise. No fitted attribute changes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs after those passed so far, with their times. The model must have
            been fitted with times; a column of row numbers in `time_column` serves.
        y : array-like of shape (n_samples,), default=None
            The response, with NaN where it is not yet known.

        Returns
        -------
        self : object
            The estimator.
        """
        check_is_fitted(self)
        is_migrated = "training_prefix" in self._online_state
        if self._time_grid["step"] is None and not is_migrated:
            raise ValueError(
                "update requires times, or predict could not tell earlier rows from "
                "later ones. Fit with an index of dates, or with a column of row "
                "numbers in time_column."
            )
        new = self._read_new_rows(X, y, append=True)
        self._online_state = new.advance_online_state()
        self._store_layout(new.rows)
        return self

    @overload
    def predict(
        self, X: ArrayLike, return_std: Literal[False] = False
    ) -> FloatArray: ...

    @overload
    def predict(
        self, X: ArrayLike, return_std: Literal[True]
    ) -> tuple[FloatArray, FloatArray]: ...

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the expected response.

        A prediction never uses the `y` of its own row or of a later one. Rows after
        those of `fit` and `update` start from the filtered delay, gain, level and
        noise. Any other row gets the average over the fitted lags and gains. Rows
        without times also get the mean baseline, and their `std` includes its variance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs. With times, earlier inputs are also read from the rows of `fit`
            and `update`. A missing input is imputed, but if no row has its lagged
            inputs, a ValueError is raised.
        return_std : bool, default=False
            Whether to also return the standard deviation of the prediction error.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The prediction for each row.
        std : ndarray of shape (n_samples,)
            The standard deviation of its error, if `return_std`.
        """
        check_bool(return_std, "return_std")
        new = self._read_new_rows(X)
        (mean, variance), (center, scale) = new.predict(), new.fitted.y_scaling
        mean = new.rows.unsort(center + scale * mean)
        if return_std:
            return mean, new.rows.unsort(scale * np.sqrt(variance))
        return mean

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of `predict`.

        Rows with a missing `y` are omitted. So are rows that have no input at the onset
        of the response, unless fewer than two would remain, because short folds would
        otherwise favor short lags.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,)
            The true response.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            The coefficient of determination.
        """
        require_target(self, y)
        new = self._read_new_rows(X, y, sample_weight)
        rows = new.rows
        weights = _compute_observation_weights(rows, np.arange(rows.values.shape[1]))
        complete = (weights > 0) & new.has_history()
        mask = complete if complete.sum() > 1 else weights > 0
        # R² is scale-invariant, and the squares of a large y would overflow.
        y_true, y_pred = new.fitted.y_scaling.standardize(rows.y), new.predict()[0]
        return float(r2_score(y_true[mask], y_pred[mask], sample_weight=weights[mask]))

    def realign(self, X: ArrayLike, y: ArrayLike) -> FloatArray:
        """Align the inputs with the rows of `y`, by an exact transport plan.

        The plan depends on `y`, so this is for analysis: scoring a model on the result
        leaks the response.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,)
            The response to align them with.

        Returns
        -------
        X_aligned : ndarray of shape (n_samples, n_features)
            The input that is matched to each row of `y`, without the time column. A row
            with no `y` or no match gets the average over the fitted lags.
        """
        require_target(self, y)
        new = self._read_new_rows(X, y)
        weights = _compute_observation_weights(new.rows, self._get_delayed_features())
        with limit_blas_threads():
            if self._transport is None:
                return new.rows.unsort(new.realign(weights))
            transport = TransportParams(**self._transport)
            aligned = realign_by_transport(
                new.fitted, transport, new.response, new.rows, weights, new.query
            )
            return new.rows.unsort(aligned)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Return confidence intervals for the coefficients, or a curve's parameters.

        They account for the uncertainty of the lags and of the model, and for
        autocorrelated noise. They are unbounded for a gain that the data cannot show.

        Parameters
        ----------
        alpha : float, default=0.05
            The significance level: one minus the confidence level.

        Returns
        -------
        intervals : ndarray of shape (n_features, 2) or (n_params, 2)
            The lower and upper limits.
        """
        check_is_fitted(self)
        _check_alpha(alpha)
        if self.standard_errors_ is None:
            raise ValueError(
                "conf_int requires debias=True; the estimates of debias=False are "
                "biased, and have no standard errors."
            )
        estimates = np.array(list(self._get_estimates().values()))
        levels = [alpha / 2, 1 - alpha / 2]
        quantiles = special.stdtrit(self._degrees_of_freedom, levels)
        return estimates[:, None] + self.standard_errors_[:, None] * quantiles

    def step_response(
        self, n_steps: int | None = None
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the response of `y` to a unit step in each feature, with a 95% band.

        The response tends to `coef_`. For a curve it is the fraction of the final
        change, and tends to 1. A time-varying lag is averaged over, and the band then
        reflects only the uncertainty of the gain. With ``debias=False`` it is NaN.

        Parameters
        ----------
        n_steps : int, default=None
            The number of steps, from that of the input's step on. By default they
            extend to `max_lag_`.

        Returns
        -------
        response, lower, upper : ndarray of shape (n_features, n_steps)
            The response, and the limits of its pointwise confidence band.
        """
        check_is_fitted(self)
        grid = self.lag_grid_
        n_steps = (
            max(grid[-1], 0) + 1
            if n_steps is None
            else check_integer(n_steps, "n_steps")
        )
        lags = np.arange(n_steps)
        fractions = np.array(
            [
                np.interp(lags, grid, row.cumsum(), left=0)
                for row in self.lag_distribution_
            ]
        )
        gains, errors = (
            getattr(self, "coef_", np.ones(len(fractions))),
            np.zeros_like(fractions),
        )
        if self.standard_errors_ is None:
            errors += np.nan
        elif hasattr(self, "coef_"):
            np.multiply(
                np.abs(fractions),
                self.standard_errors_[:, None],
                out=errors,
                where=fractions != 0,
            )
        for feature, relative in self._step_response_errors.items():
            first = FittedModel.from_dict(self._model).window.start
            errors[feature] = abs(gains[feature]) * np.interp(
                lags - first, np.arange(len(relative)), relative, left=0
            )
        response = gains[:, None] * fractions
        half_width = special.stdtrit(self._degrees_of_freedom, 0.975) * errors
        return response, response - half_width, response + half_width

    def summary(self) -> str:
        """Describe the gains, their confidence intervals, the delays and the noise.

        Returns
        -------
        summary : str
            Text to print.
        """
        check_is_fitted(self)
        return format_summary(
            self,
            FittedModel.from_dict(self._model),
            TimeGrid(**self._time_grid),
            len(self._schema["run_codes"]),
            self._get_estimates(),
            self._get_feature_names(),
        )

    def _check_lam(self) -> float | None:
        if is_auto(self.lam):
            return None
        valid = is_finite_number(self.lam) and self.lam >= 0
        check_parameter(valid, "lam", "'auto' or a finite number >= 0", self.lam)
        return float(self.lam)

    def _check_baseline(self) -> frozenset[str] | None:
        """Return the components that `baseline` imposes, or None for "auto"."""
        if isinstance(self.baseline, str) and self.baseline in ("auto", "constant"):
            return None if self.baseline == "auto" else frozenset()
        valid = isinstance(self.baseline, list | tuple) and all(
            isinstance(name, str) and name in ("trend", "season", "level")
            for name in self.baseline
        )
        expected = "'auto', 'constant', or a list of 'trend', 'season' and 'level'"
        check_parameter(valid, "baseline", expected, self.baseline)
        return frozenset(self.baseline)

    def _check_lags(self, grid: TimeGrid) -> tuple[int, int | None]:
        """Return `min_lag` and `max_lag` in steps, with None for "auto"."""
        min_lag = grid.convert_lag(self.min_lag, "min_lag")
        if is_auto(self.max_lag):
            return min_lag, None
        return min_lag, grid.convert_lag(self.max_lag, "max_lag")

    def _check_not_all_missing(
        self, X: FloatArray, columns: IndexArray, where: str
    ) -> None:
        if (all_missing := np.isnan(X[:, columns]).all(axis=0)).any():
            name = self._get_feature_names()[columns[all_missing.argmax()]]
            raise ValueError(f"Feature {name} of X has no value {where}.")

    def _check_overlap(
        self, rows: Rows, weights: FloatArray, delayed: IndexArray, window: range
    ) -> None:
        """Raise ValueError if a feature has no value within `window` of any `y`."""
        observed = rows.steps[weights > 0]
        first, last = observed.min() - window.stop, observed.max() - window.start + 1
        in_window = (rows.steps > first) & (rows.steps < last)
        where = f"in the period that y covers, at lags from {window[0]} to {window[-1]}"
        self._check_not_all_missing(rows.values[in_window], delayed, where)

    def _get_feature_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", None)
        columns = self._get_feature_columns()
        return [f"x{j}" if names is None else names[j] for j in columns]

    def _get_feature_columns(self) -> IndexArray:
        return TableSchema(**self._schema).get_feature_columns(self.n_features_in_)

    def _get_delayed_features(self) -> IndexArray:
        synchronous = find_synchronous_columns(self)
        return np.flatnonzero(~np.isin(self._get_feature_columns(), synchronous))

    def _read_new_rows(
        self, X: Any, y: Any = None, weights: Any = None, append: bool = False
    ) -> NewRows:
        check_is_fitted(self)
        schema, grid = TableSchema(**self._schema), TimeGrid(**self._time_grid)
        rows = read_rows(self, X, y, weights, schema=schema, grid=grid)
        fitted = FittedModel.from_dict(self._model)
        response = self._build_response(fitted.x_scaling, fitted.y_scaling)
        return NewRows(fitted, response, self._online_state, rows, append=append)


def _check_alpha(alpha: Any) -> float:
    check_parameter(
        is_finite_number(alpha) and 0 < alpha < 1, "alpha", "in (0, 1)", alpha
    )
    return float(alpha)


def _compute_observation_weights(rows: Rows, delayed: IndexArray) -> FloatArray:
    """Return the weights, with 0 where `y` or a synchronous feature is missing."""
    synchronous = np.delete(rows.values, delayed, axis=1)
    weights = rows.weights * ~(np.isnan(rows.y) | np.isnan(synchronous).any(axis=1))
    if not weights.any():
        raise ValueError(
            "No row is usable: each has a missing y, a sample_weight of zero or a "
            "missing synchronous feature."
        )
    return weights
