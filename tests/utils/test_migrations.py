from typing import ClassVar

import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._utils.migrations import MigratingEstimator


class VersionedEstimator(MigratingEstimator):
    """An earlier release had no penalty, and stored `deviation_` for `variance_`."""

    _added_parameters: ClassVar = {"penalty": 0.0}
    _added_attributes: ClassVar = {"penalty_": 0.0}

    def __init__(self, size=1, penalty="scale"):
        self.size, self.penalty = size, penalty

    def fit(self):
        self.penalty_, self.variance_ = 0.5, 4.0
        return self

    def _migrate(self, state):
        if "deviation_" in state:
            state["variance_"] = state.pop("deviation_") ** 2
        return state


def load_state(**state):
    model = VersionedEstimator.__new__(VersionedEstimator)
    model.__setstate__(state)
    return model


def test_old_fitted_state_is_migrated():
    model = load_state(size=2, deviation_=3.0)
    assert vars(model) == {"size": 2, "penalty": 0, "penalty_": 0, "variance_": 9}


def test_old_unfitted_state_gains_only_parameters():
    model = load_state(size=2)
    assert model.get_params() == vars(model) == {"size": 2, "penalty": 0}
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@pytest.mark.parametrize(
    "model", [VersionedEstimator(), VersionedEstimator(penalty=3).fit()]
)
def test_current_state_loads_unchanged(model):
    assert vars(load_state(**vars(model))) == vars(model)
