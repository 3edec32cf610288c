"""Scores of clusterings and of forecasts."""

import numpy as np
import sklearn.metrics
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from sklearn_tsot._dtw.comparison import (
    UserParams,
    compare_sets,
)
from sklearn_tsot._dtw.forecasts import (
    compare_forecasts,
    compute_d2_score,
    compute_mean_dtw,
    compute_timing_error,
)
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import Metric
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._input.pairing import pair_with_series
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_same_count,
    validate_random_state,
)


def silhouette_score(
    X: SeriesSet,
    labels: ArrayLike,
    *,
    gamma: float | str = "scale",
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    metric: Metric = "sqeuclidean",
    normalize: bool = False,
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_jobs: int | None = None,
) -> float:
    """Compute the mean silhouette of clusters under the soft-DTW divergence.

    Unlike soft-DTW itself, the divergence is never negative, which keeps the score in
    range. Use it to compare clusterings of one set, for example to choose n_clusters.

    Parameters
    ----------
    X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
        The series.
    labels : array-like of shape (n_series,)
        The cluster label of each series.
    gamma : float or "scale", default="scale"
        Smoothing, as in :func:`soft_dtw`. 0 is hard DTW.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".
    normalize : bool, default=False
        Whether to divide each divergence by the sum of the two lengths.
    sample_size : int or None, default=None
        The size of a random subset to score, since time and memory are quadratic in
        the number of series. None uses all.
    random_state : int, RandomState or None, default=None
        Controls the sampling of that subset.
    n_jobs : int or None, default=None
        The number of joblib workers, as in :func:`pairwise_soft_dtw`.

    Returns
    -------
    float
        From -1 to 1; higher is better.

    Examples
    --------
    >>> from sklearn_tsot.metrics import silhouette_score
    >>> X = [[0, 3, 0, 0], [0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> silhouette_score(X, ["up", "up", "down", "down"], gamma=0)
    1.0
    """
    comparison = compare_sets(
        X,
        None,
        UserParams(gamma, warp_penalty, time_penalty, band, True, metric, max_slope),
    )
    comparison.check_float32_resolution()
    series = comparison.X
    clusters = column_or_1d(
        pair_with_series(labels, comparison.x_layout.parsed, "labels")
    )
    check_same_count("X", len(series), "labels", len(clusters))
    if sample_size is not None:
        indices = validate_random_state(random_state).permutation(len(series))
        indices = indices[: check_integer(sample_size, "sample_size")]
        series, clusters = series.take(indices), clusters[indices]
    normalize = check_bool(normalize, "normalize")
    matrix = compute_pairwise_values(
        series, None, comparison.dtw_params, normalize=normalize, n_jobs=n_jobs
    )
    return float(
        sklearn.metrics.silhouette_score(matrix, clusters, metric="precomputed")
    )


def mean_dtw_error(
    y_true: SeriesSet,
    y_pred: SeriesSet,
    *,
    sample_weight: ArrayLike | None = None,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    metric: Metric = "sqeuclidean",
) -> float:
    """Compute the mean hard DTW between forecasts and the true series.

    For one step it is the mean squared error. Lower is better, so give
    :func:`~sklearn.metrics.make_scorer` ``greater_is_better=False``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples[, horizon[, n_channels]]) or list
        The true series and the forecasts. Their lengths may differ.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`. Without them,
        a forecast's timing error has no cost.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".

    Returns
    -------
    float
        The error. It is not divided by the horizon.

    Examples
    --------
    >>> from sklearn_tsot.metrics import mean_dtw_error
    >>> mean_dtw_error([[0, 2, 0, 0], [1, 1, 1, 1]], [[0, 0, 2, 0], [1, 1, 1, 2]])
    0.5
    """
    params = UserParams(
        0, warp_penalty, time_penalty, band, metric=metric, max_slope=max_slope
    )
    return compute_mean_dtw(compare_forecasts(y_true, y_pred, sample_weight, params))


def mean_timing_error(
    y_true: SeriesSet,
    y_pred: SeriesSet,
    *,
    sample_weight: ArrayLike | None = None,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    metric: Metric = "sqeuclidean",
) -> float:
    """Compute how many steps early or late forecasts are, on average.

    Hard DTW matches each true step with steps of its forecast. Their distance in time
    is averaged with the squared change of the truth as its weight, so that events
    count and flat segments do not. A flat forecast has no timing error, so read this
    together with :func:`mean_dtw_error`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples[, horizon[, n_channels]]) or list
        The true series and the forecasts. A forecast of another length is resampled.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".

    Returns
    -------
    float
        The error, in steps of the true series.

    Examples
    --------
    >>> from sklearn_tsot.metrics import mean_timing_error
    >>> mean_timing_error([[0, 0, 0, 0, 2, 0, 0]], [[0, 0, 2, 0, 0, 0, 0]])
    2.0
    """
    params = UserParams(
        0, warp_penalty, time_penalty, band, metric=metric, max_slope=max_slope
    )
    return compute_timing_error(
        compare_forecasts(y_true, y_pred, sample_weight, params)
    )


def d2_dtw_score(
    y_true: SeriesSet,
    y_pred: SeriesSet,
    *,
    sample_weight: ArrayLike | None = None,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
) -> float:
    """Compute the fraction of a constant forecast's DTW error that a model removes.

    The constant is the DBA barycenter of `y_true`, initialized with its mean. For one
    step the score is R².

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples[, horizon[, n_channels]]) or list
        The true series and the forecasts. Their lengths may differ.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`. Without them,
        a forecast's timing error has no cost.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.

    Returns
    -------
    float
        At most 1, and negative for forecasts that are worse than the constant. If the
        constant is exact, it is 1 for exact forecasts and 0 for any others.

    Examples
    --------
    >>> from sklearn_tsot.metrics import d2_dtw_score
    >>> d2_dtw_score([[0, 2, 0, 0], [0, 4, 0, 0]], [[0, 0, 2, 0], [0, 0, 3, 0]])
    0.5
    """
    params = UserParams(0, warp_penalty, time_penalty, band, max_slope=max_slope)
    return compute_d2_score(compare_forecasts(y_true, y_pred, sample_weight, params))
