"""The rational transfer functions, against convolution and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    Denominator,
    LinearProblem,
    Signals,
    Structure,
    Term,
    fit_structure,
)
from sklearn_tsot._lsot.estimation.significance import (
    GRANGER_WIDTHS,
    _compute_granger_p_value,
)
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.observations import Observations

N_ROWS, N_LAGS = 400, 300
NUMERATOR, DENOMINATOR = [0, 0, 0.5, 0.2], np.array([1, -1.4, 0.65])
STRUCTURE = Structure((Term(0, 2, 2),), 2)


def build_problem(x, y, n_lags=N_LAGS):
    steps, ones = np.arange(float(N_ROWS)), np.ones(N_ROWS)
    observations = Observations.select(steps, np.zeros(N_ROWS, int), y[N_LAGS:], ones)
    signals = Signals(x[None], 0 * x[None], N_LAGS + np.arange(N_ROWS))
    arguments = steps, y[N_LAGS:], ones, range(n_lags), lambda stop: signals, ones[None]
    return LinearProblem(observations, *arguments, Baseline.create_empty(steps), True)


@pytest.fixture
def x(rng):
    return rng.normal(size=N_LAGS + N_ROWS)


@pytest.mark.parametrize("n_lags", [10, N_LAGS])
def test_truncated_recursion_equals_convolution(x, n_lags):
    denominator = Denominator(DENOMINATOR, build_problem(x, x, n_lags), STRUCTURE)
    expected = np.convolve(x, denominator.weights)[: len(x)]
    assert_allclose(denominator.apply(x), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["output_error", "arx", "box_jenkins"])
def test_noise_free_system_is_recovered(x, method):
    problem = build_problem(x, lfilter(NUMERATOR, DENOMINATOR, x))
    fit = fit_structure(problem, STRUCTURE._replace(method=method))
    assert_allclose(fit.denominator.polynomial, DENOMINATOR, atol=1e-6)
    assert_allclose(fit.numerators[0], NUMERATOR[2:], atol=1e-6)


def test_jacobian_matches_finite_differences(x, rng):
    problem = build_problem(x, rng.normal(size=len(x)))
    structure = STRUCTURE.add_components("initial_state")

    def fit_poles(polynomial):
        return Candidate(problem, structure, polynomial, problem.no_whitening)

    fit = fit_poles(DENOMINATOR)
    for row, step in zip(fit.build_jacobian(), 1e-6 * np.eye(3)[1:], strict=False):
        change = fit_poles(DENOMINATOR + step).build_design() - fit.build_design()
        assert_allclose(row, fit.coefficients @ change / 1e-6, atol=1e-3)


def test_granger_p_value_matches_f_test(x, rng):
    problem = build_problem(x, 0.06 * np.roll(x, 1) + rng.uniform(size=len(x)))
    null = fit_structure(problem, Structure(()))
    lagged, y = x[N_LAGS - 1 : -1], problem.y
    designs = (
        np.c_[np.ones(N_ROWS), np.roll(y, 1)],
        np.c_[np.ones(N_ROWS), np.roll(y, 1), lagged],
    )
    restricted, full = (np.linalg.lstsq(each[1:], y[1:])[1][0] for each in designs)
    n_free = N_ROWS - 4
    statistic = (restricted - full) / full * n_free
    p_value = _compute_granger_p_value(null, lagged[None, None]) / len(GRANGER_WIDTHS)
    # The correction for errors that are not white can only lower the statistic.
    assert 0.8 * statistic < stats.f.isf(p_value, 1, n_free) < statistic * (1 + 1e-6)
