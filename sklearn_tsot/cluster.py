"""k-means clustering of misaligned time series."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from sklearn_tsot._dtw.base import (
    CenterEstimator,
    check_init_centers,
    get_dtw_params,
    resolve_length,
    resolve_n_init,
    warn_if_not_converged,
    wrap_centers,
)
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.divergence import cast_result
from sklearn_tsot._dtw.evaluation import (
    average_nearest_mass,
    compute_penalized_distances,
)
from sklearn_tsot._dtw.kmeans.minibatch import MiniBatchState, update_centers
from sklearn_tsot._dtw.kmeans.solver import KMeansResult, solve_kmeans
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.set_output import SeriesTransformerMixin
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_non_negative,
    check_option,
    check_parameter,
    rollback_on_error,
    validate_random_state,
)

# The values of "scale", in variances, as for the barycenter. A larger warp penalty
# decreases the agreement with known classes.
DEFAULT_SCALES = DTWParams(gamma=0.5, warp_penalty=0.2, time_penalty=1.0)
# A cluster below this fraction of the mean size, or below this number of series, may
# consist of outliers, so `score_samples` does not rely on its center alone.
MIN_RELATIVE_CLUSTER_SIZE, MIN_CLUSTER_SIZE = 0.2, 2


class SoftDTWKMeans(
    ClassNamePrefixFeaturesOutMixin,
    SeriesTransformerMixin,
    ClusterMixin,
    CenterEstimator,
):
    r"""k-means clustering under soft-DTW.

    It minimizes :math:`\sum_i (w_i / m_i) \min_k \mathrm{sdtw}_\gamma(z_k, x_i)` over
    the centers :math:`z_k`, where series :math:`x_i` has weight :math:`w_i` and length
    :math:`m_i`, and then recenters them. Read more in the :ref:`user guide
    <clustering>`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    gamma : "scale" or float, default="scale"
        Smoothing, in units of squared distance. "scale" is 0.5 times the variance
        of the data, summed over channels. 0 is hard DTW.
    length : int or None, default=None
        The length of every center. None is that of an `init` array, or else the
        weighted mean length of the series.
    init : {"k-means++", "random"} or array-like, default="k-means++"
        The method that selects series as initial centers, or centers of shape
        (n_clusters, length[, n_channels]).
    n_init : "auto" or int, default="auto"
        The number of runs, of which the one with the lowest objective before
        recentering is kept. "auto" is 4, or 1 if `init` is an array.
    batch_size : int or None, default=None
        If set, the runs use a subsample of ``max(batch_size, 50 * n_clusters)`` series,
        and mini-batches of this size refine the best run. If None, or if `X` is no
        larger than that subsample, every iteration uses all the series.
    warp_penalty : "scale" or float, default="scale"
        The cost of each non-diagonal move of an alignment. "scale" is 0.2 times the
        variance.
    time_penalty : "scale" or float, default="scale"
        The cost of aligning time steps a full length apart; it is quadratic in their
        time difference. "scale" is the variance. With both penalties at 0, the
        objective is that of Cuturi and Blondel.
    band : int, float or None, default=None
        Sakoe-Chiba radius: a number of time steps, or as a float up to 1.0, a fraction
        of the length.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, at least 1.
    divergence : bool, default=False
        Whether to use the soft-DTW divergence, which removes the blur of a large
        `gamma` and is never negative.
    recenter : "auto" or bool, default="auto"
        Whether to replace the minimizer by the mean of the aligned series, which has
        no spikes, and has each event at its mean time. "auto" is True unless both
        penalties are 0.
    normalize : bool, default=True
        Whether :meth:`transform` returns non-negative distances per time step, or the
        raw soft-DTW values.
    max_iter : int, default=100
        The maximum number of Lloyd iterations per run and resolution, and of
        mini-batch epochs.
    tol : float, default=3e-4
        A run stops when an iteration decreases the loss by less than this fraction of
        the hard DTW loss, or ten times this fraction with recentering.
    n_jobs : int or None, default=None
        The number of joblib workers that execute the runs.
    random_state : int, RandomState or None, default=None
        Seeds the initializations and the mini-batches.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, length[, n_channels])
        The centers, with a channel axis if the series have one.
    labels_ : ndarray of shape (n_series,)
        The nearest center of each training series, as :meth:`predict` gives it.
    inertia_ : float
        The weighted sum of the square roots of the training series' :ref:`center losses
        <center_loss>`, which is the negative of :meth:`score`.
    objective_ : float
        The objective above, evaluated at the centers.
    gamma_, warp_penalty_, time_penalty_ : float
        The smoothing and the penalties that were used.
    variance_ : float
        The variance of the training series, summed over channels.
    n_iter_ : int
        The number of iterations of the best run at its last resolution, or of
        mini-batch epochs.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any, in the order of all results.
    n_features_in_ : int
        The number of columns, if `X` was 2-D.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    References
    ----------
    Cuturi and Blondel, "Soft-DTW: a Differentiable Loss Function for Time-Series",
    ICML 2017.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWKMeans
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> model = SoftDTWKMeans(n_clusters=2, random_state=0).fit(X)
    >>> (model.labels_ == model.predict([[0, 0, 0, 0, 2, 0]])).tolist()
    [True, True, False, False]
    """

    _added_parameters: ClassVar[State] = CenterEstimator._added_parameters | {
        "normalize": False
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | str = "scale",
        length: int | None = None,
        init: str | SeriesSet = "k-means++",
        n_init: int | str = "auto",
        batch_size: int | None = None,
        warp_penalty: float | str = "scale",
        time_penalty: float | str = "scale",
        band: float | None = None,
        max_slope: float | None = None,
        divergence: bool = False,
        recenter: bool | str = "auto",
        normalize: bool = True,
        max_iter: int = 100,
        tol: float = 3e-4,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ):
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.length = length
        self.init = init
        self.n_init = n_init
        self.batch_size = batch_size
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.band = band
        self.max_slope = max_slope
        self.divergence = divergence
        self.recenter = recenter
        self.normalize = normalize
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, X: SeriesSet, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Compute the clustering.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        self
            The fitted estimator.
        """
        full_batch, layout = self._validate_weighted_series(
            X, sample_weight, reset=True
        )
        check_bool(self.normalize, "normalize")
        n_clusters = check_integer(self.n_clusters, "n_clusters")
        if (n_series := len(full_batch.series)) < n_clusters:
            raise ValueError(
                f"n_samples={n_series} should be >= n_clusters={n_clusters}."
            )
        weighted_batch = self._fit_dtw_params(full_batch, DEFAULT_SCALES)
        self._n_samples_seen = len(weighted_batch.series)
        order = weighted_batch.compute_canonical_order()
        state, distances, self.n_iter_, converged = self._solve(
            weighted_batch.take(order)
        )
        if distances is not None:
            distances = distances.T[order.argsort()] if len(order) == n_series else None
        self._set_fitted_attributes(
            state, layout.parsed.has_channel_axis, full_batch, distances
        )

        warn_if_not_converged(self, converged)
        if (n_distinct := len(np.unique(self.labels_))) < n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_distinct}) found smaller than "
                f"n_clusters ({n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @rollback_on_error
    def partial_fit(
        self, X: SeriesSet, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the centers with one batch of series.

        The first call is :meth:`fit`, so its batch should contain every cluster.
        `labels_`, `inertia_` and `objective_` describe the latest batch.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        self
            The updated estimator.
        """
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X, sample_weight=sample_weight)
        batch, _ = self._validate_weighted_series(X, sample_weight, reset=False)
        centers = self._get_centers().to_array()
        state = MiniBatchState(centers, self._seen_weights, self._curvatures)
        weighted_batch = WeightedBatch(
            self._prepare_gaps(batch.series), batch.weights
        ).drop_zero_weights()
        self._n_samples_seen += len(weighted_batch.series)
        state = update_centers(
            state, weighted_batch, get_dtw_params(self), self._resolve_recenter()
        )
        self._set_fitted_attributes(state, self.cluster_centers_.ndim == 3, batch)
        return self

    def _solve(self, weighted_batch: WeightedBatch) -> KMeansResult:
        if self.batch_size is not None:
            check_integer(self.batch_size, "batch_size")
        init, length = self._validate_init(weighted_batch)
        return solve_kmeans(
            weighted_batch,
            self.n_clusters,
            length,
            get_dtw_params(self),
            init,
            validate_random_state(self.random_state),
            recentering=self._resolve_recenter(),
            n_init=resolve_n_init(self.n_init, 4 if isinstance(self.init, str) else 1),
            batch_size=self.batch_size,
            tol=check_non_negative(self.tol, "tol"),
            max_iter=check_integer(self.max_iter, "max_iter"),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _validate_init(
        self, weighted_batch: WeightedBatch
    ) -> tuple[str | FloatArray, int]:
        """Return the name or the array in `init`, and the length of the centers."""
        if isinstance(self.init, str):
            length = resolve_length(self.length, weighted_batch)
            return check_option(self.init, "init", ("k-means++", "random")), length
        centers = check_init_centers(
            self, weighted_batch, parse_series_set(self.init, "init", "targets")
        )
        is_valid = len(centers) == self.n_clusters
        check_parameter(
            is_valid, "n_clusters", f"{len(centers)}, as in init", self.n_clusters
        )
        return centers, centers.shape[1]

    def _set_fitted_attributes(
        self,
        state: MiniBatchState,
        has_channel_axis: bool,
        weighted_batch: WeightedBatch,
        distances: FloatArray | None = None,
    ) -> None:
        centers = state.centers.astype(weighted_batch.series.dtype)
        self.cluster_centers_ = centers if has_channel_axis else centers[..., 0]
        self._seen_weights, self._curvatures = (
            state.cumulative_weights,
            state.curvatures,
        )
        prepared_batch = WeightedBatch(
            self._prepare_gaps(weighted_batch.series), weighted_batch.weights
        )
        if distances is None:
            distances = self._compute_distances(prepared_batch.series)
        self.labels_ = distances.argmin(axis=1)
        self.objective_ = prepared_batch.compute_objective(distances.min(axis=1))
        self.inertia_ = self._compute_inertia(weighted_batch)

    def _migrate(self, state: State) -> State:
        return {"_n_samples_seen": len(state["labels_"])} | super()._migrate(state)

    def _get_centers(self) -> RaggedBatch:
        return wrap_centers(self.cluster_centers_)

    def _compute_distances(self, series: RaggedBatch) -> FloatArray:
        return compute_pairwise_values(
            series, self._get_centers(), get_dtw_params(self), verbose=self.verbose
        )

    def _compute_inertia(self, weighted_batch: WeightedBatch) -> float:
        losses = self._compute_losses(weighted_batch.series)
        # Squared errors would favor the settings that spend a center on outliers.
        return float((weighted_batch.weights * np.sqrt(losses)).sum())

    def predict(self, X: SeriesSet) -> IndexArray:
        """Find the nearest center of each series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The cluster labels.
        """
        return self._find_nearest_centers(self._validate_new_series(X)[0])

    def transform(self, X: SeriesSet) -> FloatArray:
        """Compute the distance of each series to each center.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_clusters)
            The minimum of each row is at the center that :meth:`predict` returns, and
            is the series' :ref:`penalized DTW distance <penalized_dtw>` per time step.
            Each other center adds its excess soft-DTW per time step. Without
            `normalize`, the values are raw soft-DTW, which can be negative and
            scales with the length.
        """
        (series, _), layout = self._validate_weighted_series(X, None, reset=False)
        distances = self._compute_distances(self._prepare_gaps(series))
        if check_bool(self.normalize, "normalize"):
            distances -= distances.min(axis=1, keepdims=True)
            minima = compute_penalized_distances(
                series, self._get_centers(), self.variance_
            )
            distances = (distances + minima[:, None]) / series.lengths[:, None]
        return self._wrap_output(cast_result(distances, series.dtype), layout.parsed)

    def score_samples(self, X: SeriesSet) -> FloatArray:
        """Compute an inlier score for each series that is independent of its length.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The negative :ref:`penalized DTW distance <penalized_dtw>` per time step.
            If the nearest cluster is very small, it is averaged with the distances to
            the next nearest ones. Outliers have the lowest scores.
        """
        series = self._validate_weighted_series(X, None, reset=False)[0].series
        distances = [
            compute_penalized_distances(series, wrap_centers(center), self.variance_)
            for center in self.cluster_centers_[:, None]
        ]
        min_fraction = max(
            MIN_RELATIVE_CLUSTER_SIZE / len(distances),
            MIN_CLUSTER_SIZE / self._n_samples_seen,
        )
        fractions = self._seen_weights / self._seen_weights.sum()
        means = average_nearest_mass(np.transpose(distances), fractions, min_fraction)
        return cast_result(-means / series.lengths, series.dtype)

    def score(
        self, X: SeriesSet, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the negative sum of the roots of the :ref:`losses <center_loss>`.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series in the sum.

        Returns
        -------
        float
            The score, comparable across parameter values; higher is better.
        """
        return -self._compute_inertia(
            self._validate_weighted_series(X, sample_weight, reset=False)[0]
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
