"""The validated arguments of one call to `fit`."""

from collections.abc import Callable
from typing import NamedTuple

from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.response import Response, Scaling
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class TrainingTask(NamedTuple):
    """The training rows, and the estimator's parameters."""

    rows: Rows
    weights: FloatArray  # 0 for a row that is not an observation
    delayed: IndexArray  # the features that are not synchronous
    delays: str
    settings: Settings
    auto_max_lag: bool
    response_factory: Callable[[Scaling, Scaling], Response]
    centered: bool

    def build_response(self, X: FloatArray) -> Response:
        """Return the response function, with the scalings of `X` and of ``rows.y``."""
        weights, observed = self.weights, self.weights > 0
        return self.response_factory(
            Scaling.estimate(X, weights, self.centered),
            Scaling.estimate(self.rows.y[observed], weights[observed], self.centered),
        )
