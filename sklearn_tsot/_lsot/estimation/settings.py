"""The estimator's parameters, as the search uses them."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sklearn_tsot._lsot.model.observations import MAX_AR_ORDER


class Settings(NamedTuple):
    """The validated parameters. None stands for "auto"."""

    window: range
    search_window: range
    lam: float | None
    max_iter: int
    tol: float
    callback: Callable[[], object]  # called after each pass over the data
    baseline: frozenset[str] | None = None  # of "trend", "season" and "level"
    alpha: float = 0.05
    max_ar_order: int = MAX_AR_ORDER
    max_prior_std: float = math.inf  # of a varying lag, as `lam` implies
    fixed_coefficients: bool = False  # whether EM fits only the noise, lags and states

    def fix_coefficients(self) -> "Settings":
        """Return a copy under which the coefficients are not updated."""
        return self._replace(fixed_coefficients=True)

    @property
    def is_ols(self) -> bool:
        """Whether the model is ordinary least squares at a single lag."""
        return self.lam == 0 or len(self.window) == 1
