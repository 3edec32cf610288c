"""The soft-DTW barycenter of misaligned time series."""

from itertools import chain, islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.alignment import compute_barycentric_projection
from sklearn_tsot._dtw.barycenter.initialization import (
    Initialization,
    iter_restarts,
    make_default_initializations,
    make_initial_barycenter,
)
from sklearn_tsot._dtw.barycenter.multiresolution import Resolution, build_pyramid
from sklearn_tsot._dtw.barycenter.solver import solve_barycenter
from sklearn_tsot._dtw.base import (
    CenterEstimator,
    check_init_centers,
    get_dtw_params,
    resolve_length,
    resolve_n_init,
    warn_if_not_converged,
    wrap_centers,
)
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import compute_self_terms
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import InputLayout, SeriesSet
from sklearn_tsot._dtw.set_output import SeriesTransformerMixin
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.series_lists import parse_series
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_integer,
    check_non_negative,
    check_option,
    rollback_on_error,
    validate_random_state,
)

# The values of "scale", in variances. Tuned on the error to known curves, and on the
# maximum second difference of the barycenter.
DEFAULT_SCALES = DTWParams(gamma=0.5, warp_penalty=0.2, time_penalty=1.0)
INIT_OPTIONS = ("auto", "mean", "medoid", "random")


class SoftDTWBarycenter(
    ClassNamePrefixFeaturesOutMixin, SeriesTransformerMixin, CenterEstimator
):
    r"""The barycenter (average) of misaligned time series under soft-DTW.

    It minimizes :math:`\sum_i (w_i / m_i) \, \mathrm{sdtw}_\gamma(z, x_i)` over
    :math:`z`, where series :math:`x_i` has weight :math:`w_i` and length :math:`m_i`,
    and then recenters the result. Read more in the :ref:`user guide <averaging>`.

    Parameters
    ----------
    gamma : "scale" or float, default="scale"
        Smoothing, in units of squared distance. "scale" is 0.5 times the variance
        of the data, summed over channels. 0 is hard DTW.
    length : int or None, default=None
        The barycenter's length. None is that of an `init` array, or else the
        weighted mean length of the series.
    init : {"auto", "mean", "medoid", "random"} or array-like, default="auto"
        Initialization of the first run: the Euclidean mean, the medoid (of at most 64
        candidates), Gaussian noise, or an array of shape (length[, n_channels]).
        "auto" tries both the mean and the series nearest to it. Without recentering,
        it uses that series if its loss is below half the mean's, and else the mean.
    solver : {"anneal", "dba"}, default="anneal"
        "anneal" decreases the smoothing to `gamma` in stages, then minimizes by
        majorization-minimization. "dba" is one run of DTW barycenter averaging: it
        ignores `gamma`, `n_init` and `recenter`, and treats a "scale" penalty as 0.
    n_init : "auto" or int, default="auto"
        The number of runs, of which the best is kept. "auto" is 5 at ``gamma=0``,
        2 when recentering from ``init="auto"``, and 1 otherwise.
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
        Whether to minimize the soft-DTW divergence, which removes the blur of a
        large `gamma`.
    recenter : "auto" or bool, default="auto"
        Whether to replace the minimizer by the mean of the aligned series, which has
        no spikes, and has each event at its mean time. "auto" is True unless both
        penalties are 0.
    max_iter : int, default=300
        The maximum number of iterations per run and resolution, after annealing.
    tol : float, default=3e-4
        A run stops when an iteration decreases the loss by less than this fraction of
        the hard DTW loss, or of up to four times that loss if `gamma` is large.
    n_jobs : int or None, default=None
        The number of joblib workers that execute the runs.
    random_state : int, RandomState or None, default=None
        Seeds ``init="random"``, and the initializations after the fifth.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    barycenter_ : ndarray of shape (length,) or (length, n_channels)
        The barycenter, with a channel axis if the series have one.
    objective_ : float
        The objective above, evaluated at the barycenter.
    gamma_, warp_penalty_, time_penalty_ : float
        The smoothing and the penalties that were used.
    variance_ : float
        The variance of the training series, summed over channels.
    n_iter_ : int
        The number of iterations in the last descent of the best run.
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

    Petitjean, Ketterlin and Gançarski, "A global averaging method for dynamic time
    warping, with applications to clustering", Pattern Recognition 44(3), 2011.

    Examples
    --------
    The mean of these series would have two peaks of half the height.

    >>> from sklearn_tsot import SoftDTWBarycenter
    >>> X = [[0, 4, 0, 0, 0], [0, 0, 0, 4, 0]]
    >>> SoftDTWBarycenter().fit(X).barycenter_.round().astype(int).tolist()
    [0, 0, 4, 0, 0]
    """

    def __init__(
        self,
        gamma: float | str = "scale",
        *,
        length: int | None = None,
        init: str | ArrayLike = "auto",
        solver: str = "anneal",
        n_init: int | str = "auto",
        warp_penalty: float | str = "scale",
        time_penalty: float | str = "scale",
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
        self.init = init
        self.solver = solver
        self.n_init = n_init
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
        self, X: SeriesSet, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Compute the barycenter.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series. Weights ``[1 - t, t]`` interpolate between two.

        Returns
        -------
        self
            The fitted estimator.
        """
        weighted_batch, layout = self._validate_weighted_series(
            X, sample_weight, reset=True
        )
        tol = check_non_negative(self.tol, "tol")
        max_iter = check_integer(self.max_iter, "max_iter")
        is_dba = check_option(self.solver, "solver", ("anneal", "dba")) == "dba"
        weighted_batch = self._fit_dtw_params(
            weighted_batch, DTWParams(0.0) if is_dba else DEFAULT_SCALES
        )
        if is_dba:
            self.gamma_ = 0.0
        dtw_params = get_dtw_params(self)
        recentering = self._resolve_recenter() and not is_dba

        length = self._resolve_length(weighted_batch)
        pyramid = build_pyramid(weighted_batch, length, dtw_params)
        inits = self._make_initializations(pyramid, recentering)
        best = solve_barycenter(
            pyramid, inits, recentering, tol, max_iter, self.n_jobs, self.verbose
        )
        self.barycenter_ = layout.squeeze_channels(
            best.series.astype(weighted_batch.series.dtype)
        )
        self_terms = weighted_batch.compute_objective(
            compute_self_terms(weighted_batch.series, dtw_params)
        )
        self.objective_ = float(best.loss * weighted_batch.weights.sum() - self_terms)
        self.n_iter_ = best.n_iter
        warn_if_not_converged(self, best.converged)
        return self

    def _validate_init_array(self, weighted_batch: WeightedBatch) -> FloatArray:
        return check_init_centers(
            self, weighted_batch, parse_series(self.init, "init")
        )[0]

    def _resolve_length(self, weighted_batch: WeightedBatch) -> int:
        if isinstance(self.init, str):
            return resolve_length(self.length, weighted_batch)
        return len(self._validate_init_array(weighted_batch))

    def _make_initializations(
        self, pyramid: list[Resolution], recentering: bool
    ) -> list[Initialization]:
        weighted_batch, length, dtw_params, *_ = pyramid[-1]
        rng = validate_random_state(self.random_state)
        # DBA starts from the mean, and with three or more runs one uses the medoid.
        has_few_runs = (
            self.solver != "dba"
            and resolve_n_init(self.n_init, 1 if self.gamma_ else 5) < 3
        )
        if not isinstance(self.init, str):
            inits = [Initialization(self._validate_init_array(weighted_batch))]
        elif check_option(self.init, "init", INIT_OPTIONS) == "auto" and has_few_runs:
            inits = make_default_initializations(pyramid, recentering)
        else:
            barycenter = make_initial_barycenter(
                self.init, weighted_batch, length, dtw_params, rng
            )
            inits = [Initialization(barycenter)]
        if self.solver == "dba":
            return [inits[0]._replace(temperature=0)]
        n_init = resolve_n_init(self.n_init, len(inits) if self.gamma_ else 5)
        restarts = iter_restarts(inits[0].series, weighted_batch, dtw_params, rng)
        return list(islice(chain(inits, restarts), n_init))

    def _get_centers(self) -> RaggedBatch:
        return wrap_centers(self.barycenter_[None])

    def _make_pairs(self, X: SeriesSet) -> tuple[Pairs, InputLayout]:
        series, layout = self._validate_new_series(X)
        return Pairs.from_one_to_all(self.barycenter_, series), layout

    def predict(self, X: SeriesSet) -> FloatArray | list[FloatArray]:
        """Warp the barycenter onto each series' time axis.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of the shape of `X`, or a list if its lengths differ
            For each time step, the mean of the barycenter's values aligned with it, or
            NaN where `X` is NaN.
        """
        pairs, layout = self._make_pairs(X)
        warped = compute_barycentric_projection(
            pairs.swap(), get_dtw_params(self)
        ).steps
        return layout.restore(warped.astype(pairs.Y.dtype, copy=False), missing=np.nan)

    def transform(self, X: SeriesSet) -> FloatArray:
        """Warp each series onto the barycenter's time axis.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, length[, n_channels])
            For each time step of the barycenter, the mean of the values aligned with
            it. Where a series is missing, the barycenter's value is used.
        """
        pairs, layout = self._make_pairs(X)
        warped = compute_barycentric_projection(
            pairs, get_dtw_params(self)
        ).steps.astype(pairs.Y.dtype, copy=False)
        aligned = layout.squeeze_channels(
            warped.reshape(len(pairs.Y), -1, self.n_channels_in_)
        )
        return self._wrap_output(aligned, layout.parsed)

    def align(self, X: SeriesSet) -> FloatArray:
        """Map the barycenter's time steps to those of each series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, length)
            For each time step of the barycenter, the mean index of the steps aligned
            with it. Each row is non-decreasing, and is interpolated across gaps. If a
            series has times, the indices count its steps in time order, including
            those of absent rows.
        """
        series = self._validate_weighted_series(X, None, reset=False)[0].series
        pairs = Pairs.from_one_to_all(self.barycenter_, series)
        _, positions = compute_barycentric_projection(pairs, get_dtw_params(self))
        maps = RaggedBatch(positions[:, None], len(self.barycenter_)).interpolate_nan()
        indices = maps.to_array()[..., 0] * (series.lengths[:, None] - 1)
        # Each path is monotone, but their mean, weighted by cell count, may not be.
        return np.maximum.accumulate(indices, axis=1)

    def score(
        self, X: SeriesSet, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the negative mean :ref:`center loss <center_loss>` of the series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series in the mean.

        Returns
        -------
        float
            The score, comparable across parameter values; higher is better.
        """
        weighted_batch, _ = self._validate_weighted_series(
            X, sample_weight, reset=False
        )
        losses = self._compute_losses(weighted_batch.series)
        return -float(weighted_batch.average(losses))

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Return a name for each column of the result of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Only validated against the column names seen in :meth:`fit`.

        Returns
        -------
        ndarray of str of shape (length,)
            "softdtwbarycenter0", "softdtwbarycenter1" and so on.

        Raises
        ------
        ValueError
            If the series have several channels, because the result is then 3-D.
        """
        check_is_fitted(self)
        if self.n_channels_in_ > 1:
            raise ValueError(
                "get_feature_names_out requires series with one channel; got "
                f"n_channels_in_={self.n_channels_in_}, for which transform is 3-D."
            )
        return super().get_feature_names_out(input_features)

    @property
    def _n_features_out(self) -> int:
        return len(self.barycenter_)
