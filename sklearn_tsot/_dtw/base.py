"""Base classes and parameter checks of the soft-DTW estimators."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.evaluation import compute_center_losses
from sklearn_tsot._dtw.neighbors.knn import find_neighbors
from sklearn_tsot._dtw.params import (
    DTWParams,
    check_band,
    check_dtw_params,
    check_max_slope,
)
from sklearn_tsot._dtw.series import (
    InputLayout,
    SeriesSet,
    check_same_channels,
    convert_to_batch,
)
from sklearn_tsot._dtw.validation import match_channels, validate_series
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.pairing import pair_with_series
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.memory import check_memory
from sklearn_tsot._utils.migrations import MigratingEstimator, State
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_parameter,
    check_same_count,
    check_sample_weight,
    is_auto,
)

# Release 0.1.0 had no penalties; these values reproduce its results.
NO_PENALTIES: State = {"warp_penalty": 0.0, "time_penalty": 0.0}
NO_FITTED_PENALTIES: State = {"warp_penalty_": 0.0, "time_penalty_": 0.0}


def migrate_alignment_rules(state: State, band: Any) -> State:
    """Set the rules of 0.2.0, where only a band or a time penalty kept a gap."""
    drops_gaps = band is None and not state["time_penalty_"]
    return {"_drops_gaps": drops_gaps, "_rounds_band": False} | state


class SeriesEstimator(MigratingEstimator):
    """An estimator whose `X` is a set of series, in which NaN marks missing steps."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class CenterEstimator(SeriesEstimator):
    """An estimator that represents series by their barycenters."""

    band: float | None
    max_slope: float | None
    recenter: bool | str
    verbose: bool
    time_penalty_: float
    variance_: float

    _added_parameters: ClassVar[State] = NO_PENALTIES | {
        "recenter": "auto",
        "max_slope": None,
    }
    _added_attributes: ClassVar[State] = NO_FITTED_PENALTIES

    def _get_centers(self) -> RaggedBatch:
        raise NotImplementedError

    def _migrate(self, state: State) -> State:
        if "variance_" not in state:
            # Release 0.1.0 did not store the variance; use that of the centers.
            self.__dict__.update(state)
            centers = self._get_centers()
            weighted_centers = WeightedBatch(centers, np.ones(len(centers)))
            state["variance_"] = weighted_centers.compute_variance()
        return migrate_alignment_rules(state, state["band"])

    def _validate_weighted_series(
        self, X: SeriesSet, sample_weight: ArrayLike | None, *, reset: bool
    ) -> tuple[WeightedBatch, InputLayout]:
        """Validate `X` and `sample_weight`, keeping the gaps in the series."""
        if not reset:
            check_is_fitted(self)
        series, layout = validate_series(self, X, reset=reset)
        weights = pair_with_series(sample_weight, layout.parsed, "sample_weight")
        return WeightedBatch(series, check_sample_weight(weights, len(series))), layout

    def _validate_new_series(self, X: SeriesSet) -> tuple[RaggedBatch, InputLayout]:
        check_is_fitted(self)
        return validate_series(self, X, reset=False, drop_gaps=self._drops_gaps)

    def _prepare_gaps(self, series: RaggedBatch) -> RaggedBatch:
        return series.drop_gaps() if self._drops_gaps else series

    def _fit_dtw_params(
        self, weighted_batch: WeightedBatch, scale: DTWParams
    ) -> WeightedBatch:
        """Set `variance_` and the DTW parameters; return the series of weight > 0."""
        weighted_batch = weighted_batch.drop_zero_weights()
        self.variance_ = weighted_batch.compute_variance()
        fit_dtw_params(self, scale, self.variance_)
        self._drops_gaps, self._rounds_band = False, True
        return weighted_batch

    def _resolve_recenter(self) -> bool:
        return resolve_switch(self.recenter, "recenter", get_dtw_params(self))

    def _find_nearest_centers(self, series: RaggedBatch) -> IndexArray:
        neighbors = find_neighbors(
            series, self._get_centers(), get_dtw_params(self), 1, verbose=self.verbose
        )
        return neighbors.indices[:, 0]

    def _compute_losses(self, series: RaggedBatch) -> FloatArray:
        return compute_center_losses(series, self._get_centers(), self.variance_)


def fit_dtw_params(estimator: Any, scale: DTWParams, variance: float) -> DTWParams:
    """Set `gamma_` and the fitted penalties; "scale" is `scale` times the variance."""
    dtw_params = check_dtw_params(
        estimator.gamma,
        estimator.band,
        estimator.divergence,
        estimator.warp_penalty,
        estimator.time_penalty,
        lambda: variance,
        scale,
        max_slope=estimator.max_slope,
    )
    estimator.gamma_ = dtw_params.gamma
    estimator.warp_penalty_ = dtw_params.warp_penalty
    estimator.time_penalty_ = dtw_params.time_penalty
    return dtw_params


def get_dtw_params(estimator: Any) -> DTWParams:
    """Return the DTW parameters of a fitted estimator."""
    return DTWParams(
        estimator.gamma_,
        check_band(estimator.band),
        check_bool(estimator.divergence, "divergence"),
        estimator.warp_penalty_,
        estimator.time_penalty_,
        max_slope=check_max_slope(estimator.max_slope),
        # The forecaster has no such attribute: its predictions need no alignment.
        rounds_band=getattr(estimator, "_rounds_band", True),
    )


def resolve_switch(value: Any, name: str, dtw_params: DTWParams) -> bool:
    """Return `value` as a boolean; "auto" is True if either penalty is nonzero."""
    if is_auto(value):
        return dtw_params.has_penalties
    check_parameter(
        isinstance(value, (bool, np.bool_)), name, "'auto', True or False", value
    )
    return bool(value)


def resolve_length(length: Any, weighted_batch: WeightedBatch) -> int:
    """Return the length of the centers."""
    if length is None:
        return weighted_batch.compute_mean_length()
    length = check_integer(length, "length")
    # Each series has a gradient as long as the center.
    series = weighted_batch.series
    n_bytes = 32 * length * len(series) * series.n_channels
    check_memory(n_bytes, f"Fitting centers of {length:,} steps", "Lower length.")
    return length


def check_init_centers(
    estimator: Any, weighted_batch: WeightedBatch, init: ParsedInput
) -> FloatArray:
    """Return `init` as an array of shape (n_centers, length, n_channels)."""
    init = match_channels(estimator, init, "init", "channel_names_in_", reset=False)
    centers, _ = convert_to_batch(init, "init", check_axes=False)
    check_same_channels(
        "init", centers.n_channels, "X", weighted_batch.series.n_channels
    )
    if not centers.equal_lengths or centers.has_nan:
        raise ValueError(
            "The series in init must have equal lengths and no missing channel."
        )
    if estimator.length is not None:
        length = resolve_length(estimator.length, weighted_batch)
        valid = length == centers.max_length
        check_parameter(valid, "length", "that of init", estimator.length)
    return centers.to_array()


def resolve_n_init(n_init: Any, auto_value: int) -> int:
    """Return the number of initializations."""
    if is_auto(n_init):
        return auto_value
    return check_integer(n_init, "n_init")


def wrap_centers(centers: FloatArray) -> RaggedBatch:
    """Wrap fitted centers of shape (n_centers, length[, n_channels])."""
    return RaggedBatch.from_array(centers.reshape(*centers.shape[:2], -1))


def read_classes(y: ArrayLike, parsed: ParsedInput, n_series: int) -> np.ndarray:
    """Return the validated class of each series, in the order of `parsed`."""
    y = pair_with_series(y, parsed, "y")
    y_array = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    y_array = column_or_1d(y_array, warn=True)
    check_classification_targets(y_array)
    check_same_count("X", n_series, "y", len(y_array))
    return y_array


def score_series(
    metric: Callable[..., float],
    y: Any,
    y_pred: np.ndarray,
    sample_weight: Any,
    parsed: ParsedInput | None,
) -> float:
    """Evaluate a scikit-learn metric, with `y` reordered to match the series."""
    if parsed is not None:
        y = pair_with_series(y, parsed, "y")
        sample_weight = pair_with_series(sample_weight, parsed, "sample_weight")
    return float(metric(y, y_pred, sample_weight=sample_weight))


def warn_if_not_converged(estimator: Any, converged: bool) -> None:
    """Issue a ConvergenceWarning if the fit stopped at `max_iter`."""
    if not converged:
        warnings.warn(
            f"{type(estimator).__name__} did not converge in max_iter="
            f"{estimator.max_iter} iterations. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=4,
        )
