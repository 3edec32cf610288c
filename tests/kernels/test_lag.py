"""The lag HMM against enumeration, and the Kalman filter against linear algebra."""

import _thread
import itertools
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

from sklearn_tsot._kernels import lag as kernel
from sklearn_tsot._kernels import machine
from sklearn_tsot._lsot.model.lag_hmm import LagHMM
from sklearn_tsot._lsot.model.noise import get_deviance_constant
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.state_space import GaussMarkovState, KalmanFilter

STEPS, RUNS = np.array([0.0, 1, 2, 5, 0]), np.array([0, 0, 0, 0, 1])
OBSERVATIONS = Observations.select(STEPS, RUNS, np.zeros(5), np.ones(5))
OFFSETS = np.array([9, 8, 7, 4, 0])
HMMS = {
    "drift": LagHMM(range(3), 0.8, 1.2, 0.4, 0.1),
    "paired": LagHMM(range(3), 0.8, 1.2, 0.4, 1.0, is_jitter=True, pairwise=True),
}


@pytest.fixture(params=machine.get_instruction_sets(), autouse=True)
def every_lag_variant(request, monkeypatch):
    monkeypatch.setattr(kernel, "build", kernel.load_passes(request.param))


def sample_inputs(rng, student_t):
    return {
        "signal": rng.normal(size=12),
        "imputation_variance": rng.uniform(size=12) * (rng.uniform(size=12) < 0.4),
        "offsets": OFFSETS,
        "taps": np.array([[1, 0], [1, -0.7], [1, -0.3]]),
        "filter_index": np.array([0, 1, 1, 2, 0]),
        "y": rng.normal(size=5),
        "gain": rng.uniform(0.5, 1.5, 5),
        "variance": rng.uniform(0.2, 1, 5),
        "student_t": student_t,
        "n_lags": 3,
    }


def infer_posterior(hmm, inputs):
    return hmm.infer_posterior(kernel.build.Innovations(**inputs), 12, OBSERVATIONS)


def make_transition_matrix(hmm, gap):
    (step_probability,), (reset_probability,) = hmm.compute_transition_probabilities(
        np.array([gap])
    )
    random_walk = step_probability / 2 * (np.eye(3, k=1) + np.eye(3, k=-1))
    random_walk += np.diag(1 - random_walk.sum(axis=1))
    return (1 - reset_probability) * random_walk + reset_probability * hmm.prior


def enumerate_paths(hmm, inputs):
    """Return the likelihood of the observations, and each one's lag posterior."""
    distribution = stats.t(4) if inputs["student_t"] else stats.norm()
    total, posterior = 0, np.zeros((5, 3))
    transitions = [
        make_transition_matrix(hmm, gap)
        for gap in OBSERVATIONS.gaps[OBSERVATIONS.gap_index]
    ]
    for path in itertools.product(range(3), repeat=5):
        weight, scores = 1, []
        for s, lag in enumerate(path):
            previous_lag = path[s - 1] if hmm.pairwise else lag
            indices = [OFFSETS[s] + lag, OFFSETS[s - 1] + previous_lag]
            taps = inputs["gain"][s] * inputs["taps"][inputs["filter_index"][s]]
            scale = np.sqrt(
                inputs["variance"][s] + taps**2 @ inputs["imputation_variance"][indices]
            )
            scores.append((inputs["y"][s] - taps @ inputs["signal"][indices]) / scale)
            weight *= transitions[s][path[s - 1], lag] / scale
        weight *= distribution.pdf(scores).prod()
        total += weight
        posterior[range(5), path] += weight
    return total, posterior / total


@pytest.mark.parametrize("student_t", [False, True])
@pytest.mark.parametrize("hmm", HMMS.values(), ids=HMMS)
def test_likelihood_and_posterior_match_enumeration(rng, hmm, student_t):
    inputs = sample_inputs(rng, student_t)
    total, table = enumerate_paths(hmm, inputs)
    posterior = infer_posterior(hmm, inputs)
    log_likelihood = (
        np.log(posterior.likelihood).sum() - 5 * get_deviance_constant(student_t) / 2
    )
    assert log_likelihood == pytest.approx(np.log(total), abs=1e-7)
    assert_allclose(posterior.probabilities, table, atol=1e-7)


@pytest.mark.parametrize("student_t", [False, True])
@pytest.mark.parametrize("hmm", HMMS.values(), ids=HMMS)
def test_moments_match_likelihood_gradient(rng, hmm, student_t):
    inputs = sample_inputs(rng, student_t)

    def differentiate(name):
        def compute_log_likelihood(values):
            return np.log(
                infer_posterior(hmm, inputs | {name: values}).likelihood
            ).sum()

        return approx_fprime(inputs[name], compute_log_likelihood, 1e-7)

    posterior = infer_posterior(hmm, inputs)
    moments = posterior.moments
    assert_allclose(posterior.gradient, differentiate("signal"), atol=1e-5)
    assert_allclose(-moments.error, differentiate("y"), atol=1e-5)
    assert_allclose(
        (moments.squared_standardized_error - moments.precision) / 2,
        differentiate("variance"),
        atol=1e-5,
    )


def test_transition_counts_match_likelihood_gradient(rng):
    hmm, inputs = HMMS["drift"], sample_inputs(rng, False)
    observations = Observations.select(
        np.arange(5.0), np.zeros(5, int), np.zeros(5), np.ones(5)
    )

    def compute_posterior(probabilities):
        modified = replace(
            hmm, step_probability=probabilities[0], reset_probability=probabilities[1]
        )
        return modified.infer_posterior(
            kernel.build.Innovations(**inputs), 12, observations
        )

    derivatives = approx_fprime(
        [0.4, 0.1], lambda c: np.log(compute_posterior(c).likelihood).sum()
    )
    posterior = compute_posterior([0.4, 0.1])
    n_stays, n_resets = (
        posterior.stay_probability[1:].sum(),
        posterior.reset_probability[1:].sum(),
    )
    n_steps = 4 - n_stays - n_resets
    expected = n_steps / 0.4 - n_stays / 0.6, n_resets / 0.1 - (4 - n_resets) / 0.9
    assert_allclose(derivatives, expected, atol=1e-5)


def test_per_run_posterior_is_product_of_densities(rng):
    hmm, density = replace(HMMS["drift"], per_run=True), rng.uniform(size=(5, 3))
    table = np.empty((5, 3))
    likelihood = hmm.smooth(density, OBSERVATIONS, table)[0]
    joint = hmm.prior * [density[:4].prod(axis=0), density[4]]
    assert_allclose(table[[3, 4]], joint / joint.sum(axis=1, keepdims=True))
    assert likelihood.prod() == pytest.approx(joint.sum(axis=1).prod())


@pytest.mark.parametrize("n_lags", [1, 7, 8, 21])
def test_filters_match_correlate(rng, n_lags):
    values, weights, out = rng.normal(size=40), rng.normal(size=n_lags), np.empty(5)
    expected = np.correlate(values, weights)[OFFSETS]
    kernel.build.apply_filter(values, OFFSETS, weights, out)
    assert_allclose(out, expected)
    kernel.build.average_over_lags(values, OFFSETS, np.tile(weights, (5, 1)), out)
    assert_allclose(out, expected)


def test_kalman_smoother_matches_gaussian_process(rng):
    states = [
        GaussMarkovState(2.0, np.inf, np.zeros(5)),
        GaussMarkovState(0.7, 3.0, np.zeros(5)),
    ]
    design, weight, y = (
        rng.normal(size=(2, 5)),
        rng.uniform(1, 3, 5),
        rng.normal(size=5),
    )
    distances, same_run = np.abs(STEPS[:, None] - STEPS), RUNS[:, None] == RUNS
    priors = [
        s.variance * np.exp(-distances / s.correlation_time) * same_run for s in states
    ]
    covariance = sum(
        np.outer(z, z) * prior for z, prior in zip(design, priors, strict=True)
    )
    inverse = np.linalg.inv(covariance + np.diag(1 / weight))

    kalman = KalmanFilter(OBSERVATIONS, states, design, weight)
    log_determinant = -np.linalg.slogdet(inverse / weight)[1]
    assert kalman.compute_deviance(y) == pytest.approx(
        y @ inverse @ y + log_determinant
    )
    paths, leverage = kalman.smooth(y)
    assert_allclose(paths, np.einsum("kij,kj->ki", priors, design * (inverse @ y)))
    assert_allclose(leverage, np.diag(covariance @ inverse))
    fitted = [replace(s, path=path) for s, path in zip(states, paths, strict=True)]
    residual_deviance = weight @ (y - (design * paths).sum(axis=0)) ** 2
    prior = sum(state.compute_prior_deviance(OBSERVATIONS) for state in fitted)
    assert residual_deviance + prior == pytest.approx(y @ inverse @ y)


@pytest.fixture
def default_sigint_handler():
    """Install the handler that Python omits if SIGINT is ignored, as under nohup."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_sigint_handler")
def test_keyboard_interrupt_stops_forward_pass():
    n_observations, n_lags = 20_000, 200
    ones, zeros = np.ones(n_observations), np.zeros(n_observations + n_lags)
    offsets, filter_index = (
        np.arange(n_observations, dtype=np.intp),
        np.zeros(n_observations, np.intp),
    )
    innovations = kernel.build.Innovations(
        zeros,
        zeros,
        offsets,
        np.ones((1, 2)),
        filter_index,
        ones,
        ones,
        ones,
        False,
        n_lags,
    )
    table = np.zeros((n_observations, n_lags))

    def interrupt_once_started():
        while not table[0].any():
            pass
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_started).start()
    with pytest.raises(KeyboardInterrupt):
        innovations.run_paired_forward(np.full(n_lags, 1 / n_lags), table, ones.copy())
    assert not table[-1].any()
