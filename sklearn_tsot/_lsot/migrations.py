"""Conversion of the pickled state of earlier releases.

Release 0.1.0 has no `_model`. Release 0.2.0 writes ``_model["format"] == 1``.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._input.datetime_formats import NUMBERS
from sklearn_tsot._input.datetimes import Times
from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._input.regression_schema import TableSchema, find_role_columns
from sklearn_tsot._lsot.attributes import (
    compute_model_attributes,
    create_missing_attributes,
)
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.fitted_model import (
    FORMAT,
    DelayModel,
    FittedModel,
    MeanEffect,
    Predictor,
)
from sklearn_tsot._lsot.model.lag_hmm import LagHMM
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.response import Scaling
from sklearn_tsot._lsot.online.history import InputHistory
from sklearn_tsot._lsot.online.new_rows import pack_online_state
from sklearn_tsot._lsot.preprocessing.imputation import (
    PERSISTENCE_DISTANCES,
    ImputationParams,
)
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._lsot.preprocessing.outliers import create_infinite_limits
from sklearn_tsot._lsot.preprocessing.time_scaling import InputRecord
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.typing import FloatArray

# Each row has the format-1 keys under which a dict, or a list of dicts, is stored, and
# the keys of that dict that format 2 renames. "" stands for the estimator's state.
_RENAMED_IN_FORMAT_2: dict[tuple[str, ...], dict[str, str]] = {
    ("",): {
        "_freedom": "_degrees_of_freedom",
        "_leads": "_response_leads",
        "_runs": "_run_codes",
        "_seen": "_online_state",
    },
    ("_seen",): {"tracks": "filter_states"},
    ("_transport",): {"groups": "feature_groups", "reach": "max_shift"},
    ("_model",): {
        "exponent": "speed_exponent",
        "forecast": "ols_predictor",
        "habits": "imputation",
        "levels": "level_params",
        "limits": "inlier_limits",
        "local_noise": "heteroscedastic",
        "mean": "mean_predictor",
        "motions": "delay_models",
        "noise_memory": "noise_correlation_time",
        "rate_habits": "rate_params",
        "reach": "max_lookback",
        "still_lags": "default_lags",
        "variance": "prediction_variance",
        "x": "x_scaling",
        "y": "y_scaling",
    },
    ("x", "y"): {"centre": "center", "unit": "scale"},
    ("habits",): {"memory": "autocorrelation", "steadiness": "persistence"},
    ("mean", "forecast"): {"run_levels": "run_intercepts", "terms": "effects"},
    ("terms",): {"pivot": "operating_point"},
    ("baseline",): {
        "centre": "center",
        "credit": "trend_damping",
        "radius": "half_span",
    },
    ("motions",): {
        "account": "delay_type",
        "chain": "lag_hmm",
        "gain_state": "gain_params",
        "lag_memory": "lag_correlation_time",
        "shares": "lag_probabilities",
        "smoothing": "impulse_response",
    },
    ("chain",): {
        "centre": "prior_mean",
        "jitters": "is_jitter",
        "move": "step_probability",
        "paired": "pairwise",
        "redraw": "reset_probability",
        "substeps": "n_substeps",
        "width": "prior_std",
    },
    ("noise",): {
        "heavy": "student_t",
        "plain": "ols",
        "reflections": "partial_autocorrelations",
        "sizes": "variance_multipliers",
    },
    ("levels",): {"level": "local_level", "run": "run_intercept"},
}


def migrate_state(state: State) -> State:
    """Return a fitted estimator's state in the current FORMAT."""
    if "_model" not in state:
        return _migrate_release_0_1(state)
    stored_format = state["_model"]["format"]
    if stored_format == 1:
        state = create_missing_attributes(*state["lags_"].shape) | _rename_keys(
            state, ""
        )
        for delay in state["_model"]["delay_models"]:
            (delay["lag_hmm"] or {}).pop("imposed", None)
        state["_model"]["format"] = FORMAT
        schema, grid = _convert_clock(state, state.pop("_clock"))
        training, recent, prefix = state["_online_state"]["history"]
        state["_online_state"]["history"] = training, recent
        if grid.step is None:
            state["_online_state"]["training_prefix"] = prefix
        state["_schema"], state["_time_grid"] = schema._asdict(), grid._asdict()
    elif stored_format != FORMAT:
        raise ValueError(
            f"This LS-OT model was pickled in format {stored_format!r}, but this "
            f"release reads formats up to {FORMAT}. Upgrade sklearn_tsot to load it."
        )
    return state


def _rename_keys(value: Any, parent_key: str) -> Any:
    """Apply _RENAMED_IN_FORMAT_2 recursively to the `value` of a format-1 key."""
    for parent_keys, new_keys in _RENAMED_IN_FORMAT_2.items():
        if parent_key in parent_keys and isinstance(value, list):
            return [_rename_keys(item, parent_key) for item in value]
        if parent_key in parent_keys and isinstance(value, dict):
            return {new_keys.get(k, k): _rename_keys(v, k) for k, v in value.items()}
    return value


def _convert_clock(state: State, clock: State) -> tuple[TableSchema, TimeGrid]:
    """Return the schema and the time grid that format 1 stores as one `clock`."""
    levels = clock["levels"] or {"names": [], "time": None, "runs": []}
    schema = TableSchema(
        find_role_columns(SimpleNamespace(**state), levels["names"]),
        levels["names"],
        levels["time"],
        levels["runs"],
        clock["time_name"],
        clock["runs"],
    )
    if clock["step"] is None:
        return schema, TimeGrid()
    grid = TimeGrid(
        clock["step"],
        clock["regular"],
        clock["origin"],
        clock["zone"],
        accepts_naive=clock["zone"] == "UTC",
        datetime_format=clock["notation"],
        calendar=clock["calendar"],
        recent=clock["recent"],
    )
    return schema, _add_seen_rows(grid, [*clock["trained"].values()])


def _add_seen_rows(grid: TimeGrid, runs: list[FloatArray]) -> TimeGrid:
    offsets = compute_offsets(np.array([rows.shape[1] for rows in runs]))
    return grid._replace(training=np.hstack(runs), run_offsets=offsets)


def _migrate_release_0_1(state: State) -> State:
    """Return the equivalent state, which has no baseline and no filter states."""
    state = state.copy()
    fitted, shape = _convert_model(state), state["lags_"].shape
    values, times = state.pop("_history") or (np.zeros((0, shape[1])), None)
    grid, steps = _convert_times(times, state["time_step_"], state.pop("_regular"))
    runs, speed = np.zeros(len(values), np.intp), np.ones(len(values))
    history = InputHistory(tuple(InputRecord(runs, steps, values, speed)), {})
    schema = TableSchema(
        find_role_columns(SimpleNamespace(**state), []), run_codes={None: 0}
    )
    delayed = np.flatnonzero(state["account_"] != "synchronous")
    added = compute_model_attributes(fitted, delayed) | {
        "lags_std_": np.full(shape, np.nan),
        "gains_": np.ones(shape) * state.get("coef_", 1),
        "baseline_": np.zeros(shape[0]),
        "_model": fitted.to_dict(),
        "_schema": schema._asdict(),
        "_time_grid": grid._asdict(),
        "_online_state": pack_online_state(history, {}),
        "_degrees_of_freedom": state.pop("_freedom"),
        "_run_codes": None,
        "_transport": None,
    }
    return create_missing_attributes(*shape) | added | state


def _convert_times(
    times: NDArray | None, step: Any, is_regular: bool
) -> tuple[TimeGrid, FloatArray]:
    """Return the time grid of a 0.1.0 model, and its sorted `times` in steps."""
    if times is None:
        return TimeGrid(), np.zeros(0)
    # That release stored no time zone, and read naive datetimes as UTC.
    is_dated = times.dtype.kind == "M"
    grid = TimeGrid(
        step,
        is_regular,
        times[0],
        "UTC" if is_dated else None,
        accepts_naive=is_dated,
        datetime_format=None if times.dtype.kind in "mM" else NUMBERS,
    )
    parsed = Times(times, np.ones(len(times), bool))
    steps, grid = grid.place_training_rows(parsed, np.zeros(len(times), np.intp))
    return grid, steps


def _convert_model(state: State) -> FittedModel:
    """Return the model of a 0.1.0 `state`, and remove its private keys from that."""
    mean, y_scale = state.pop("_input_mean"), state.pop("_y_unit")
    if "coef_" in state:
        params = np.append(state["coef_"] / y_scale, 0)
        y_scaling = Scaling(state["intercept_"] + mean @ state["coef_"], y_scale)
    else:
        params, y_scaling = state["params_"], Scaling(0.0, y_scale)
    groups = [_convert_feature_group(state, group) for group in state.pop("_groups")]
    variance = (state["noise_std_"] / y_scale) ** 2
    rho = state["noise_autocorrelation_"]
    persistence = np.zeros((len(mean), len(PERSISTENCE_DISTANCES)))
    return FittedModel(
        x_scaling=Scaling(mean, np.ones_like(mean)),
        y_scaling=y_scaling,
        imputation=ImputationParams(mean, state.pop("_input_memory"), persistence),
        inlier_limits=create_infinite_limits(len(mean)),
        window=range(state["min_lag_"], state["max_lag_"] + 1),
        default_lags=np.zeros(len(mean), np.intp),
        mean_predictor=Predictor(params, [g[0] for g in groups], Baseline(0.0, 1.0)),
        delay_models=[g[1] for g in groups],
        noise=NoiseModel(variance * (1 - rho**2), (rho,) * (rho != 0)),
        prediction_variance=variance,
        noise_variance=variance,
        max_lookback=int(np.abs(state["lag_grid_"]).max()) + 2 * MAX_KRIGING_DISTANCE,
    )


def _convert_feature_group(state: State, group: State) -> tuple[MeanEffect, DelayModel]:
    feature, lags = group["columns"][0], group["lags"]
    weights = state["lag_distribution_"][feature, np.isin(state["lag_grid_"], lags)]
    effect = MeanEffect(group["columns"], lags.start, weights)
    delay_type = str(state["account_"][feature])
    if not group["chain"]:
        return effect, DelayModel(delay_type, (lags.start, weights))
    params = _rename_keys(group["chain"], "chain")
    hmm = LagHMM(lags, **params, is_jitter=params["reset_probability"] > 0.2)
    probabilities = np.interp(hmm.lags, lags, weights)
    mixing_rate = hmm.step_probability / (hmm.n_substeps * hmm.prior_std) ** 2
    return effect, DelayModel(
        delay_type,
        impulse_response=(0, np.ones(1)),
        lag_hmm=hmm,
        lag_probabilities=probabilities / probabilities.sum(),
        lag_correlation_time=1 / (hmm.reset_probability + mixing_rate),
    )
