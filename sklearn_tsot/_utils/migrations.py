"""Load the pickles of earlier releases."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator

State = dict[str, Any]


def is_fitted(state: State) -> bool:
    """Return True if `state` is that of a fitted estimator, by scikit-learn's rule."""
    return any(name.endswith("_") and not name.startswith("__") for name in state)


class MigratingEstimator(BaseEstimator):
    """An estimator that migrates an earlier release's state when it is unpickled.

    A subclass lists the names that were added since 0.1.0, each with the value that
    preserves an earlier model's results. Other changes override `_migrate`.
    """

    _added_parameters: ClassVar[State] = {}
    _added_attributes: ClassVar[State] = {}

    def _migrate(self, state: State) -> State:
        """Return a fitted state in the current format. This must be idempotent."""
        return state

    def __setstate__(self, state: State) -> None:
        state = self._added_parameters | state
        if is_fitted(state):
            state = self._migrate(self._added_attributes | state)
        super().__setstate__(state)
