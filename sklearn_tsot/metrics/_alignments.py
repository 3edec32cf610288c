"""Alignments of two series: expected alignments, paths and warping."""

from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from sklearn_tsot._dtw.comparison import (
    UserParams,
    compare_two,
)
from sklearn_tsot._dtw.params import Metric, check_metric
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
)


def soft_dtw_alignment(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    gamma: float | str = 1.0,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
    sparse: bool = False,
) -> FloatArray | csr_array:
    """Compute the expected alignment of two series under soft-DTW.

    Parameters
    ----------
    x, y : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series, of any two lengths.
    gamma : float or "scale", default=1.0
        Smoothing. At 0, the result marks the path from :func:`dtw_path`.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of `y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`.
    sparse : bool, default=False
        Whether to return a sparse array, whose size is at most the band's area.

    Returns
    -------
    ndarray or scipy.sparse.csr_array of shape (len(x), len(y))
        The probability that step i of `x` is aligned to step j of `y`. It is zero for
        steps that are NaN.

    Examples
    --------
    >>> from sklearn_tsot.metrics import soft_dtw_alignment
    >>> soft_dtw_alignment([0, 0], [0, 0]).round(2)
    array([[1.  , 0.33],
           [0.33, 1.  ]])
    """
    comparison = compare_two(
        x,
        y,
        UserParams(
            gamma,
            warp_penalty,
            time_penalty,
            band,
            metric=metric,
            max_slope=max_slope,
            open_begin=open_begin,
            open_end=open_end,
        ),
    )
    return comparison.compute_alignment(check_bool(sparse, "sparse"))


def dtw_path(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
) -> tuple[IndexArray, float]:
    """Find the optimal alignment of two series under hard DTW.

    Parameters
    ----------
    x, y : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series, of any two lengths.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of `y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`.

    Returns
    -------
    path : ndarray of shape (n_pairs, 2)
        Indices into `x` and `y` as given, in time order. Missing steps do not
        appear. Ties go to the diagonal step.
    cost : float
        Hard DTW: the sum of costs and penalties along the path.

    Examples
    --------
    >>> from sklearn_tsot.metrics import dtw_path
    >>> path, cost = dtw_path([0, 1, 3], [0, 1, 1, 4])
    >>> path.tolist(), cost
    ([[0, 0], [1, 1], [1, 2], [2, 3]], 1.0)
    """
    params = UserParams(
        0.0,
        warp_penalty,
        time_penalty,
        band,
        metric=metric,
        max_slope=max_slope,
        open_begin=open_begin,
        open_end=open_end,
    )
    return compare_two(x, y, params).find_path()


def warp(
    x: ArrayLike,
    onto: ArrayLike,
    *,
    gamma: float | str = 0.0,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
) -> FloatArray:
    """Warp a series onto the time axis of another.

    Parameters
    ----------
    x, onto : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series to warp, and the reference series.
    gamma : float or "scale", default=0.0
        Smoothing. 0 follows the path from :func:`dtw_path`, and larger values average
        over the expected alignment.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of `onto`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".

    Returns
    -------
    ndarray of the shape of `onto`
        For each of its steps, the mean of the steps of `x` aligned to it. It is NaN
        where `onto` is missing, and where no observed value of `x` is aligned.

    Examples
    --------
    >>> from sklearn_tsot.metrics import warp
    >>> warp([0, 5, 0, 0], onto=[0, 0, 0, 4, 0])
    array([0., 0., 0., 5., 0.])
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        metric=check_metric(metric),
        max_slope=max_slope,
        open_begin=open_begin,
        open_end=open_end,
    )
    return compare_two(x, onto, params, "onto").warp()
