"""Checks of parameters and weights that every estimator shares."""

import functools
import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_random_state

Method = TypeVar("Method", bound=Callable[..., Any])


def is_integer(value: object) -> bool:
    """Return True for a Python or NumPy integer, but not a boolean or timedelta."""
    return isinstance(value, Integral) and not isinstance(value, (bool, np.timedelta64))


def is_finite_number(value: Any) -> bool:
    """Return True if `value` is a finite real number, and not a boolean."""
    # The concrete types come first because abstract ones are slow to test.
    is_real = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    return is_real and math.isfinite(value)


def is_auto(value: object) -> bool:
    """Return True if `value` is the string "auto"."""
    return isinstance(value, str) and value == "auto"


def check_parameter(valid: bool, name: str, expected: str, value: object) -> None:
    """Raise the standard ValueError for parameter `name` unless `valid`."""
    if not valid:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` if it is an integer of at least `minimum`."""
    valid = is_integer(value) and value >= minimum
    check_parameter(valid, name, f"an integer of at least {minimum}", value)
    return int(value)


def check_non_negative(value: Any, name: str) -> float:
    """Return `value` if it is a finite number of at least 0."""
    check_parameter(
        is_finite_number(value) and value >= 0, name, "a finite number >= 0", value
    )
    return float(value)


def check_bool(value: object, name: str) -> bool:
    """Return `value` if it is a boolean."""
    check_parameter(isinstance(value, (bool, np.bool_)), name, "True or False", value)
    return bool(value)


def check_option(value: object, name: str, options: Collection[str]) -> str:
    """Return `value` if it is one of the strings in `options`."""
    valid = isinstance(value, str) and value in options
    check_parameter(valid, name, f"one of {', '.join(map(repr, options))}", value)
    return str(value)


def validate_random_state(random_state: Any) -> np.random.RandomState:
    """Return the RandomState instance for `random_state`."""
    is_seed = is_integer(random_state) and 0 <= random_state < 2**32
    valid = is_seed or isinstance(random_state, np.random.RandomState | None)
    check_parameter(
        valid, "random_state", "None, a 32-bit seed or a RandomState", random_state
    )
    return check_random_state(random_state)


def check_same_count(name: str, n_samples: int, other_name: str, expected: int) -> None:
    """Raise a ValueError if two inputs have different numbers of samples."""
    if n_samples != expected:
        raise ValueError(
            f"{name} and {other_name} have inconsistent numbers of samples: "
            f"{n_samples} and {expected}."
        )


def require_target(estimator: object, y: object) -> None:
    """Raise scikit-learn's ValueError if `y` is None."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )


def check_sample_weight(
    sample_weight: ArrayLike | None, n_samples: int
) -> NDArray[np.float64]:
    """Return one finite, non-negative weight for each sample, not all zero."""
    if sample_weight is None:
        return np.ones(n_samples)
    if is_finite_number(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected {(n_samples,)}."
        )
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    if weights.max() > 1e308 / n_samples:
        raise ValueError("sample_weight is so large that its sum may overflow.")
    return weights


def rollback_on_error(fit: Method) -> Method:
    """Decorate a fitting method to restore the estimator's state if it raises.

    The method must rebind fitted attributes, never modify them in place.
    """

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        original_state = vars(self).copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = original_state
            raise

    return cast(Method, wrapper)
