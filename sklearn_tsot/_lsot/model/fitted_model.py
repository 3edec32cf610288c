"""The fitted model: everything needed to predict, update and realign.

It is pickled as nested dicts, so that a pickle names no private class. The field names
are therefore pickle keys: to change one, raise FORMAT and extend `migrations.py`.
Values are in standardized units of `y`, and lags are on the scaled time axis.
"""

from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.lag_hmm import LagHMM
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.response import Scaling
from sklearn_tsot._lsot.model.state_space import StateKind
from sklearn_tsot._lsot.preprocessing.imputation import ImputationParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

FORMAT = 2


class MeanEffect(NamedTuple):
    """The effect of a feature group on `y`, averaged over its lags and gains.

    It is ``operating_point + gain * (convolve(weights, signal) - operating_point)``.
    """

    columns: IndexArray
    start: int  # the lag of ``weights[0]``
    weights: FloatArray
    gain: float = 1.0
    operating_point: float = 0.0

    @property
    def window(self) -> range:
        """The lags of `weights`."""
        return range(self.start, self.start + len(self.weights))


class Predictor(NamedTuple):
    """The expectation of `y` given the inputs, with the hidden states unknown."""

    params: FloatArray  # of the response function
    effects: list[MeanEffect]
    baseline: Baseline
    constant: float = 0.0
    run_intercepts: FloatArray = np.zeros(0)


class DelayModel(NamedTuple):
    """The dynamics of a feature group, whose average is its `MeanEffect`."""

    delay_type: str  # as in `account_`
    impulse_response: tuple[int, FloatArray]  # the first lag, and the weights
    lag_hmm: LagHMM | None = None
    lag_probabilities: FloatArray | None = None  # the HMM's mean posterior
    lag_correlation_time: float = np.inf  # in units of `FittedModel.spacing`
    gain_params: tuple[float, float] | None = None  # variance, correlation time


class FittedModel(NamedTuple):
    """The selected model, with the preprocessing of its inputs."""

    x_scaling: Scaling
    y_scaling: Scaling
    imputation: ImputationParams
    inlier_limits: FloatArray  # (2, n_features): inputs outside them count as missing
    window: range
    default_lags: IndexArray  # the lag of each feature that is in no feature group
    mean_predictor: Predictor
    delay_models: list[DelayModel]  # one for each of ``mean_predictor.effects``
    noise: NoiseModel
    prediction_variance: float  # of the errors of `best_predictor`
    noise_variance: float  # marginal, including the local level
    ols_predictor: Predictor | None = None  # only in models that 0.2.0 fitted
    heteroscedastic: bool = False
    scales_level: bool = False  # whether the level's steps grow with the local variance
    noise_correlation_time: float = 0.0
    noise_oscillates: bool = False  # if so, it is forecast by its AR recursion
    # The variance and correlation time of the run intercept and the local level.
    level_params: dict[StateKind, tuple[float, float]] = {}  # noqa: RUF012
    spacing: float = 1.0  # the median gap between observations, in sampling steps
    typical_speed: float = 1.0
    speed_cutoff: float = 0.0  # a speed up to this counts as 0
    rate_params: tuple[float, float, float] = (0.0, 1.0, 1.0)  # `estimate_rate_params`
    speed_exponent: float = 0.0
    max_lookback: int = 0  # the age of the oldest input that a prediction reads

    @property
    def best_predictor(self) -> Predictor:
        """The predictor to use when the hidden states are unknown."""
        return self.ols_predictor or self.mean_predictor

    def to_dict(self) -> dict[str, Any]:
        """Serialize the model to built-in types and arrays."""
        return _serialize(self) | {"format": FORMAT}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Deserialize the result of `to_dict`."""
        ols_predictor = stored["ols_predictor"]
        components: dict[str, Any] = {
            "x_scaling": Scaling(**stored["x_scaling"]),
            "y_scaling": Scaling(**stored["y_scaling"]),
            "imputation": ImputationParams(**stored["imputation"]),
            "mean_predictor": _load_predictor(stored["mean_predictor"]),
            "ols_predictor": ols_predictor and _load_predictor(ols_predictor),
            "delay_models": list(map(_load_delay_model, stored["delay_models"])),
            "noise": NoiseModel(**stored["noise"]),
        }
        fields = {name: stored[name] for name in cls._fields if name in stored}
        return cls(**fields | components)


def _serialize(value: Any) -> Any:
    if isinstance(value, Baseline | LagHMM | NoiseModel):
        return asdict(value)
    if hasattr(value, "_asdict"):
        return {name: _serialize(field) for name, field in value._asdict().items()}
    return list(map(_serialize, value)) if isinstance(value, list) else value


def _load_predictor(stored: dict[str, Any]) -> Predictor:
    effects = [MeanEffect(**effect) for effect in stored["effects"]]
    baseline = Baseline(**stored["baseline"])
    return Predictor(**stored)._replace(effects=effects, baseline=baseline)


def _load_delay_model(stored: dict[str, Any]) -> DelayModel:
    lag_hmm = stored["lag_hmm"] and LagHMM(**stored["lag_hmm"])
    return DelayModel(**stored)._replace(lag_hmm=lag_hmm)
