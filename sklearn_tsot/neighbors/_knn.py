"""k-nearest-neighbor estimators under DTW."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sklearn_tsot._dtw.base import (
    score_series,
)
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.costs.dispatch import compute_cost_scale
from sklearn_tsot._dtw.neighbors.base import (
    NO_CONSTRAINTS,
    NeighborsEstimator,
    VotingEstimator,
)
from sklearn_tsot._dtw.neighbors.tuning import (
    N_SCORED_NEIGHBORS,
    compute_label_agreement,
    make_candidates,
)
from sklearn_tsot._dtw.params import Metric
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.set_output import TargetOrderMixin
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_option,
    check_same_count,
    check_sample_weight,
    rollback_on_error,
)


class SoftDTWKNeighborsClassifier(ClassifierMixin, VotingEstimator):
    """Classifier by the vote of the k nearest neighbors under DTW.

    The search is exact, and distances are never negative. Read more in the
    :ref:`user guide <neighbors>`.

    Parameters
    ----------
    n_neighbors : int, default=1
        The number of neighbors.
    weights : {"uniform", "distance"} or callable, default="uniform"
        The weights of the neighbors: equal, inverse to their distance, or a function
        of the array of distances.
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
    open_begin, open_end : bool, default=False
        Whether the alignment of a query may :ref:`start or end <open_ends>` at any step
        of a training series. Either requires ``gamma=0``.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or a
        function from two series to their non-negative cost matrix. For costs other
        than "sqeuclidean", half the mean cost of two steps replaces the variance.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the queries are distributed. It is
        rarely needed on one machine, because the kernel is multithreaded.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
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
    Herrmann and Webb, "Amercing: An Intuitive and Effective Constraint for Dynamic
    Time Warping", Pattern Recognition 137, 2023.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWKNeighborsClassifier
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> model = SoftDTWKNeighborsClassifier().fit(X, ["up", "up", "down", "down"])
    >>> model.predict([[0, 0, 0, 0, 2, 0]]).tolist()
    ['up']
    """

    @rollback_on_error
    def fit(self, X: SeriesSet, y: ArrayLike) -> Self:
        """Store the series and their classes.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,)
            Their classes.

        Returns
        -------
        self
            The fitted estimator.
        """
        labels, variance = self._fit_series_and_targets(X, y)
        check_classification_targets(labels := column_or_1d(labels, warn=True))
        self.classes_, self._labels = np.unique(labels, return_inverse=True)
        self._set_dtw_params(self._select_dtw_params(variance), variance)
        return self

    def _select_dtw_params(self, variance: float) -> dict[str, Any]:
        return self.get_params()

    def _compute_probabilities(
        self, X: SeriesSet | None
    ) -> tuple[FloatArray, ParsedInput | None]:
        votes, indices, parsed = self._compute_votes(X)
        probabilities = np.zeros((len(votes), len(self.classes_)))
        rows = np.arange(len(votes))[:, None]
        np.add.at(probabilities, (rows, self._labels[indices]), votes)
        return probabilities, parsed

    def predict_proba(self, X: SeriesSet | None) -> FloatArray:
        """Estimate the class probabilities from the neighbors' weighted vote.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]), list or None
            The series. None predicts the training series by leave-one-out.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            The class probabilities, in the order of `classes_`.
        """
        return self._compute_probabilities(X)[0]

    def predict(self, X: SeriesSet | None) -> np.ndarray:
        """Predict the class by the neighbors' vote; a tie gives the first class.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]), list or None
            The series. None predicts the training series by leave-one-out.

        Returns
        -------
        ndarray of shape (n_series,)
            The classes.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score(
        self, X: SeriesSet | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]), list or None
            The series. None predicts the training series by leave-one-out.
        y : array-like of shape (n_series,)
            Their classes.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        float
            The score; higher is better.
        """
        probabilities, parsed = self._compute_probabilities(X)
        y_pred = self.classes_[probabilities.argmax(axis=1)]
        return score_series(accuracy_score, y, y_pred, sample_weight, parsed)


class SoftDTWKNeighborsClassifierCV(SoftDTWKNeighborsClassifier):
    """Nearest-neighbor classifier with DTW parameters selected by leave-one-out.

    A candidate's score is the fraction of the training series' neighbors that have
    their class. Beyond `n_neighbors`, the weight halves with each rank, which selects
    better than accuracy. Read more in the :ref:`user guide <neighbors>`.

    Parameters
    ----------
    n_neighbors : int, default=1
        The number of neighbors.
    weights : {"uniform", "distance"} or callable, default="uniform"
        The weights of the neighbors: equal, inverse to their distance, or a function
        of the array of distances.
    param_grid : "auto", dict or list of dicts, default="auto"
        The values to try of `gamma`, `warp_penalty`, `time_penalty`, `band` and
        `max_slope`, as in :class:`~sklearn.model_selection.GridSearchCV`. An omitted
        parameter is 0 or no constraint. "auto" tries eight warp penalties, three bands
        and four gammas, one parameter at a time.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or a
        function from two series to their non-negative cost matrix. For costs other
        than "sqeuclidean", half the mean cost of two steps replaces the variance.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the queries are distributed. It is
        rarely needed on one machine, because the kernel is multithreaded.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    best_params_ : dict
        The best candidate, as parameters of :class:`SoftDTWKNeighborsClassifier`.
    cv_results_ : dict
        The "params" of each candidate, and its "score".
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

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWKNeighborsClassifierCV
    >>> X = [[3, 0, 0, 0], [2, 0, 0, 0], [0, 0, 3, 0], [0, 0, 2, 0]]
    >>> model = SoftDTWKNeighborsClassifierCV().fit(X, ["early"] * 2 + ["late"] * 2)
    >>> model.predict([[0, 0, 4, 0]]).tolist()
    ['late']
    """

    _added_parameters: ClassVar[State] = {}

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        weights: str | Callable[[FloatArray], ArrayLike] | None = "uniform",
        param_grid: Any = "auto",
        metric: Metric = "sqeuclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.param_grid = param_grid
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _select_dtw_params(self, variance: float) -> dict[str, Any]:
        candidates, scores = make_candidates(self.param_grid, variance), []
        n_scored = min(self.n_neighbors + N_SCORED_NEIGHBORS, self.n_samples_fit_) - 1
        for params in make_progress_bar(
            self.verbose, "Candidates", iterable=candidates
        ):
            self._set_dtw_params(params, variance)
            # With a single training series, the search raises ValueError.
            indices = self._find_neighbors(None, max(n_scored, 1))[0].indices
            scores.append(
                compute_label_agreement(self._labels, indices, self.n_neighbors)
            )
        self.cv_results_ = {"params": candidates, "score": np.array(scores)}
        self.best_params_ = candidates[np.argmax(scores)]
        return self.best_params_


def _find_rows_with_target(y: np.ndarray) -> np.ndarray:
    """Return the mask of the rows of a 2-D `y` that are not all NaN."""
    if y.ndim != 2 or (is_missing := pd.isna(y).all(axis=1)).all():
        return np.ones(len(y), bool)
    return ~is_missing


def _compute_r2_score(y: Any, y_pred: FloatArray, sample_weight: Any) -> float:
    """Return R² over the rows that have a target."""
    check_same_count("X", len(y_pred), "y", len(y))
    rows = _find_rows_with_target(y := np.asarray(y))
    weights = check_sample_weight(sample_weight, len(y))
    return float(r2_score(y[rows], y_pred[rows], sample_weight=weights[rows]))


class SoftDTWKNeighborsRegressor(MultiOutputMixin, RegressorMixin, VotingEstimator):
    """Regressor by the mean target of the k nearest neighbors under DTW.

    Read more in the :ref:`user guide <neighbors>`.

    Parameters
    ----------
    n_neighbors : int, default=1
        The number of neighbors.
    weights : {"uniform", "distance"} or callable, default="uniform"
        The weights of the neighbors: equal, inverse to their distance, or a function
        of the array of distances.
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
    open_begin, open_end : bool, default=False
        Whether the alignment of a query may :ref:`start or end <open_ends>` at any step
        of a training series. Either requires ``gamma=0``.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or a
        function from two series to their non-negative cost matrix. For costs other
        than "sqeuclidean", half the mean cost of two steps replaces the variance.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the queries are distributed. It is
        rarely needed on one machine, because the kernel is multithreaded.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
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

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWKNeighborsRegressor
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> SoftDTWKNeighborsRegressor(2).fit(X, [1, 2, 8, 9]).predict([[0, 0, 2, 0]])
    array([1.5])
    """

    @rollback_on_error
    def fit(self, X: SeriesSet, y: ArrayLike) -> Self:
        """Store the series and their targets.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,) or (n_series, n_outputs)
            Their targets. A row of a 2-D `y` that is all NaN is skipped, as for
            ``make_windows(include_latest=True)``.

        Returns
        -------
        self
            The fitted estimator.
        """
        targets, variance = self._fit_series_and_targets(X, y, allow_nan=True)
        if not (has_target := _find_rows_with_target(targets)).all():
            series = RaggedBatch(self._steps, self._lengths)
            series = series.take(np.flatnonzero(has_target))
            self._steps, self._lengths = series.steps, series.lengths
            self.n_samples_fit_ = len(series)
            variance = compute_cost_scale(series, self.metric_)
        self._targets = check_array(
            targets[has_target], ensure_2d=False, input_name="y"
        )
        self._set_dtw_params(self.get_params(), variance)
        return self

    def _average_targets(
        self, X: SeriesSet | None
    ) -> tuple[FloatArray, ParsedInput | None]:
        votes, indices, parsed = self._compute_votes(X)
        return np.einsum("ik,ik...->i...", votes, self._targets[indices]), parsed

    def predict(self, X: SeriesSet | None) -> FloatArray:
        """Average the neighbors' targets.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]), list or None
            The series. None predicts the training series by leave-one-out.

        Returns
        -------
        ndarray of shape (n_series,) or (n_series, n_outputs)
            The weighted means.
        """
        return self._average_targets(X)[0]

    def score(
        self, X: SeriesSet | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R², the coefficient of determination.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]), list or None
            The series. None predicts the training series by leave-one-out.
        y : array-like of shape (n_series,) or (n_series, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        float
            The score; higher is better.
        """
        y_pred, parsed = self._average_targets(X)
        return score_series(_compute_r2_score, y, y_pred, sample_weight, parsed)


class SoftDTWKNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin,
    TargetOrderMixin,
    TransformerMixin,
    NeighborsEstimator,
):
    """Transform series into a sparse k-nearest-neighbor graph under DTW.

    Estimators with ``metric="precomputed"`` accept the graph, such as
    :class:`~sklearn.cluster.DBSCAN` and :class:`~sklearn.neighbors.LocalOutlierFactor`.
    Read more in the :ref:`user guide <neighbors>`.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors. As in scikit-learn, "distance" adds one, because a
        training series is its own nearest neighbor.
    mode : {"distance", "connectivity"}, default="distance"
        Whether the weight of each edge is its distance or 1.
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
    open_begin, open_end : bool, default=False
        Whether the alignment of a query may :ref:`start or end <open_ends>` at any step
        of a training series. Either requires ``gamma=0``.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or a
        function from two series to their non-negative cost matrix. For costs other
        than "sqeuclidean", half the mean cost of two steps replaces the variance.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the queries are distributed. It is
        rarely needed on one machine, because the kernel is multithreaded.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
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

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn_tsot import SoftDTWKNeighborsTransformer
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> graph = SoftDTWKNeighborsTransformer(2).fit_transform(X)
    >>> DBSCAN(2, min_samples=2, metric="precomputed").fit_predict(graph).tolist()
    [0, 0, 1, 1]
    """

    _added_parameters: ClassVar[State] = NO_CONSTRAINTS

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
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
        self.mode = mode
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

    @rollback_on_error
    def fit(self, X: SeriesSet, y: Any = None) -> Self:
        """Store the series.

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
        check_option(self.mode, "mode", ("connectivity", "distance"))
        self._set_dtw_params(self.get_params(), self._fit_series(X)[1])
        return self

    def transform(self, X: SeriesSet) -> csr_array | csr_matrix:
        """Compute the graph of the nearest training series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        sparse matrix or array of shape (n_series, n_samples_fit)
            The graph in CSR format, with each row sorted by distance. scikit-learn's
            ``sparse_interface`` setting selects the type.
        """
        return self.kneighbors_graph(
            X, self.n_neighbors + (self.mode == "distance"), self.mode
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_
