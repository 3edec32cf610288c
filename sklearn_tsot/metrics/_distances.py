"""Soft-DTW values, gradients and kernel matrices."""

import numpy as np
from numpy.typing import ArrayLike

from sklearn_tsot._dtw.comparison import (
    UserParams,
    compare_rows,
    compare_sets,
    compare_two,
)
from sklearn_tsot._dtw.divergence import cast_result
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import Metric
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_parameter,
    is_auto,
)


def soft_dtw(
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
    divergence: bool = False,
    normalize: bool = False,
) -> float:
    r"""Compute soft-DTW between two series.

    This is :math:`-\gamma \log \sum_A \exp(-\langle A, \Delta \rangle / \gamma)` over
    all alignments :math:`A`, where by default :math:`\Delta_{ij} = \|x_i - y_j\|^2`.
    It can be negative, and no square root is taken. Memory is linear in the lengths.

    Parameters
    ----------
    x, y : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series, of any two lengths n and m. NaN marks :ref:`missing values
        <missing>`.
    gamma : float or "scale", default=1.0
        Smoothing, in the units of the cost. 0 is hard DTW. Here and in the penalties,
        "scale" is half the mean cost of two steps, which for squared distance is the
        variance of the series, summed over channels.
    warp_penalty : float or "scale", default=0.0
        Added for each move of an alignment that is not diagonal.
    time_penalty : float or "scale", default=0.0
        Matching steps i and j costs ``time_penalty * (i/(n-1) - j/(m-1))**2`` more.
    band : int, float or None, default=None
        Sakoe-Chiba radius around the line between the corners: a number of steps
        of the shorter series, or as a float up to 1.0, a fraction of its length.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, at least 1. Measured from either
        end, one series advances at most this many times as fast as the other.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of `y`. It always covers
        all of `x`. This :ref:`changes the constraints <open_ends>` and `time_penalty`.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or
        a function that maps series of shapes (n, n_channels) and (m, n_channels) to
        their cost matrix. With "precomputed", `x` is that matrix, and there is no `y`.
        Costs may be negative, and infinity forbids a match.
    divergence : bool, default=False
        Subtract ``(soft_dtw(x, x) + soft_dtw(y, y)) / 2``. The result is zero for
        equal series and, under a named metric, never negative.
    normalize : bool, default=False
        Whether to divide by ``n + m``, to compare pairs of different lengths.

    Returns
    -------
    float
        The value.

    References
    ----------
    Cuturi and Blondel, "Soft-DTW: a Differentiable Loss Function for Time-Series",
    ICML 2017.

    Blondel, Mensch and Vert, "Differentiable Divergences Between Time Series",
    AISTATS 2021.

    Herrmann and Webb, "Amercing: An Intuitive and Effective Constraint for Dynamic
    Time Warping", Pattern Recognition 137, 2023.

    Examples
    --------
    >>> from sklearn_tsot.metrics import soft_dtw
    >>> soft_dtw([0, 1, 2], [0, 1, 1, 3], gamma=0)
    1.0
    >>> soft_dtw([0, 1, 2], [0, 1, 1, 3], gamma=0, warp_penalty=0.5)
    1.5
    >>> soft_dtw([1, 2], [9, 1, 2, 9], gamma=0, open_begin=True, open_end=True)
    0.0
    >>> soft_dtw([[1, 4], [3, -2]], gamma=0, metric="precomputed")
    -1.0
    >>> round(soft_dtw([0, 0, 0], [0, 0, 0]), 3)  # -log of the 13 alignments
    -2.565
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        divergence,
        metric,
        max_slope,
        open_begin,
        open_end,
    )
    return float(compare_two(x, y, params).compute_values(normalize)[0])


def soft_dtw_grad(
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
    divergence: bool = False,
    normalize: bool = False,
) -> tuple[float, FloatArray]:
    """Compute soft-DTW between two series, and its gradient with respect to `x`.

    Parameters
    ----------
    x, y : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series, of any two lengths.
    gamma : float or "scale", default=1.0
        Smoothing. At 0, the gradient is that of the path from :func:`dtw_path`.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of `y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`. With "precomputed", the gradient
        is with respect to the matrix. A function is differentiated by central
        differences, at two calls for each channel.
    divergence : bool, default=False
        Whether to use the divergence, as in :func:`soft_dtw`.
    normalize : bool, default=False
        Whether to divide by the sum of the two lengths.

    Returns
    -------
    value : float
        The same as :func:`soft_dtw`.
    gradient : ndarray of the shape of `x`
        It is zero at steps that are NaN.

    Examples
    --------
    >>> from sklearn_tsot.metrics import soft_dtw_grad
    >>> soft_dtw_grad([0, 1, 2], [0, 1, 1, 3], gamma=0)
    (1.0, array([ 0.,  0., -2.]))
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        divergence,
        metric,
        max_slope,
        open_begin,
        open_end,
    )
    values, gradients = compare_two(x, y, params).compute_derivatives(normalize)
    return float(values[0]), gradients[0]


def paired_soft_dtw(
    X: SeriesSet,
    Y: SeriesSet | None = None,
    *,
    gamma: float | str = 1.0,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
    divergence: bool = False,
    normalize: bool = False,
) -> FloatArray:
    """Compute soft-DTW between the series of equal index in two sets.

    Parameters
    ----------
    X, Y : array-like of shape (n_series, n_timestamps[, n_channels]) or list
        Two sets with the same number of series.
    gamma : float or "scale", default=1.0
        Smoothing, in the units of the cost. 0 is hard DTW.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of a series of `Y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`. With "precomputed", `X` is an
        array or a list of cost matrices, and there is no `Y`.
    divergence : bool, default=False
        Whether to use the divergence, as in :func:`soft_dtw`.
    normalize : bool, default=False
        Whether to divide by the sum of the two lengths.

    Returns
    -------
    ndarray of shape (n_series,)
        The values; float32 if both sets are.

    Examples
    --------
    >>> from sklearn_tsot.metrics import paired_soft_dtw
    >>> paired_soft_dtw([[0, 1], [0, 1]], [[0, 0, 1], [0, 3]], gamma=0)
    array([0., 4.])
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        divergence,
        metric,
        max_slope,
        open_begin,
        open_end,
    )
    comparison = compare_rows(X, Y, params)
    return cast_result(comparison.compute_values(normalize), comparison.dtype)


def paired_soft_dtw_grad(
    X: SeriesSet,
    Y: SeriesSet | None = None,
    *,
    gamma: float | str = 1.0,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
    divergence: bool = False,
    normalize: bool = False,
) -> tuple[FloatArray, FloatArray | list[FloatArray]]:
    """Compute paired soft-DTW, and its gradient with respect to each series of `X`.

    Parameters
    ----------
    X, Y : array-like of shape (n_series, n_timestamps[, n_channels]) or list
        Two sets with the same number of series.
    gamma : float or "scale", default=1.0
        Smoothing, in the units of the cost. 0 is hard DTW.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of a series of `Y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`. With "precomputed", `X` is an
        array or a list of cost matrices, and there is no `Y`.
    divergence : bool, default=False
        Whether to use the divergence, as in :func:`soft_dtw`.
    normalize : bool, default=False
        Whether to divide by the sum of the two lengths.

    Returns
    -------
    values : ndarray of shape (n_series,)
        The same as :func:`paired_soft_dtw`.
    gradients : ndarray of the shape of `X`, or a list if its lengths differ
        They are zero at steps that are NaN.

    Examples
    --------
    >>> from sklearn_tsot.metrics import paired_soft_dtw_grad
    >>> paired_soft_dtw_grad([[0, 1], [0, 1]], [[0, 0, 1], [0, 3]], gamma=0)[1]
    array([[ 0.,  0.],
           [ 0., -4.]])
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        divergence,
        metric,
        max_slope,
        open_begin,
        open_end,
    )
    comparison = compare_rows(X, Y, params)
    values, gradients = comparison.compute_derivatives(normalize)
    return cast_result(values, comparison.dtype), gradients


def pairwise_soft_dtw(
    X: SeriesSet,
    Y: SeriesSet | None = None,
    *,
    gamma: float | str = 1.0,
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    metric: Metric = "sqeuclidean",
    divergence: bool = False,
    normalize: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FloatArray:
    """Compute soft-DTW between each series of one set and each of another.

    scikit-learn's ``metric="precomputed"`` requires a non-negative matrix: pass
    ``divergence=True`` or ``gamma=0``.

    Parameters
    ----------
    X : array-like of shape (n_x, n_timestamps[, n_channels]) or list of series
        The series of the rows.
    Y : array-like of shape (n_y, n_timestamps[, n_channels]), list or None
        The series of the columns. None means `X`, and takes half the time.
    gamma : float or "scale", default=1.0
        Smoothing, in the units of the cost. 0 is hard DTW. "scale" is the
        variance of the columns' series, so that training and test matrices agree.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    open_begin, open_end : bool, default=False
        Whether the alignment may start, or end, at any step of a series of `Y`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".
    divergence : bool, default=False
        Whether to use the divergence, as in :func:`soft_dtw`.
    normalize : bool, default=False
        Whether to divide by the sum of the two lengths.
    n_jobs : int or None, default=None
        The number of joblib workers that share blocks of rows. One machine needs
        none, as the kernel has its own threads.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        The pairwise matrix; float32 if both sets are.

    Examples
    --------
    >>> from sklearn_tsot.metrics import pairwise_soft_dtw
    >>> pairwise_soft_dtw([[0, 1, 2], [0, 0, 1, 2], [2, 2]], gamma=0)
    array([[0., 0., 5.],
           [0., 0., 9.],
           [5., 9., 0.]])
    """
    params = UserParams(
        gamma,
        warp_penalty,
        time_penalty,
        band,
        divergence,
        metric,
        max_slope,
        open_begin,
        open_end,
    )
    comparison = compare_sets(X, Y, params)
    comparison.check_float32_resolution()
    return compute_pairwise_values(
        comparison.X,
        None if comparison.Y is comparison.X else comparison.Y,
        comparison.dtw_params,
        comparison.dtype,
        normalize=check_bool(normalize, "normalize"),
        n_jobs=n_jobs,
        verbose=verbose,
    )


def soft_dtw_kernel(
    X: SeriesSet,
    Y: SeriesSet | None = None,
    *,
    gamma: float | str = "auto",
    warp_penalty: float | str = 0.0,
    time_penalty: float | str = 0.0,
    band: float | None = None,
    max_slope: float | None = None,
    metric: Metric = "sqeuclidean",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FloatArray:
    """Compute the normalized global alignment kernel, ``exp(-divergence / gamma)``.

    It suits ``SVC(kernel="precomputed")``. With squared distance the matrix is
    positive definite in practice, though this is not proven in general.

    Parameters
    ----------
    X : array-like of shape (n_x, n_timestamps[, n_channels]) or list of series
        The series of the rows.
    Y : array-like of shape (n_y, n_timestamps[, n_channels]), list or None
        The series of the columns, which are the training series. None means `X`.
    gamma : "auto", "scale" or float, default="auto"
        Smoothing, above 0, which is also the kernel's width. "auto" is the variance of
        the columns' series times their mean length, and "scale" the variance alone.
    warp_penalty, time_penalty : float or "scale", default=0.0
        The warping and timing penalties, as in :func:`soft_dtw`.
    band : int, float or None, default=None
        Sakoe-Chiba radius, as in :func:`soft_dtw`.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, as in :func:`soft_dtw`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :func:`soft_dtw`, but not "precomputed".
    n_jobs : int or None, default=None
        The number of joblib workers, as in :func:`pairwise_soft_dtw`.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        The similarities, from 0 up to 1 for equal series.

    References
    ----------
    Cuturi, Vert, Birkenes and Matsui, "A Kernel for Time Series Based on Global
    Alignments", ICASSP 2007.

    Examples
    --------
    >>> from sklearn_tsot.metrics import soft_dtw_kernel
    >>> soft_dtw_kernel([[0, 2, 0, 0], [0, 0, 2, 0], [0, -2, 0, 0]])[0].round(1)
    array([1. , 0.6, 0.2])
    """
    auto_gamma = is_auto(gamma)
    params = UserParams(
        "scale" if auto_gamma else gamma,
        warp_penalty,
        time_penalty,
        band,
        True,
        metric,
        max_slope,
    )
    X_batch, Y_batch, _, _, dtw_params = comparison = compare_sets(X, Y, params)
    check_parameter(dtw_params.gamma > 0, "gamma", "above 0", gamma)
    if auto_gamma:
        dtw_params = dtw_params._replace(
            gamma=dtw_params.gamma * len(Y_batch.steps) / len(Y_batch)
        )
    # At such a large gamma, float32 rounding would exceed the divergence.
    matrix = compute_pairwise_values(
        X_batch.astype(np.float64),
        None if Y_batch is X_batch else Y_batch,
        dtw_params,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    matrix /= -dtw_params.gamma
    return np.exp(matrix, out=matrix).astype(comparison.dtype, copy=False)
