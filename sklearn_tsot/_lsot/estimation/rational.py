"""Prediction-error estimation of one rational transfer-function model.

The model is ``y = sum_j B_j(q) / A(q) * signal_j[t - dead_time_j] + regressors +
noise``. Given ``A`` it is linear, so ``A`` is found by Gauss-Newton steps with variable
projection. See Ljung, "System Identification", 1999, chapters 4 and 10.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.signal import lfilter

from sklearn_tsot._lsot.estimation.autoregression import fit_autoregression
from sklearn_tsot._lsot.estimation.linear import (
    compute_variance_inflation,
    solve_least_squares,
)
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.noise import Whitener, compute_partial_autocorrelations
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The impulse response of 1 / A is truncated where its slowest mode is this small.
TRUNCATION_LEVEL = 1e-5
# The iteration stops when the deviance falls by less than this per observation.
TOLERANCE = 1e-3
# Fits that leave less of the variance of `y` are equally exact, given the truncation.
VARIANCE_FLOOR = 10 * TRUNCATION_LEVEL**2
MAX_ITERATIONS = 12
STEP_LENGTHS = (1, 1 / 4, 1 / 16)

# The prior of a time constant falls as its inverse, beyond this fraction of the record.
SLOW_FRACTION = 0.05

# The components of a polynomial trend, and the degree to which each raises it.
TRENDS = {"trend": 1, "cubic": 3, "quintic": 5}

# The noise that the estimate assumes: white, 1 / A, or a free autoregression.
Method = Literal["output_error", "arx", "box_jenkins"]


class Term(NamedTuple):
    """A numerator. A signal has one, or several for paths with distant dead times."""

    signal: int
    dead_time: int
    n_taps: int = 1
    has_poles: bool = True

    @property
    def lags(self) -> IndexArray:
        """The lag of each tap."""
        return self.dead_time + np.arange(self.n_taps)


class Structure(NamedTuple):
    """The orders and the optional components of a candidate model."""

    terms: tuple[Term, ...]
    n_poles: int = 0
    method: Method = "output_error"
    # Keys of `LinearProblem.regressors`, "run_intercept" and "initial_state".
    components: frozenset[str] = frozenset()

    @property
    def signals(self) -> list[int]:
        """The signals that have a term, in order."""
        return sorted({term.signal for term in self.terms})

    def count_params(self, signal: int) -> int:
        """Return the number of poles and taps in the response to `signal`."""
        return self.n_poles + sum(t.n_taps for t in self.terms if t.signal == signal)

    def add_components(self, *names: str) -> "Structure":
        """Return a copy that also has these components."""
        return self._replace(components=self.components | set(names))

    def toggle_component(self, name: str) -> "Structure":
        """Return a copy with the component if this structure lacks it, else without."""
        return self._replace(components=self.components ^ {name})

    def replace_terms(self, terms: Iterable[Term]) -> "Structure":
        """Return a copy with other terms, and no poles if none of them has any."""
        terms = tuple(terms)
        has_poles = any(term.has_poles for term in terms)
        return self._replace(terms=terms, n_poles=self.n_poles * has_poles)


class Signals(NamedTuple):
    """The signals on a lattice, in time order.

    Observation ``s`` at a lag reads the point ``anchor[s] - lag``.
    """

    points: FloatArray  # (n_signals, n_points)
    imputation_variance: FloatArray
    anchor: IndexArray


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """The regression of `y` on filtered signals, static regressors and a baseline."""

    observations: Observations
    times: FloatArray
    y: FloatArray
    weight: FloatArray
    window: range
    sample_signals: Callable[[int], Signals]  # at the lags below its argument
    static: FloatArray  # (n_regressors, n_observations)
    baseline: Baseline  # gives the time scale, and the frequencies of the seasons
    allows_initial_state: bool

    @cached_property
    def regressors(self) -> dict[str, FloatArray]:
        """The regressors of each component of the baseline."""
        jacobian = self.baseline.replace_degree(5).evaluate(self.observations.steps)[1]
        # Every third row of the seasons is the derivative in a frequency.
        season = np.delete(jacobian[5:], np.s_[2::3], axis=0)
        trends = dict(zip(TRENDS, np.split(jacobian[:5], [1, 3]), strict=True))
        return trends | {"season": season}

    @cached_property
    def span(self) -> float:
        """The number of steps from the first observation of a run to the last."""
        return float(np.ptp(self.observations.steps)) + 1

    @cached_property
    def effective_size(self) -> float:
        """The sum of the weights."""
        return float(self.weight.sum())

    @cached_property
    def no_whitening(self) -> Whitener:
        """The whitening filter of white noise."""
        return Whitener(self.observations, ())

    @cached_property
    def max_pole_radius(self) -> float:
        """The radius of a mode that decays by 1% over the lag window."""
        return math.exp(-0.01 / len(self.window))

    def get_regressors(self, structure: Structure) -> FloatArray:
        """Return the unfiltered regressors of `structure`, one per row."""
        included = (v for k, v in self.regressors.items() if k in structure.components)
        return np.concatenate([self.static, *included])

    def standardize(
        self, rows: FloatArray, whitener: Whitener, structure: Structure
    ) -> FloatArray:
        """Whiten and weight `rows`, and project out any run intercepts."""
        root = np.sqrt(self.weight / whitener.variance_ratio)
        rows = whitener(rows) * root
        if "run_intercept" in structure.components:
            rows = rows - self.project_on_runs(rows, whitener.dc_gain * root)
        return rows

    def project_on_runs(self, rows: FloatArray, regressor: FloatArray) -> FloatArray:
        """Return the projection of `rows` on `regressor` within each run."""
        starts = np.flatnonzero(np.diff(self.observations.run, prepend=-1))
        slopes = np.add.reduceat(rows * regressor, starts, axis=-1)
        slopes /= np.add.reduceat(regressor**2, starts)
        return regressor * slopes.repeat(np.diff(starts, append=len(regressor)), -1)

    def compute_deviance(self, innovations: FloatArray, whitener: Whitener) -> float:
        """Return the normal deviance of standardized `innovations`, less a constant."""
        size = self.effective_size
        variance = innovations @ innovations / size + VARIANCE_FLOOR
        return size * math.log(variance) + self.weight @ np.log(whitener.variance_ratio)


class Denominator:
    """The filter ``1 / A``, made stable and truncated to the lag window."""

    def __init__(
        self, polynomial: FloatArray, problem: LinearProblem, structure: Structure
    ) -> None:
        poles = np.roots(polynomial) if len(polynomial) > 2 else -polynomial[1:]
        radii = np.abs(poles)
        if radii.max(initial=0) > problem.max_pole_radius:
            poles = poles / np.maximum(radii / problem.max_pole_radius, 1)
            polynomial = np.pad(
                np.poly(poles).real, (0, len(polynomial) - len(poles) - 1)
            )
        radius = min(radii.max(initial=TRUNCATION_LEVEL), problem.max_pole_radius)
        self.polynomial, self.time_constant = polynomial, -1 / math.log(radius)
        n_lags = math.ceil(-math.log(TRUNCATION_LEVEL) * self.time_constant)
        stops = (t.dead_time + t.n_taps for t in structure.terms)
        stop = max(stops, default=problem.window.start + 1)
        max_lags = problem.window.stop - stop + 1
        n_lags = min(n_lags + len(poles), max_lags) if len(poles) else 1
        self.stop, self.is_truncated = stop + n_lags + len(poles), n_lags == max_lags
        self.outlasts_record = self.is_truncated and n_lags > problem.span
        self.weights, self.remainder = np.eye(1, n_lags)[0], polynomial[1:]
        if len(poles):
            self.weights, self.remainder = lfilter(
                [1], polynomial, self.weights, zi=np.zeros(len(poles))
            )

    def compute_impulse_response(self, numerator: FloatArray) -> FloatArray:
        """Return the weights of ``numerator / A``."""
        weights = np.convolve(self.weights, numerator)
        # At a truncation, poles and zeros no longer cancel. Beyond the record, that
        # artifact has only shifted the intercept.
        return weights[: len(self.weights)] if self.outlasts_record else weights

    def apply(self, points: FloatArray) -> FloatArray:
        """Convolve the last axis with `weights`, in time independent of their number.

        The truncation subtracts the tail's recursion (Wang and Smith, 1997).
        """
        if len(self.polynomial) == 1:
            return points
        filtered = lfilter([1], self.polynomial, points)
        if not self.is_truncated:
            return filtered
        result = filtered.copy()
        for lag, value in enumerate(self.remainder, len(self.weights)):
            result[..., lag:] -= value * filtered[..., :-lag]
        return result


class Candidate:
    """The least-squares fit of a structure, given its poles and a whitening filter."""

    def __init__(
        self,
        problem: LinearProblem,
        structure: Structure,
        polynomial: FloatArray,
        whitener: Whitener,
    ) -> None:
        self.problem, self.structure, self.whitener = problem, structure, whitener
        self.denominator = Denominator(polynomial, problem, structure)
        design = self.build_design()
        rows = self.standardize(np.vstack([design, problem.y]))
        self.coefficients = solve_least_squares(rows)
        innovations = rows[-1] - self.coefficients @ rows[:-1]
        self.deviance = problem.compute_deviance(innovations, whitener)
        self.residual = problem.y - self.coefficients @ design
        if "run_intercept" in structure.components:
            root = np.sqrt(problem.weight)
            self.residual -= problem.project_on_runs(self.residual * root, root) / root
        sizes = [0, *(term.n_taps for term in structure.terms), self.n_initial_states]
        ends = pairwise([*accumulate(sizes), None])
        *self.numerators, self.initial_state, self.slopes = (
            self.coefficients[start:stop] for start, stop in ends
        )

    @property
    def n_initial_states(self) -> int:
        """The number of free initial states."""
        return self.structure.n_poles * ("initial_state" in self.structure.components)

    def refit(self, problem: LinearProblem) -> "Candidate":
        """Return the fit to another problem, with the same poles and noise."""
        polynomial = self.denominator.polynomial
        return Candidate(problem, self.structure, polynomial, self.whitener)

    def standardize(self, rows: FloatArray) -> FloatArray:
        """Transform `rows` so that the assumed noise is white."""
        return self.problem.standardize(rows, self.whitener, self.structure)

    def _sample_modes(self, weights: FloatArray, lags: range) -> FloatArray:
        """Return `weights` as a function of the time since the first observation."""
        elapsed = np.rint(self.problem.times - self.problem.times[0]).astype(np.intp)
        indices = elapsed - np.array(lags, dtype=np.intp)[:, None] + 1
        return np.concatenate([[0], weights, [0]]).take(indices, mode="clip")

    def build_design(self) -> FloatArray:
        """Return the regressors of the numerators, initial state and slopes."""
        denominator, blocks = self.denominator, []
        points, _, index = self.problem.sample_signals(denominator.stop)
        for term in self.structure.terms:
            signal = points[term.signal]
            filtered = denominator.apply(signal) if term.has_poles else signal
            blocks.append(filtered[index - term.lags[:, None]])
        if n_states := self.n_initial_states:
            blocks.append(self._sample_modes(denominator.weights, range(n_states)))
        return np.concatenate([*blocks, self.problem.get_regressors(self.structure)])

    def build_jacobian(self) -> FloatArray:
        """Return the derivatives of the fit in ``A``, then in `coefficients`."""
        design, denominator = self.build_design(), self.denominator
        if not (n_poles := self.structure.n_poles):
            return design
        points, _, index = self.problem.sample_signals(denominator.stop)
        forcing, first_lag = np.zeros(points.shape[1]), self.problem.window.start
        for term, numerator in zip(self.structure.terms, self.numerators, strict=True):
            if term.has_poles:
                delayed = forcing[term.dead_time - first_lag :]
                delayed += np.convolve(points[term.signal], numerator)[: len(delayed)]
        lags = first_lag + np.arange(1, n_poles + 1)[:, None]
        derivatives = denominator.apply(denominator.apply(forcing))[index - lags]
        if self.n_initial_states:
            transient = denominator.apply(self.compute_transient())
            derivatives += self._sample_modes(transient, range(1, n_poles + 1))
        return np.concatenate([-derivatives, design])

    def compute_transient(self) -> FloatArray:
        """Return the response to the initial state, from the first observation on."""
        if not self.n_initial_states:
            return np.zeros(0)
        return self.denominator.compute_impulse_response(self.initial_state)

    def compute_weights(self, signal: int) -> FloatArray:
        """Return a signal's impulse response, from the first lag of the window on."""
        window = self.problem.window
        weights = np.zeros(min(self.denominator.stop, window.stop) - window.start)
        for term, path in zip(self.structure.terms, self.numerators, strict=True):
            if term.signal == signal:
                if term.has_poles:
                    path = self.denominator.compute_impulse_response(path)
                weights[term.dead_time - window.start :][: len(path)] += path
        return weights

    @property
    def output_error(self) -> float:
        """The mean squared residual."""
        problem = self.problem
        return float(problem.weight @ self.residual**2) / problem.effective_size + 1e-14

    @cached_property
    def noise_whitener(self) -> Whitener:
        """The whitening filter of the residual."""
        observations = self.problem.observations
        pacf = fit_autoregression(self.residual, observations, self.problem.weight)
        return Whitener(observations, pacf) if pacf else self.problem.no_whitening

    @property
    def innovations(self) -> FloatArray:
        """The standardized one-step prediction errors."""
        return self.problem.standardize(
            self.residual, self.noise_whitener, self.structure
        )

    @property
    def n_frequencies(self) -> int:
        """The number of sinusoids in the baseline."""
        return len(self.problem.baseline.seasons) * (
            "season" in self.structure.components
        )

    @property
    def n_params(self) -> float:
        """The number of parameters of the mean."""
        count = len(self.coefficients) + self.structure.n_poles + self.n_frequencies
        if "run_intercept" in self.structure.components:
            count += int(np.count_nonzero(np.diff(self.problem.observations.run)))
        return count

    @property
    def prior_deviance(self) -> float:
        """The deviance of the prior on the dead times and the slowest time constant."""
        problem = self.problem
        dead_times = np.array([term.dead_time for term in self.structure.terms])
        slowness = self.denominator.time_constant / (SLOW_FRACTION * problem.span)
        deviance = 2 * math.log1p(slowness) * (self.structure.n_poles > 0)
        return deviance + compute_lag_penalty(dead_times, problem.window).sum()

    @cached_property
    def bic(self) -> float:
        """The BIC under the best autoregressive noise, whatever the method assumed."""
        problem, whitener = self.problem, self.noise_whitener
        penalty = problem.observations.bic_penalty
        deviance = problem.compute_deviance(self.innovations, whitener)
        deviance += penalty * whitener.order
        if self.structure.method == "arx":
            deviance = min(deviance, self.deviance)
        return deviance + penalty * self.n_params + self.prior_deviance


def compute_output_error_reduction(first: Candidate, second: Candidate) -> float:
    """Return the deviance by which `second` simulates better, under colored noise."""
    inflation = compute_variance_inflation(
        first.residual - second.residual, second.residual
    )
    log_ratio = math.log(first.output_error / second.output_error)
    return second.problem.effective_size * log_ratio / inflation


def find_default_lag(window: range) -> int:
    """Return the lag of `window` that is nearest 0."""
    return min(max(window[0], 0), window[-1])


def compute_lag_penalty(lags: IndexArray, window: range) -> FloatArray:
    """Return the deviance of the prior ``1 / ((d + 1) * (d + 2))``, which sums to 1.

    ``d`` is the distance from the default lag.
    """
    distance = np.abs(lags - find_default_lag(window))
    return 2 * np.log((distance + 1.0) * (distance + 2.0))


def _estimate_arx_polynomial(
    problem: LinearProblem, structure: Structure
) -> FloatArray:
    """Return ``A`` from the regression of `y` on its own past and on the signals."""
    times, n_poles = problem.times, structure.n_poles
    past = np.interp(times - np.arange(1, n_poles + 1)[:, None], times, problem.y)
    stop = max(term.dead_time + term.n_taps for term in structure.terms)
    points, _, index = problem.sample_signals(stop)
    lagged = [points[t.signal][index - t.lags[:, None]] for t in structure.terms]
    rows = np.vstack([past, *lagged, problem.get_regressors(structure), problem.y])
    rows = problem.standardize(rows, problem.no_whitening, structure)[:, n_poles:]
    return np.append(1, -solve_least_squares(rows)[:n_poles])


def fit_structure(
    problem: LinearProblem, structure: Structure, initial: FloatArray | None = None
) -> Candidate:
    """Fit `structure` from the ARX estimate of ``A``, or from `initial` if better."""
    polynomial: FloatArray = np.ones(1)
    whitener = problem.no_whitening
    if structure.n_poles:
        polynomial = _estimate_arx_polynomial(problem, structure)
    if structure.method == "arx":
        polynomial = Denominator(polynomial, problem, structure).polynomial
        pacf = compute_partial_autocorrelations(-polynomial[1:])
        whitener = Whitener(problem.observations, pacf)
        return Candidate(problem, structure, polynomial, whitener)

    fit = Candidate(problem, structure, polynomial, whitener)
    if structure.n_poles and initial is not None and len(initial) <= len(polynomial):
        padded = np.append(initial, np.zeros(len(polynomial) - len(initial)))
        other = Candidate(problem, structure, padded, whitener)
        fit = min(fit, other, key=lambda candidate: candidate.deviance)
    for _ in range(MAX_ITERATIONS):
        previous, fit = fit, _take_step(fit)
        if previous.deviance - fit.deviance < TOLERANCE * len(problem.y):
            break
    return fit


def _take_step(fit: Candidate) -> Candidate:
    """Update any noise model, and take a damped Gauss-Newton step in ``A``."""
    problem, structure, polynomial = (
        fit.problem,
        fit.structure,
        fit.denominator.polynomial,
    )
    is_white = structure.method == "output_error"
    whitener = problem.no_whitening if is_white else fit.noise_whitener
    steps: list[FloatArray | float] = [] if whitener is fit.whitener else [0.0]
    if structure.n_poles:
        rows = np.vstack([fit.build_jacobian(), fit.residual])
        rows = problem.standardize(rows, whitener, structure)
        direction = np.append(0, solve_least_squares(rows)[: structure.n_poles])
        steps = [*(length * direction for length in STEP_LENGTHS), *steps]
    for step in steps:
        trial = Candidate(problem, structure, polynomial + step, whitener)
        if trial.deviance < fit.deviance:
            return trial
    return fit
