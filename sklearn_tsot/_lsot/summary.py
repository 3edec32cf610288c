"""The text of `summary`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._utils.validation import is_auto

LagFormatter = Callable[[float], str]

_YEAR = 365.2425 * 86400
_UNITS = {"nanosecond": 1e-9, "microsecond": 1e-6, "millisecond": 1e-3, "second": 1.0}
_UNITS |= {"minute": 60, "hour": 3600, "day": 86400}
_CALENDAR_UNITS = {"year": _YEAR, "month": _YEAR / 12, "week": 7 * 86400}
# A duration moves to the next larger unit once it is this many of them.
MIN_UNIT_COUNT = 4


def format_summary(
    estimator: Any,
    fitted: FittedModel,
    grid: TimeGrid,
    n_runs: int,
    estimates: dict[str, float],
    feature_names: list[str],
) -> str:
    """Describe `estimator`, whose gains or curve parameters are `estimates`."""
    format_lag = partial(format_duration, grid)
    heading = f"{type(estimator).__name__} on {len(estimator.lags_):,} rows"
    if n_runs > 1:
        heading += f" of {n_runs:,} runs"
    if estimator.time_step_ is not None:
        heading += f" in steps of {format_lag(1)}"
    lines = [heading]
    related = ~np.isin(estimator.account_, ["none", "synchronous"])
    if "none" in estimator.account_ and not related.any():
        lines.append("No relation was found: the gains below may be spurious.")
    elif related.sum() > 1 and estimator.delays_ == "shared":
        lines.append("The features share one delay.")
    elif related.sum() > 1:
        lines.append("The features have separate delays.")

    texts = _format_estimates(estimator, estimates)
    is_linear = list(estimates) == feature_names
    for feature, name in enumerate(feature_names):
        lines.append(f"{name}: gain {texts.pop(name)}" if is_linear else f"{name}:")
        details = _describe_delay(estimator, feature, name, format_lag)
        lines += [f"    {line}" for line in details]
    lines += [f"{name}: {text}" for name, text in texts.items()]
    if _is_limited_by_max_lag(estimator, related):
        lines.append("The delay reaches max_lag, and may exceed it: increase max_lag.")
    lines += _describe_nuisance_components(estimator, fitted, format_lag)
    if grid.step is None and (omitted := _list_unused_components(fitted)):
        unused = " and ".join(omitted)
        lines.append(f"X has no times. With them, predict would also use {unused}.")
    return "\n".join(lines)


def format_duration(grid: TimeGrid, steps: float) -> str:
    """Return a number of steps in the units of the user's times, as "52 minutes"."""
    if grid.step is None:
        return _format_count(steps, "step")
    step = grid.step_length
    if not isinstance(grid.step, np.timedelta64):
        return _format_count(steps * step, "time unit")
    for unit, length in _CALENDAR_UNITS.items():
        # Months and years differ in length, so their mean is only nearly an integer.
        count = round(step / length)
        if count and abs(step / length / count - 1) < 0.02:
            return _format_count(steps * count, unit)
    seconds, unit = steps * step, "nanosecond"
    for larger, length in _UNITS.items():
        # Business hours do not add up to days of 24.
        adds_up = larger != "day" or not grid.calendar
        is_long = abs(seconds) >= MIN_UNIT_COUNT * length
        if step > 0.99 * length or (adds_up and is_long):
            unit = larger
    prefix = "business " if grid.calendar else ""
    return _format_count(seconds / _UNITS[unit], prefix + unit)


def _format_count(count: float, unit: str) -> str:
    number = f"{count:,.0f}" if abs(count) >= 100 else f"{count:.3g}"
    return f"{number} {unit}{'' if number == '1' else 's'}"


def _list_unused_components(fitted: FittedModel) -> list[str]:
    """Return the fitted components that a prediction without times cannot use."""
    delays, baseline = fitted.delay_models, fitted.mean_predictor.baseline
    states = {
        "delay": any(d.lag_hmm and not d.lag_hmm.is_jitter for d in delays),
        "gain": any(d.gain_params for d in delays),
        "level": "local_level" in fitted.level_params,
        "noise": bool(fitted.noise.partial_autocorrelations),
    }
    components = ["the baseline"] * bool(len(baseline.params) + len(baseline.transient))
    if names := [name for name, is_fitted in states.items() if is_fitted]:
        components.append(f"the latest {', '.join(names)}")
    return components


def _format_estimates(estimator: Any, estimates: dict[str, float]) -> dict[str, str]:
    if estimator.standard_errors_ is None:
        notes = ["not debiased"] * len(estimates)
    else:
        notes = [f"95% interval {a:.4g} to {b:.4g}" for a, b in estimator.conf_int()]
        notes = ["unbounded interval" if "inf" in note else note for note in notes]
    return {
        name: f"{value:.4g} ({note})"
        for (name, value), note in zip(estimates.items(), notes, strict=True)
    }


def _describe_delay(
    estimator: Any, feature: int, name: str, format_lag: LagFormatter
) -> Iterator[str]:
    delay_type = estimator.account_[feature]
    if delay_type == "synchronous":
        yield "synchronous"
    elif estimator._transport:
        lag, std = estimator._transport["lag"], estimator.lag_std_[feature]
        yield f"paired with y at a lag of {format_lag(lag)}"
        yield f"The plan's shifts have a standard deviation of {format_lag(std)}."
    elif lead := estimator._response_leads[feature]:
        yield f"y leads {name} by {format_lag(lead)}, so the gain is not identifiable."
        yield "That suggests feedback. If y should come first, lower min_lag."
    elif delay_type == "none":
        p_value = estimator.p_values_[feature]
        yield "no relation found" + f" (p = {p_value:.2g})" * bool(p_value >= 0)
    elif rate := estimator._integration_rates[feature]:
        dead_time = format_lag(estimator.dead_time_[feature])
        yield f"The response has a dead time of {dead_time}, and does not settle."
        if hasattr(estimator, "coef_"):
            rate *= estimator.coef_[feature]
            yield f"y changes at a rate of {rate:.3g} per unit in {format_lag(1)}."
    else:
        mean = np.nanmean(estimator.lags_[:, feature])
        relation = "acts on y without delay"
        if abs(mean) >= 0.05:
            relation = f"{'leads' if mean > 0 else 'lags'} y by {format_lag(abs(mean))}"
        suffix = ", a fixed lag" if delay_type == "fixed" else " on average"
        yield f"{name} {relation}{suffix}"
        yield from _describe_dynamics(estimator, feature, format_lag)


def _describe_dynamics(
    estimator: Any, feature: int, format_lag: LagFormatter
) -> Iterator[str]:
    delay_type = estimator.account_[feature]
    if delay_type in ("varying", "driven"):
        quantiles = np.nanquantile(estimator.lags_[:, feature], [0.05, 0.95])
        low, high = map(format_lag, quantiles)
        variation = "varies"
        if delay_type == "driven":
            variation = f"is proportional to speed**{-estimator.speed_exponent_:.2f}"
        yield f"The delay {variation}, mostly between {low} and {high}."
    if (time_constant := estimator.time_constant_[feature]) > 0.25:
        dead_time = estimator.dead_time_[feature]
        yield (
            f"The response has a dead time of {format_lag(dead_time)} and a time "
            f"constant of {format_lag(time_constant)}."
        )
    min_gain, max_gain = np.nanquantile(estimator.gains_[:, feature], [0.05, 0.95])
    if min_gain != max_gain:
        subject = "gain" if hasattr(estimator, "coef_") else "factor on the curve"
        yield f"The {subject} varies, mostly between {min_gain:.3g} and {max_gain:.3g}."


def _is_limited_by_max_lag(estimator: Any, related: np.ndarray) -> bool:
    """Return whether an explicit `max_lag` has over a fifth of a feature's weight."""
    if is_auto(estimator.max_lag) or estimator.max_lag_ <= estimator.min_lag_:
        return False
    is_last = estimator.lag_grid_ == estimator.max_lag_
    return bool((estimator.lag_distribution_[related][:, is_last] > 0.2).any())


def _describe_nuisance_components(
    estimator: Any, fitted: FittedModel, format_lag: LagFormatter
) -> Iterator[str]:
    baseline = fitted.mean_predictor.baseline
    components = ["trend"] * bool(len(baseline.trend))
    if len(baseline.seasons):
        period = baseline.periods[np.hypot(*baseline.seasons[:, :2].T).argmax()]
        components.append(f"season of {format_lag(period)}")
    components += ["initial transient"] * bool(len(baseline.transient))
    components += ["local level"] * ("local_level" in fitted.level_params)
    components += ["intercept per run"] * ("run_intercept" in fitted.level_params)
    if components:
        yield f"Baseline: {', '.join(components)}"
    if np.isfinite(fitted.inlier_limits).any():
        yield "Outliers in X, to which y does not respond, are treated as missing."
    properties = [
        f"standard deviation {estimator.noise_std_:.3g}",
        f"autocorrelation {estimator.noise_autocorrelation_:.2f}",
    ]
    properties += ["heavy tails"] * fitted.noise.student_t
    properties += ["heteroscedastic"] * fitted.heteroscedastic
    yield f"Noise: {', '.join(properties)}"
