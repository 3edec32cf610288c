"""Outlier detection by the DTW distances to nearest neighbors."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from sklearn_tsot._dtw.neighbors.base import NeighborsEstimator
from sklearn_tsot._dtw.params import Metric
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_parameter,
    is_auto,
    is_finite_number,
    rollback_on_error,
)

# Tukey's outer fence, in interquartile ranges above the third quartile.
FENCE_WIDTH = 3


def _compute_auto_offset(scores: FloatArray) -> float:
    """Return the score at Tukey's fence, on square roots, which are less skewed."""
    lower, upper = np.percentile(np.sqrt(-scores, dtype=np.float64), [25, 75])
    fence = upper + FENCE_WIDTH * (upper - lower)
    # If the quartiles are equal, rounding must not put them beyond the fence.
    return -float(fence**2) * (1 + 1e-6)


def _check_novelty(detector: "SoftDTWOutlierDetector") -> bool:
    if not detector.novelty:
        raise AttributeError(
            "Scoring new series requires novelty=True. For the training series, use "
            "fit_predict and training_scores_."
        )
    return True


def _check_no_novelty(detector: "SoftDTWOutlierDetector") -> bool:
    if detector.novelty:
        raise AttributeError("fit_predict requires novelty=False.")
    return True


class SoftDTWOutlierDetector(OutlierMixin, NeighborsEstimator):
    """Outlier detector by the mean DTW distance to the k nearest neighbors.

    Each distance is divided by the mean length of its two series. Read more in the
    :ref:`user guide <outliers>`.

    Parameters
    ----------
    n_neighbors : int, default=10
        The number of neighbors, capped at half the number of training series. A group
        of similar outliers is detected only if it is smaller than this.
    contamination : "auto" or float, default="auto"
        The fraction of outliers in the training series, in (0, 0.5]. "auto" sets the
        threshold three interquartile ranges above the third quartile of the square
        roots of their mean distances, so there may be no outlier.
    novelty : bool, default=False
        False labels the training series with :meth:`fit_predict`. True enables
        :meth:`predict`, :meth:`decision_function` and :meth:`score_samples`, which are
        for new series only, since a training series is its own nearest neighbor.
    gamma : "scale" or float, default=0.0
        Smoothing, in the units of the cost. 0 is hard DTW, whose search is pruned;
        a positive value gives the soft-DTW divergence. "scale" is the variance of the
        training series, summed over channels.
    warp_penalty : "scale" or float, default="scale"
        The cost of each non-diagonal step of an alignment. "scale" is 0.1 times the
        variance, and 0 is standard DTW.
    time_penalty : "scale" or float, default=0.0
        The cost of a time shift of one series length. "scale" is the variance.
    band : int, float or None, default=None
        Sakoe-Chiba radius: a number of steps, or as a float up to 1.0, a fraction of
        the length.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, at least 1.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`, as in
        :class:`SoftDTWKNeighborsClassifier`.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the queries are distributed.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    training_scores_ : ndarray of shape (n_series,)
        The negative mean distance of each training series to its neighbors among the
        others. Outliers have the lowest scores.
    offset_ : float
        The score below which a series is an outlier.
    n_neighbors_ : int
        The number of neighbors that is used.
    gamma_, warp_penalty_, time_penalty_ : float
        The smoothing and the penalties that are used.
    band_, max_slope_ : int, float or None
        The constraints that are used.
    metric_ : str or callable
        The cost that is used.
    n_samples_fit_ : int
        The number of training series.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    References
    ----------
    Angiulli and Pizzuti, "Fast Outlier Detection in High Dimensional Spaces",
    PKDD 2002.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWOutlierDetector
    >>> X = [[0, 3, 0, 0], [0, 0, 3, 0], [0, 4, 0, 0], [0, 0, 4, 0], [0, -3, 0, 0]]
    >>> SoftDTWOutlierDetector().fit_predict(X).tolist()
    [1, 1, 1, 1, -1]
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        contamination: float | str = "auto",
        novelty: bool = False,
        gamma: float | str = 0.0,
        warp_penalty: float | str = "scale",
        time_penalty: float | str = 0.0,
        band: float | None = None,
        max_slope: float | None = None,
        metric: Metric = "sqeuclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty
        self.gamma = gamma
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.band = band
        self.max_slope = max_slope
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: SeriesSet, y: Any = None) -> Self:
        """Store and score the series, and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_bool(self.novelty, "novelty")
        fraction: Any = self.contamination
        check_parameter(
            is_auto(fraction) or (is_finite_number(fraction) and 0 < fraction <= 0.5),
            "contamination",
            "'auto' or a number in (0, 0.5]",
            fraction,
        )
        self._set_dtw_params(self.get_params(), self._fit_series(X)[1])
        # With more, an outlier would be a neighbor of every series.
        self.n_neighbors_ = min(self.n_neighbors, max(self.n_samples_fit_ // 2, 1))
        self.training_scores_ = self._compute_scores(None)
        self.offset_ = (
            _compute_auto_offset(self.training_scores_)
            if is_auto(fraction)
            else float(np.quantile(self.training_scores_, fraction))
        )
        return self

    def _compute_scores(self, X: SeriesSet | None) -> FloatArray:
        queries, _ = self._validate_queries(X)
        distances, indices = self._search(queries, self.n_neighbors_)
        lengths = self._lengths if queries is None else queries.lengths
        mean_lengths = (lengths[:, None] + self._lengths[indices]) / 2
        return -(distances / mean_lengths).mean(axis=1).astype(distances.dtype)

    @available_if(_check_no_novelty)
    def fit_predict(self, X: SeriesSet, y: Any = None) -> IndexArray:
        """Fit, and label the training series. Requires ``novelty=False``.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_series,)
            -1 for an outlier, and 1 for an inlier.
        """
        self.fit(X)
        return np.where(self.training_scores_ < self.offset_, -1, 1)

    @available_if(_check_novelty)
    def score_samples(self, X: SeriesSet) -> FloatArray:
        """Compute the inlier scores of new series. Requires ``novelty=True``.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The negative mean distance to the nearest training series.
        """
        return self._compute_scores(X)

    @available_if(_check_novelty)
    def decision_function(self, X: SeriesSet) -> FloatArray:
        """Compute :meth:`score_samples` minus `offset_`. Requires ``novelty=True``.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The shifted scores, which are negative for outliers.
        """
        return self._compute_scores(X) - self.offset_

    @available_if(_check_novelty)
    def predict(self, X: SeriesSet) -> IndexArray:
        """Label new series. Requires ``novelty=True``.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            -1 for an outlier, and 1 for an inlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
