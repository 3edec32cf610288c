"""The online filter, against the steady state of a local level."""

import numpy as np
import pytest

from sklearn_tsot import LSOTRegressor
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.online.filtering import FilterStep, create_prior_state


def test_growing_variance_does_not_slow_level_on_ramp(rng):
    x, ratio, correlation_time = rng.normal(size=(50, 1)), 0.1, 1e6
    fitted = FittedModel.from_dict(LSOTRegressor().fit(x, x[:, 0])._model)._replace(
        noise=NoiseModel(1.0),
        noise_variance=1e6,
        heteroscedastic=True,
        level_params={"local_level": (ratio * correlation_time / 2, correlation_time)},
    )
    state = create_prior_state(fitted)
    for step in range(400):
        prediction = FilterStep(fitted, state, 1.0)
        state = prediction.update_state(step, 2.0 * step, [np.zeros(1)], 0.0)
    # The steady-state Kalman gain solves the Riccati equation.
    gain = (np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2
    assert 2.0 * step - prediction.mean[1] == pytest.approx(2.0 / gain, rel=0.02)
