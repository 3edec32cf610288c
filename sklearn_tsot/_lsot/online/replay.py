"""Posterior inference of the lags and states on any rows, with fixed coefficients."""

from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.backfitting import Solution
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._lsot.model.state_space import GaussMarkovState
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse

N_PASSES = 3


def replay_model(
    fitted: FittedModel, data: RegressionData, has_times: bool
) -> list[Fit]:
    """Return each feature group's fit to `data` under the coefficients of `fitted`."""
    predictor, delays = fitted.mean_predictor, fitted.delay_models
    settings = Settings(
        fitted.window, fitted.window, None, N_PASSES, 0.0, lambda: None
    ).fix_coefficients()
    solution = Solution(data, np.flatnonzero(fitted.default_lags), settings)
    zeros = np.zeros(len(data.observations))
    levels = {
        kind: GaussMarkovState(*params, zeros)
        for kind, params in fitted.level_params.items()
    }
    multipliers = zeros + 1 if fitted.heteroscedastic else None
    noise = replace(fitted.noise, variance_multipliers=multipliers)
    baseline = predictor.baseline
    if not has_times:
        baseline = Baseline.create_empty(data.observations.steps)
    for _ in range(N_PASSES if len(delays) > 1 else 1):
        for effect, delay in zip(predictor.effects, delays, strict=True):
            states = levels.copy()
            if delay.gain_params:
                states["gain"] = GaussMarkovState(*delay.gain_params, zeros)
            model = Model(
                predictor.params,
                ImpulseResponse.from_weights(*delay.impulse_response),
                baseline,
                noise,
                delay.lag_hmm,
                states,
                effect.operating_point,
            )
            columns = tuple(effect.columns.tolist())
            solution.store_fit(Fit(solution.build_problem(columns), model))
    # The states and the local variance matter only to a plan with a choice of lags.
    has_states = levels or fitted.heteroscedastic or any(d.gain_params for d in delays)
    if has_states and any(d.lag_hmm or len(d.impulse_response[1]) > 1 for d in delays):
        solution.backfit(settings, 1)
    return list(solution.fits.values())
