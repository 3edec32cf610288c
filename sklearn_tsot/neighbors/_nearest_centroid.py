"""Nearest centroid classification under soft-DTW."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import (
    ClassifierMixin,
)
from sklearn.metrics import accuracy_score

from sklearn_tsot._dtw.barycenter.solver import (
    solve_default_barycenter,
)
from sklearn_tsot._dtw.base import (
    CenterEstimator,
    get_dtw_params,
    read_classes,
    resolve_length,
    score_series,
    warn_if_not_converged,
    wrap_centers,
)
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.calibration import fit_temperature
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.jobs import run_jobs
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_integer,
    check_non_negative,
    require_target,
    rollback_on_error,
    validate_random_state,
)

# The values of "scale", as multiples of the variance.
SCALE_FACTORS = DTWParams(gamma=0.1, warp_penalty=0.2, time_penalty=1.0)


class SoftDTWNearestCentroid(ClassifierMixin, CenterEstimator):
    """Nearest centroid classifier, with soft-DTW barycenters as centroids.

    Each centroid is the :class:`SoftDTWBarycenter` of its class. Read more in the
    :ref:`user guide <classification>`.

    Parameters
    ----------
    gamma : "scale" or float, default="scale"
        Smoothing, in units of squared distance. "scale" is 0.1 times the variance
        of the data, summed over channels. 0 is hard DTW.
    length : int or None, default=None
        The length of every centroid. None is the weighted mean length of the series.
    warp_penalty : "scale" or float, default=0.0
        The cost of each non-diagonal step of an alignment. "scale" is 0.2 times the
        variance.
    time_penalty : "scale" or float, default=0.0
        The cost of a time shift of one series length; it is quadratic in the shift.
        "scale" is the variance. With both penalties at 0, the objective is that of
        Cuturi and Blondel.
    band : int, float or None, default=None
        Sakoe-Chiba radius: a number of steps, or as a float up to 1.0, a fraction of
        the length.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, at least 1.
    divergence : bool, default=False
        Whether to use the soft-DTW divergence, which removes the smoothing bias of a
        large `gamma`.
    recenter : "auto" or bool, default="auto"
        Whether to refine the minimizer into the mean of the aligned series, which has
        no spikes, and has each event at its mean time. "auto" is True unless both
        penalties are 0.
    max_iter : int, default=300
        The maximum number of solver iterations for each class.
    tol : float, default=3e-4
        The solver stops when an iteration decreases the objective by less than this
        fraction of the hard DTW loss, or of up to four times that loss for a large
        `gamma`.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the classes are distributed.
    random_state : int, RandomState or None, default=None
        Has no effect, because :meth:`fit` is deterministic. It is accepted for
        consistency with the other soft-DTW estimators.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    centroids_ : ndarray of shape (n_classes, length[, n_channels])
        The barycenters, with a channel axis if the series have one.
    classes_ : ndarray of shape (n_classes,)
        The class labels with a positive total sample weight.
    gamma_, warp_penalty_, time_penalty_ : float
        The smoothing and the penalties that were used.
    variance_ : float
        The variance of the training series, summed over channels.
    temperature_ : float
        The softmax temperature of :meth:`predict_proba`, in units of soft-DTW per
        step, fitted to the training series.
    n_iter_ : int
        The maximum number of solver iterations over the classes.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any, in the order of all results.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    References
    ----------
    Cuturi and Blondel, "Soft-DTW: a Differentiable Loss Function for Time-Series",
    ICML 2017.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWNearestCentroid
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> model = SoftDTWNearestCentroid().fit(X, ["up", "up", "down", "down"])
    >>> model.predict([[0, 0, 0, 0, 2, 0]]).tolist()
    ['up']
    """

    def __init__(
        self,
        gamma: float | str = "scale",
        *,
        length: int | None = None,
        warp_penalty: float | str = 0.0,
        time_penalty: float | str = 0.0,
        band: float | None = None,
        max_slope: float | None = None,
        divergence: bool = False,
        recenter: bool | str = "auto",
        max_iter: int = 300,
        tol: float = 3e-4,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ):
        self.gamma = gamma
        self.length = length
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.band = band
        self.max_slope = max_slope
        self.divergence = divergence
        self.recenter = recenter
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, X: SeriesSet, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Compute the barycenter of each class.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,)
            Their classes.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series within its class.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_target(self, y)
        weighted_batch, layout = self._validate_weighted_series(
            X, sample_weight, reset=True
        )
        y_array = read_classes(y, layout.parsed, len(weighted_batch.series))
        self.classes_, labels = np.unique(
            y_array[weighted_batch.weights > 0], return_inverse=True
        )
        weighted_batch = self._fit_dtw_params(weighted_batch, SCALE_FACTORS)

        validate_random_state(self.random_state)
        tol = check_non_negative(self.tol, "tol")
        max_iter = check_integer(self.max_iter, "max_iter")
        length = resolve_length(self.length, weighted_batch)
        dtw_params, n_classes = get_dtw_params(self), len(self.classes_)
        shared_args = length, dtw_params, self._resolve_recenter(), tol, max_iter
        jobs = (
            (self._select_class(weighted_batch, labels, label), *shared_args)
            for label in range(n_classes)
        )
        lazy_results = run_jobs(solve_default_barycenter, jobs, self.n_jobs)
        results = list(
            make_progress_bar(
                self.verbose, "Classes", iterable=lazy_results, total=n_classes
            )
        )

        centroids = np.array(
            [result.series for result in results], weighted_batch.series.dtype
        )
        self.centroids_ = layout.squeeze_channels(centroids)
        self.n_iter_ = max(result.n_iter for result in results)
        self.temperature_ = fit_temperature(
            self._compute_distances(weighted_batch.series),
            labels,
            weighted_batch.weights,
            weighted_batch.compute_sort_keys(),
        )
        warn_if_not_converged(self, all(result.converged for result in results))
        return self

    def _select_class(
        self, weighted_batch: WeightedBatch, labels: IndexArray, label: int
    ) -> WeightedBatch:
        members = weighted_batch.take(np.flatnonzero(labels == label))
        observed = members.series.find_observed_channels().any(axis=0)
        if not observed.all():
            raise ValueError(
                f"Channel {observed.argmin()} is NaN in every series of the class "
                f"{self.classes_[label]}, so its centroid is undefined. Drop the "
                "channel."
            )
        return members

    def _get_centers(self) -> RaggedBatch:
        return wrap_centers(self.centroids_)

    def _migrate(self, state: State) -> State:
        state = super()._migrate(state)
        return {"temperature_": state["variance_"] or 1.0} | state

    def _compute_distances(self, series: RaggedBatch) -> FloatArray:
        distances = compute_pairwise_values(
            series, self._get_centers(), get_dtw_params(self), verbose=self.verbose
        )
        return distances / series.lengths[:, None]

    def _compute_logits(self, X: SeriesSet) -> FloatArray:
        return (
            -self._compute_distances(self._validate_new_series(X)[0])
            / self.temperature_
        )

    def predict(self, X: SeriesSet) -> np.ndarray:
        """Predict the class of the nearest centroid.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The classes.
        """
        class_indices = self._find_nearest_centers(self._validate_new_series(X)[0])
        return self.classes_[class_indices]

    def decision_function(self, X: SeriesSet) -> FloatArray:
        """Compute the log probabilities or the log odds of the classes.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_classes) or (n_series,)
            The logarithm of :meth:`predict_proba` or, for two classes, the log odds
            of the second.
        """
        logits = self._compute_logits(X)
        if len(self.classes_) == 2:
            return logits[:, 1] - logits[:, 0]
        return log_softmax(logits, axis=1)

    def predict_proba(self, X: SeriesSet) -> FloatArray:
        """Estimate the probability of each class, assuming a uniform prior.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            The softmax of the negative soft-DTW per step, divided by `temperature_`.
        """
        return softmax(self._compute_logits(X), axis=1)

    def score(
        self, X: SeriesSet, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,)
            Their classes.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        float
            The weighted fraction of correctly classified series.
        """
        series, layout = self._validate_new_series(X)
        y_pred = self.classes_[self._find_nearest_centers(series)]
        return score_series(accuracy_score, y, y_pred, sample_weight, layout.parsed)
