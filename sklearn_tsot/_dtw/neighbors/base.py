"""Base classes of the k-nearest-neighbor estimators."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.base import SeriesEstimator, migrate_alignment_rules
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.comparison import check_open_alignment, check_shared_channels
from sklearn_tsot._dtw.costs.dispatch import compute_cost_scale
from sklearn_tsot._dtw.costs.function import require_non_negative_costs
from sklearn_tsot._dtw.divergence import cast_result
from sklearn_tsot._dtw.neighbors.knn import Neighbors, exclude_self, find_neighbors
from sklearn_tsot._dtw.params import (
    DTWParams,
    Metric,
    check_band,
    check_dtw_params,
    check_max_slope,
    check_metric,
)
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._input.pairing import pair_with_series
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.jobs import resolve_n_jobs
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.sparse import make_csr
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_option,
    check_parameter,
    check_same_count,
    require_target,
)

# The values of "scale", as multiples of the variance. Selected by 1-NN accuracy.
SCALE_FACTORS = DTWParams(gamma=1.0, warp_penalty=0.1, time_penalty=1.0)
# Release 0.2.0 had none of these parameters.
NO_CONSTRAINTS: State = {"max_slope": None, "open_begin": False, "open_end": False}


class NeighborsEstimator(SeriesEstimator):
    """An estimator that stores its training series and searches them by DTW."""

    n_neighbors: int
    metric: Metric
    n_jobs: int | None
    verbose: bool

    _added_attributes: ClassVar[State] = {
        "max_slope_": None,
        "_open_ends": (False, False),
    }

    def _migrate(self, state: State) -> State:
        return migrate_alignment_rules(state, state["band_"])

    def _fit_series(self, X: SeriesSet) -> tuple[ParsedInput, float]:
        """Store the series with their gaps; return the parsed `X` and its variance."""
        check_integer(self.n_neighbors, "n_neighbors")
        check_parameter(
            isinstance(self.verbose, (int, np.integer, np.bool_)),
            "verbose",
            "a bool or an integer",
            self.verbose,
        )
        resolve_n_jobs(self.n_jobs)
        self.metric_ = check_metric(self.metric)
        series, layout = validate_series(self, X, reset=True)
        self._steps, self._lengths = series.steps.copy(), series.lengths
        self.n_samples_fit_ = len(series)
        self._drops_gaps, self._rounds_band = False, True
        return layout.parsed, compute_cost_scale(series, self.metric_)

    def _set_dtw_params(self, params: dict[str, Any], variance: float) -> None:
        """Set `gamma_`, the penalties and the constraints, with "scale" resolved."""
        dtw_params = check_dtw_params(
            params["gamma"],
            params["band"],
            False,
            params["warp_penalty"],
            params["time_penalty"],
            lambda: variance,
            SCALE_FACTORS,
            max_slope=params["max_slope"],
            open_begin=params.get("open_begin", False),
            open_end=params.get("open_end", False),
        )
        check_parameter(
            not (dtw_params.has_open_ends and dtw_params.gamma),
            "gamma",
            "0 with open_begin or open_end, because the divergence has no open ends",
            params["gamma"],
        )
        self.max_slope_ = params["max_slope"]
        self._open_ends = dtw_params.open_begin, dtw_params.open_end
        self.gamma_, self.band_ = dtw_params.gamma, params["band"]
        self.warp_penalty_ = dtw_params.warp_penalty
        self.time_penalty_ = dtw_params.time_penalty

    def _validate_queries(
        self, X: SeriesSet | None
    ) -> tuple[RaggedBatch | None, ParsedInput | None]:
        check_is_fitted(self)
        if X is None:
            return None, None
        queries, layout = validate_series(
            self,
            X,
            reset=False,
            drop_gaps=self._drops_gaps,
            allow_any_length=any(self._open_ends),
        )
        return queries, layout.parsed

    def _find_neighbors(
        self, X: SeriesSet | None, k: int
    ) -> tuple[Neighbors, ParsedInput | None]:
        """Return the neighbors and the parsed `X`; None queries the training series."""
        queries, parsed = self._validate_queries(X)
        return self._search(queries, k), parsed

    def _search(self, queries: RaggedBatch | None, k: int) -> Neighbors:
        dtw_params = DTWParams(
            self.gamma_,
            check_band(self.band_),
            self.gamma_ > 0,
            self.warp_penalty_,
            self.time_penalty_,
            require_non_negative_costs(self.metric_),
            check_max_slope(self.max_slope_),
            *self._open_ends,
            rounds_band=self._rounds_band,
        )
        series = RaggedBatch(self._steps, self._lengths)
        if self._drops_gaps:
            series = series.drop_gaps()
        is_leave_one_out = queries is None
        queries = series if queries is None else queries
        max_neighbors = len(series) - is_leave_one_out
        expected = f"at most {max_neighbors} with n_samples={len(series)} in fit"
        check_parameter(
            check_integer(k, "n_neighbors") <= max_neighbors, "n_neighbors", expected, k
        )
        check_shared_channels(queries, series, all_pairs=True)
        check_open_alignment(queries, series, dtw_params, all_pairs=True)
        neighbors = find_neighbors(
            queries,
            series,
            dtw_params,
            k + is_leave_one_out,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        dtype = np.promote_types(queries.dtype, series.dtype)
        distances = cast_result(np.maximum(neighbors.distances, 0), dtype)
        neighbors = neighbors._replace(distances=distances)
        return exclude_self(neighbors) if is_leave_one_out else neighbors

    def kneighbors(
        self,
        X: SeriesSet | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[FloatArray, IndexArray] | IndexArray:
        """Find the nearest training series. Ties are broken by the lower index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_timestamps[, n_channels]), list or None
            The queries. None queries each training series, and excludes it from its
            own neighbors.
        n_neighbors : int or None, default=None
            The number of neighbors. None uses the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Hard DTW or the divergence, in ascending order. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            The indices of the training series.
        """
        neighbors, _ = self._find_neighbors(
            X, self.n_neighbors if n_neighbors is None else n_neighbors
        )
        return (
            (neighbors.distances, neighbors.indices)
            if check_bool(return_distance, "return_distance")
            else neighbors.indices
        )

    def kneighbors_graph(
        self,
        X: SeriesSet | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> csr_array | csr_matrix:
        """Compute the sparse graph from queries to their nearest training series.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_timestamps[, n_channels]), list or None
            The queries, as in :meth:`kneighbors`.
        n_neighbors : int or None, default=None
            The number of neighbors. None uses the estimator's `n_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the weight of each edge is 1 or its distance.

        Returns
        -------
        sparse matrix or array of shape (n_queries, n_samples_fit)
            The graph in CSR format, with each row sorted by distance. scikit-learn's
            ``sparse_interface`` setting selects the type.
        """
        is_weighted = (
            check_option(mode, "mode", ("connectivity", "distance")) == "distance"
        )
        (distances, indices), _ = self._find_neighbors(
            X, self.n_neighbors if n_neighbors is None else n_neighbors
        )
        data = distances if is_weighted else np.ones_like(distances)
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), self.n_samples_fit_
        return make_csr((data.ravel(), indices.ravel(), indptr), shape)


class VotingEstimator(NeighborsEstimator):
    """An estimator that averages the targets of a query's neighbors."""

    _added_parameters: ClassVar[State] = NO_CONSTRAINTS

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        weights: str | Callable[[FloatArray], ArrayLike] | None = "uniform",
        gamma: float | str = 0.0,
        warp_penalty: float | str = "scale",
        time_penalty: float | str = 0.0,
        band: float | None = None,
        max_slope: float | None = None,
        open_begin: bool = False,
        open_end: bool = False,
        metric: Metric = "sqeuclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.gamma = gamma
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.band = band
        self.max_slope = max_slope
        self.open_begin = open_begin
        self.open_end = open_end
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_series_and_targets(
        self, X: SeriesSet, y: Any, *, allow_nan: bool = False
    ) -> tuple[np.ndarray, float]:
        """Store the series; return the validated `y` and the variance of `X`."""
        require_target(self, y)
        if not callable(self.weights) and self.weights is not None:
            check_option(self.weights, "weights", ("uniform", "distance"))
        parsed, variance = self._fit_series(X)
        y = check_array(
            pair_with_series(y, parsed, "y"),
            ensure_2d=False,
            dtype=None,
            ensure_all_finite="allow-nan" if allow_nan else True,
            input_name="y",
            copy=True,
        )
        check_same_count("X", self.n_samples_fit_, "y", len(y))
        return y, variance

    def _compute_votes(
        self, X: SeriesSet | None
    ) -> tuple[FloatArray, IndexArray, ParsedInput | None]:
        """Return the neighbors' normalized weights and indices, and the parsed `X`."""
        (distances, indices), parsed = self._find_neighbors(X, self.n_neighbors)
        if callable(self.weights):
            votes = np.asarray(self.weights(distances), dtype=np.float64)
        elif self.weights == "distance":
            # Scaling by the minimum prevents overflow. Neighbors at distance 0 get all
            # of the weight.
            min_distances = distances[:, :1].astype(np.float64)
            votes = np.where(
                distances == min_distances,
                1,
                min_distances / np.where(distances, distances, 1),
            )
        else:
            votes = np.ones(distances.shape)
        if not (totals := votes.sum(axis=1, keepdims=True)).all():
            raise ValueError(
                "weights returned a total weight of 0 for the neighbors of series "
                f"{np.flatnonzero(totals == 0)[0]}."
            )
        return votes / totals, indices, parsed
