"""A network that forecasts series under the soft-DTW loss."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.base import (
    NO_FITTED_PENALTIES,
    NO_PENALTIES,
    fit_dtw_params,
    get_dtw_params,
    resolve_switch,
    warn_if_not_converged,
)
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.comparison import UserParams
from sklearn_tsot._dtw.forecasts import (
    compare_forecasts,
    compute_channel_scales,
    compute_d2_score,
    equalize_magnitudes,
    prepare_targets,
    standardize_channels,
)
from sklearn_tsot._dtw.mlp.augmentation import InputNoise, select_input_noise
from sklearn_tsot._dtw.mlp.backtest import can_select_alpha, run_backtest
from sklearn_tsot._dtw.mlp.holdout import MIN_ROWS_FOR_HOLDOUT, Holdout, split_holdout
from sklearn_tsot._dtw.mlp.imputation import fit_ppca_loadings, impute_inputs
from sklearn_tsot._dtw.mlp.intervals import (
    IntervalModel,
    calibrate_intervals,
    compute_half_widths,
)
from sklearn_tsot._dtw.mlp.network import ACTIVATIONS, Network
from sklearn_tsot._dtw.mlp.past_columns import (
    find_past_columns,
)
from sklearn_tsot._dtw.mlp.ridge import compute_robust_weights
from sklearn_tsot._dtw.mlp.scaling_selection import (
    fit_window_scaler,
)
from sklearn_tsot._dtw.mlp.training import (
    Dataset,
    Trainer,
    TrainingOptions,
    initialize_network,
    train_network,
)
from sklearn_tsot._dtw.mlp.window_scaling import (
    ScaledWindows,
    WindowScaler,
)
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.targets import convert_targets, read_targets
from sklearn_tsot._dtw.validation import match_channels, validate_features
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._dtw.window_inputs import WindowInputs
from sklearn_tsot._input.pairing import pair_targets, pair_with_series
from sklearn_tsot._utils.migrations import MigratingEstimator, State
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.threads import limit_blas_threads
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_non_negative,
    check_option,
    check_parameter,
    check_same_count,
    check_sample_weight,
    is_auto,
    is_finite_number,
    require_target,
    rollback_on_error,
    validate_random_state,
)

# The values of "scale", as multiples of the target variance. Selected by squared error,
# peak timing and DTW on real series and on pulses with random delays.
SCALE_FACTORS = DTWParams(gamma=0.1, warp_penalty=0.2, time_penalty=30.0)
# Without penalties, nothing but a small gamma keeps the forecast's shape.
UNPENALIZED_SCALE_FACTORS = DTWParams(gamma=0.01)
# In the same units. With smaller penalties, a spurious final spike raises the score.
SCORE_PARAMS = UserParams(gamma=0, warp_penalty=1.0, time_penalty=100.0, band=None)
# With at least this input noise, float32 rounding errors are negligible.
MIN_NOISE_FOR_FLOAT32 = 1e-3
DEFAULT_ALPHA = 0.03
# An annealed correction of a ridge regression is stable at the higher rate.
LEARNING_RATE, FAST_LEARNING_RATE = 0.003, 0.007
INIT_OPTIONS = ("auto", "ridge", "random", "euclidean")
WINDOW_SCALING_OPTIONS = ("auto", "level", "seasonal", None)
# The private attributes in pickles of releases up to 0.2.0, and their current names.
RENAMED_ATTRIBUTES = {
    "_optimiser": "_optimizer_state",
    "_variance": "_target_variance",
    "_loadings": "_ppca_loadings",
}


class SoftDTWRegressor(MultiOutputMixin, RegressorMixin, MigratingEstimator):
    r"""A multi-layer perceptron that forecasts a series under the soft-DTW loss.

    It minimizes the mean of :math:`\mathrm{sdtw}_\gamma(f(x_i), y_i) / m_i`, where
    target :math:`y_i` has length :math:`m_i`, plus an L2 penalty, by Adam. It scales
    its own inputs and targets, and accepts NaN in both. One model serves many series
    of different sizes. The rows must be in time order, as
    :func:`~sklearn_tsot.preprocessing.make_windows` returns them, because the last
    quarter selects the scaling and `alpha` and calibrates :meth:`predict_interval`.
    Read more in the :ref:`user guide <forecasting>`.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The width of each hidden layer; ``()`` gives a linear model.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The activation function of the hidden layers.
    gamma : "scale" or float, default="scale"
        Smoothing, in the targets' squared units. "scale" is 0.1 times their
        variance, summed over channels, or 0.01 times if both penalties are 0. 0 is hard
        DTW. Under a window scaling, it and the penalties keep their ratio to the
        variance.
    warp_penalty : "scale" or float, default="scale"
        The cost of each non-diagonal step of an alignment. "scale" is 0.2 times the
        variance.
    time_penalty : "scale" or float, default="scale"
        The cost of a time shift of one horizon; it is quadratic in the shift. "scale"
        is 30 times the variance. With both penalties at 0, the loss is that of Cuturi
        and Blondel.
    band : int, float or None, default=None
        Sakoe-Chiba radius, the maximum time shift: a number of steps, or as a float up
        to 1.0, a fraction of the horizon. 0 gives squared error.
    max_slope : float or None, default=None
        The slope limit of Itakura's parallelogram, at least 1.
    divergence : bool, default=False
        Whether to minimize the soft-DTW divergence, which removes the smoothing bias
        of a large `gamma`.
    despike : "auto" or bool, default="auto"
        Whether to divide the gradient at each forecast step by the number of target
        steps aligned to it. Otherwise forecasts develop spikes that anticipate rare,
        large events. "auto" is True unless both penalties are 0.
    scale_channels : bool, default=True
        Whether to scale the channels of the targets to equal variances, so that their
        weights in the loss do not depend on their units.
    window_scaling : {"auto", "level", "seasonal"} or None, default="auto"
        How to normalize each row by its own past, which the forecast undoes. "level"
        subtracts the mean, and divides by the mean absolute deviation. "seasonal"
        subtracts the last season, and divides by the mean absolute seasonal difference.
        Both bound the influence of each row, as Huber's loss does. "auto" selects by
        the error of a ridge regression on held-out rows; it is None if `X` does not
        contain the past of `y`.
    past_columns : "auto" or array-like of shape (n_past[, n_channels]), default="auto"
        The columns of ``X.reshape(len(X), -1)`` that contain the past of `y`, oldest
        first. "auto" takes them from a flattened `X` of ``make_windows``, and otherwise
        takes the first channels of every step. It finds none unless they resemble `y`.
    positive : "auto" or bool, default="auto"
        Whether to clip forecasts and their bounds at 0. "auto" clips each channel
        that has no negative training target.
    init : {"auto", "ridge", "random", "euclidean"}, default="auto"
        Initialize with a ridge regression, which stays fixed while the network learns
        to correct it; with the targets' barycenter; or with a network trained on
        squared error for up to `max_iter` epochs. "auto" is "ridge", or "random" if
        both penalties are 0.
    alpha : "auto" or float, default="auto"
        The L2 penalty on the weights, divided by the batch size. "auto" selects it by
        a short backtest. It is 0.03 for other values of `init` than "ridge", with
        fewer than 24 rows or a `max_iter` below 90, and in :meth:`partial_fit`.
    input_noise : "auto" or float, default="auto"
        The standard deviation of the noise that training adds to the scaled inputs.
        "auto" is ``min(0.6 * sqrt(n_inputs / n_samples), 0.9)`` for collinear inputs,
        such as the steps of a series, and decreases to 0 for independent ones. With a
        ridge regression, it also masks any trend across the rows from the network.
    batch_size : "auto" or int, default="auto"
        The maximum mini-batch size. "auto" is ``n_samples // 100`` in a fit with
        ``max_iter="auto"``, and otherwise ``n_samples // 32``, clipped to the range
        from 32 to 256.
    learning_rate_init : "auto" or float, default="auto"
        Adam's initial learning rate. "auto" is 0.007 in a fit with ``max_iter="auto"``
        and a ridge regression, and otherwise 0.003.
    max_iter : "auto" or int, default="auto"
        "auto" makes about 1,400 updates, or 2,000 without a ridge regression, in at
        least 3 epochs, while the learning rate falls to 0. A number is the maximum
        number of epochs in one call of :meth:`fit`, and each plateau of the training
        loss then divides the learning rate by 3.
    tol : float, default=1e-4
        The minimum decrease of the scaled loss that counts as an improvement.
    n_iter_no_change : int, default=10
        The number of epochs without improvement that defines a plateau. Training stops
        at the fourth plateau if `max_iter` is a number and, with `early_stopping`, at
        the first plateau of the validation loss.
    early_stopping : bool, default=False
        Whether to hold out the last rows, stop by their hard DTW, and restore the best
        weights. Earlier rows whose targets overlap theirs are not trained on.
    validation_fraction : float, default=0.1
        The fraction of the rows that `early_stopping` holds out.
    warm_start : bool, default=False
        Whether :meth:`fit` resumes from the current weights and scales.
    random_state : int, RandomState or None, default=None
        Seeds the weights, the batches and the noise.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    coefs_ : list of ndarray
        The weights of each layer. They map scaled inputs to scaled targets. With a
        ridge regression, hidden layers receive the arcsinh of the inputs.
    intercepts_ : list of ndarray
        The biases of each layer.
    ridge_coef_ : ndarray of shape (n_inputs, n_outputs) or None
        The coefficients of the ridge regression, if there is one. They form a linear
        skip connection from the inputs to the last layer.
    input_mean_, input_scale_ : ndarray of shape (n_inputs,)
        The scaling of each input, in the order of ``X.reshape(len(X), -1)``. An input
        that has been constant has scale 0, and is ignored. A window scaling is applied
        before this and the targets' scaling, and appends 2 or 3 inputs per channel.
    target_mean_ : ndarray of shape (n_channels,)
        The mean of each channel of the targets.
    target_scale_ : ndarray of shape (n_channels,)
        The scale of each channel. The scaled channels' variances sum to 1.
    window_scaling_ : {"level", "seasonal"} or None
        The window scaling that is used.
    past_columns_ : ndarray of shape (n_past, n_channels) or None
        The columns that contain the past of `y`, if there are any.
    period_ : int or None
        The seasonal period of that past in steps, at most three quarters of `n_past`;
        1 if it shows none.
    positive_ : ndarray of bool of shape (n_channels,)
        Which channels are clipped at 0.
    input_shape_, target_shape_ : tuple of int
        The shapes of one row of `X` and of one forecast.
    loss_curve_ : list of float
        The scaled soft-DTW training loss of each epoch, including the L2 penalty.
    validation_scores_ : list of float or None
        With `early_stopping`, the negative scaled, penalized hard DTW per step on the
        validation set, for each epoch.
    gamma_, warp_penalty_, time_penalty_ : float
        The smoothing and the penalties that were used, in the targets' squared units.
    alpha_ : float
        The L2 penalty that was used.
    n_iter_ : int
        The number of soft-DTW epochs in the latest call.
    channel_names_in_, target_names_ : ndarray of str
        The names of the channels of `X` and of `y`, if they had any.
    n_features_in_ : int
        The size of the second axis of `X`.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    References
    ----------
    Cuturi and Blondel, "Soft-DTW: a Differentiable Loss Function for Time-Series",
    ICML 2017.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_tsot import SoftDTWRegressor
    >>> from sklearn_tsot.preprocessing import make_windows
    >>> X, y = make_windows(np.sin(np.arange(300) / 4), n_past=20, horizon=10)
    >>> model = SoftDTWRegressor(random_state=0).fit(X[:200], y[:200])
    >>> model.predict(X[230:]).shape
    (41, 10)
    >>> model.score(X[230:], y[230:]) > 0.95
    True
    """

    coefs_: list[FloatArray]
    input_mean_: FloatArray
    input_scale_: FloatArray
    loss_curve_: list[float]
    ridge_coef_: FloatArray | None
    positive_: np.ndarray
    target_shape_: tuple[int, ...]
    _interval_models: list[tuple] | None
    _optimizer_state: dict[str, Any]

    _added_parameters: ClassVar[State] = NO_PENALTIES | {
        "despike": "auto",
        "max_slope": None,
        "scale_channels": False,
        "window_scaling": None,
        "past_columns": "auto",
        "positive": False,
    }
    _added_attributes: ClassVar[State] = NO_FITTED_PENALTIES | {
        "ridge_coef_": None,
        "window_scaling_": None,
        "past_columns_": None,
        "period_": None,
        "_phase": 0,
        "_level_factors": None,
        "_default_scale": None,
        "_interval_models": None,
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        gamma: float | str = "scale",
        warp_penalty: float | str = "scale",
        time_penalty: float | str = "scale",
        band: float | None = None,
        max_slope: float | None = None,
        divergence: bool = False,
        despike: bool | str = "auto",
        scale_channels: bool = True,
        window_scaling: str | None = "auto",
        past_columns: ArrayLike | str = "auto",
        positive: bool | str = "auto",
        init: str = "auto",
        alpha: float | str = "auto",
        input_noise: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate_init: float | str = "auto",
        max_iter: int | str = "auto",
        tol: float = 1e-4,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ):
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.gamma = gamma
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.band = band
        self.max_slope = max_slope
        self.divergence = divergence
        self.despike = despike
        self.scale_channels = scale_channels
        self.window_scaling = window_scaling
        self.past_columns = past_columns
        self.positive = positive
        self.init = init
        self.alpha = alpha
        self.input_noise = input_noise
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self, X: ArrayLike, y: SeriesSet, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            The inputs. A NaN is imputed from the rest of its row.
        y : array-like of shape (n_samples[, horizon[, n_channels]]) or list
            The series to forecast, with NaN for missing steps.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        resume = check_bool(self.warm_start, "warm_start") and hasattr(self, "coefs_")
        max_epochs = (
            None if is_auto(self.max_iter) else check_integer(self.max_iter, "max_iter")
        )
        converged = self._train(X, y, sample_weight, max_epochs, resume=resume)
        warn_if_not_converged(self, converged)
        return self

    @rollback_on_error
    def partial_fit(
        self, X: ArrayLike, y: SeriesSet, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch. The first call fixes the scales and the intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            The inputs.
        y : array-like of shape (n_samples[, horizon[, n_channels]]) or list
            The series to forecast.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The updated estimator.
        """
        is_valid = not self.early_stopping
        check_parameter(
            is_valid, "early_stopping", "False in partial_fit", self.early_stopping
        )
        self._train(X, y, sample_weight, 1, resume=hasattr(self, "coefs_"))
        return self

    def _train(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        max_epochs: int | None,
        *,
        resume: bool,
    ) -> bool:
        """Train from scratch, or resume training; return True if it converged."""
        with limit_blas_threads(), make_progress_bar(self.verbose, "Epochs") as bar:
            original = self._read_dataset(X, y, sample_weight, reset=not resume)
            self._fit_positive(original.targets.series, resume)
            original, validation_set = self._split_validation_set(original)
            holdout = None
            if not resume and len(original.inputs) >= MIN_ROWS_FOR_HOLDOUT:
                holdout = split_holdout(original.targets.series)
            recorded_columns = X.past_columns if isinstance(X, WindowInputs) else None
            dataset = self._fit_preprocessing(
                original, holdout, recorded_columns, resume
            )
            if validation_set is not None:
                validation_set = self._standardize_dataset(
                    self._get_window_scaler().normalize(validation_set), dataset.dtype
                )
            if (init := check_option(self.init, "init", INIT_OPTIONS)) == "auto":
                init = "ridge" if get_dtw_params(self).has_penalties else "random"
            has_ridge = self.ridge_coef_ is not None if resume else init == "ridge"
            options = self._make_training_options(
                dataset.inputs, resume, has_ridge, max_epochs
            )
            if not resume:
                self._initialize(
                    dataset, validation_set, options, init, max_epochs, bar.update
                )
            if holdout is not None:
                options = self._backtest(
                    original, dataset, holdout, options, init, max_epochs, bar.update
                )
            self._check_layers_unchanged()
            is_noisy = options.noise.std >= MIN_NOISE_FOR_FLOAT32
            dtype = np.float32 if is_noisy else dataset.dtype
            network = self._get_network().astype(dtype)
            trainer = Trainer(
                network, dataset.astype(dtype), options, self._optimizer_state
            )
            history = train_network(trainer, validation_set, max_epochs, bar.update)

        self.coefs_, self.intercepts_, _, _ = trainer.get_network().astype(
            dataset.dtype
        )
        self._optimizer_state, self.alpha_ = trainer.get_state(), options.alpha
        self.loss_curve_ = self.loss_curve_ + history.training_losses
        self.validation_scores_ = [-loss for loss in history.validation_losses] or None
        self.n_iter_ = len(history.training_losses)
        return history.converged

    def _read_dataset(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool
    ) -> Dataset:
        """Return the rows that have a target and a nonzero weight."""
        require_target(self, y)
        inputs, parsed = validate_features(self, X, y, reset=reset)
        sample_weight = pair_with_series(sample_weight, parsed, "sample_weight")
        parsed_y = read_targets(pair_targets(y, parsed), "y", len(inputs))
        parsed_y = match_channels(self, parsed_y, "y", "target_names_", reset=reset)
        targets, row_mask, shape = convert_targets(
            parsed_y, "y", None if reset else self.target_shape_
        )
        check_same_count("X", len(inputs), "y", len(row_mask))
        if reset:
            self.target_shape_ = shape
        weights = check_sample_weight(sample_weight, len(inputs))[row_mask]
        dataset = Dataset(
            inputs[row_mask],
            WeightedBatch(targets, check_sample_weight(weights, len(weights))),
        )
        return dataset.take(np.flatnonzero(weights))

    def _fit_positive(self, targets: RaggedBatch, resume: bool) -> None:
        if is_auto(self.positive):
            positive = np.count_nonzero(targets.steps < 0, axis=0) == 0
            self.positive_ = positive & self.positive_ if resume else positive
            return
        is_valid = isinstance(self.positive, (bool, np.bool_))
        check_parameter(is_valid, "positive", "'auto', True or False", self.positive)
        self.positive_ = np.full(targets.n_channels, self.positive)

    def _split_validation_set(self, dataset: Dataset) -> tuple[Dataset, Dataset | None]:
        fraction = self.validation_fraction
        is_valid = is_finite_number(fraction) and 0 < fraction < 1
        check_parameter(is_valid, "validation_fraction", "in (0, 1)", fraction)
        if not check_bool(self.early_stopping, "early_stopping"):
            return dataset, None
        train_rows, validation_rows = split_holdout(dataset.targets.series, fraction)
        return dataset.take(train_rows), dataset.take(validation_rows)

    def _fit_preprocessing(
        self,
        dataset: Dataset,
        holdout: Holdout | None,
        recorded_columns: IndexArray | None,
        resume: bool,
    ) -> Dataset:
        """Fit the scalings and the loss's parameters; return the scaled dataset."""
        dtype = self.coefs_[0].dtype if resume else dataset.dtype
        if not resume:
            self._target_variance = dataset.targets.compute_variance() or 1.0
        if not fit_dtw_params(self, SCALE_FACTORS, self._target_variance).has_penalties:
            fit_dtw_params(self, UNPENALIZED_SCALE_FACTORS, self._target_variance)
        if not resume:
            self._fit_window_scaler(dataset, holdout, recorded_columns)
        dataset = self._get_window_scaler().normalize(dataset)
        self._fit_input_scaling(dataset, resume)
        if not resume:
            self._fit_target_scaling(dataset.targets)
            self._ppca_loadings = fit_ppca_loadings(
                self._standardize_inputs(dataset.inputs)
            )
        return self._standardize_dataset(dataset, dtype)

    def _fit_window_scaler(
        self,
        dataset: Dataset,
        holdout: Holdout | None,
        recorded_columns: IndexArray | None,
    ) -> None:
        method = self.window_scaling
        is_valid = isinstance(method, str | None) and method in WINDOW_SCALING_OPTIONS
        expected = f"one of {', '.join(map(repr, WINDOW_SCALING_OPTIONS))}"
        check_parameter(is_valid, "window_scaling", expected, method)
        scaler = fit_window_scaler(
            dataset,
            holdout,
            find_past_columns(
                self.past_columns, recorded_columns, dataset, self.input_shape_, method
            ),
            method,
            # Seasonal differences have no shape for unrestricted warping to align.
            allow_seasonal=get_dtw_params(self).has_penalties,
        )
        self.window_scaling_, self.past_columns_ = scaler.method, scaler.past_columns
        self.period_, self._phase = scaler.period, scaler.phase
        self._default_scale = scaler.default_scale
        self._level_factors = scaler.level_factors

    def _get_window_scaler(self) -> WindowScaler:
        return WindowScaler(
            self.window_scaling_,
            self.past_columns_,
            self._default_scale,
            self.period_,
            self._phase,
            self._level_factors,
        )

    def _fit_input_scaling(self, dataset: Dataset, resume: bool) -> None:
        """Set the scale of each input in the first call in which it is not constant."""
        if resume and self.input_scale_.all():
            return
        all_missing = np.isnan(dataset.inputs).all(axis=0)
        inputs = np.where(
            all_missing, self.input_mean_ if resume else 0, dataset.inputs
        )
        rows = WeightedBatch(
            RaggedBatch(inputs.astype(dataset.inputs.dtype), 1),
            dataset.targets.weights,
        )
        mean, variance = rows.compute_moments()
        if not resume:
            self.input_mean_, self.input_scale_ = mean, np.zeros_like(mean)
        std = np.sqrt(variance + (mean - self.input_mean_) ** 2)
        std[std < 4 * np.finfo(rows.series.dtype).eps * np.abs(mean)] = 0
        self.input_scale_ = np.where(self.input_scale_, self.input_scale_, std)

    def _fit_target_scaling(self, targets: WeightedBatch) -> None:
        if self.window_scaling_ is not None:
            series, weights = targets
            rows = series.pad_to(series.max_length).steps.reshape(len(series), -1)
            targets = WeightedBatch(series, weights * compute_robust_weights(rows))
        self.target_mean_, variances = targets.compute_moments()
        if check_bool(self.scale_channels, "scale_channels"):
            self.target_scale_ = compute_channel_scales(variances)
        else:
            scale = math.sqrt(variances.sum()) or 1.0
            self.target_scale_ = np.full(len(variances), scale)

    def _make_network(
        self,
        dataset: Dataset,
        options: TrainingOptions,
        init: str,
        rng: np.random.Generator,
    ) -> Network:
        return initialize_network(
            dataset,
            hidden_layer_sizes=self._get_hidden_layer_sizes(),
            activation=check_option(self.activation, "activation", ACTIVATIONS),
            horizon=self._get_horizon(),
            dtw_params=options.dtw_params if init == "random" else None,
            use_ridge=init == "ridge",
            robust=options.robust,
            rng=rng,
        )

    def _initialize(
        self,
        dataset: Dataset,
        validation_set: Dataset | None,
        options: TrainingOptions,
        init: str,
        max_epochs: int | None,
        on_epoch: Callable[[], object],
    ) -> None:
        rng = np.random.default_rng(
            validate_random_state(self.random_state).randint(2**31 - 1)
        )
        network = self._make_network(dataset, options, init, rng)
        self._optimizer_state = {"rng": rng.bit_generator.state}
        self.loss_curve_, self._interval_models = [], None
        if init == "euclidean":
            mse_options = options._replace(dtw_params=None)
            trainer = Trainer(network, dataset, mse_options, self._optimizer_state)
            train_network(trainer, validation_set, max_epochs, on_epoch)
            network = trainer.get_network()
        self.coefs_, self.intercepts_, _, self.ridge_coef_ = network

    def _backtest(
        self,
        original: Dataset,
        dataset: Dataset,
        holdout: Holdout,
        options: TrainingOptions,
        init: str,
        max_epochs: int | None,
        on_epoch: Callable[[], object],
    ) -> TrainingOptions:
        """Calibrate the intervals, and return `options` with the selected `alpha`."""

        def make_trainer(train_set: Dataset, options: TrainingOptions) -> Trainer:
            rng = np.random.default_rng()
            rng.bit_generator.state = self._optimizer_state["rng"]
            network = self._make_network(train_set, options, init, rng)
            return Trainer(
                network, train_set, options, {"rng": rng.bit_generator.state}
            )

        outputs, alpha = run_backtest(
            dataset.astype(np.float32),
            holdout,
            make_trainer,
            options,
            max_epochs=max_epochs,
            select_alpha=init == "ridge"
            and is_auto(self.alpha)
            and can_select_alpha(len(dataset.inputs), max_epochs),
            on_epoch=on_epoch,
        )
        test_set = original.take(holdout.test_rows)
        windows = self._get_window_scaler().transform(test_set.inputs)
        self._fit_intervals(test_set, self._restore_units(outputs, windows))
        return options._replace(alpha=alpha)

    def _fit_intervals(self, dataset: Dataset, forecasts: FloatArray) -> None:
        (series, weights), horizon = dataset.targets, self._get_horizon()
        targets = series.pad_to(max(horizon, series.max_length)).to_array()[:, :horizon]
        models = calibrate_intervals(
            dataset.inputs, forecasts, targets, weights, self._get_window_scaler()
        )
        # Pickles contain only built-in types and arrays.
        self._interval_models = None if models is None else list(map(tuple, models))

    def _get_horizon(self) -> int:
        return math.prod(self.target_shape_[:1])

    def _get_hidden_layer_sizes(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        sizes = sizes if np.iterable(sizes) else [sizes]
        return [check_integer(size, "Each of hidden_layer_sizes") for size in sizes]

    def _check_layers_unchanged(self) -> None:
        fitted_sizes = [len(biases) for biases in self.intercepts_[:-1]]
        expected = f"{tuple(fitted_sizes)} to resume training"
        is_valid = self._get_hidden_layer_sizes() == fitted_sizes
        check_parameter(
            is_valid, "hidden_layer_sizes", expected, self.hidden_layer_sizes
        )

    def _make_training_options(
        self, inputs: FloatArray, resume: bool, has_ridge: bool, max_epochs: int | None
    ) -> TrainingOptions:
        alpha, batch_size = self.alpha, self.batch_size
        is_annealed = max_epochs is None
        if is_auto(alpha):
            alpha = self.alpha_ if resume else DEFAULT_ALPHA
        if is_auto(self.input_noise):
            # A batch of partial_fit is too short to distinguish trend and season.
            noise = select_input_noise(inputs, has_ridge and max_epochs != 1)
        else:
            noise = InputNoise(check_non_negative(self.input_noise, "input_noise"))
        if is_auto(batch_size):
            batch_size = min(max(32, len(inputs) // (100 if is_annealed else 32)), 256)
        learning_rate: Any = self.learning_rate_init
        if is_auto(learning_rate):
            learning_rate = (
                FAST_LEARNING_RATE if is_annealed and has_ridge else LEARNING_RATE
            )
        check_parameter(
            is_finite_number(learning_rate) and learning_rate > 0,
            "learning_rate_init",
            "'auto' or above 0",
            learning_rate,
        )
        return TrainingOptions(
            dtw_params=get_dtw_params(self).rescale(1 / self._target_variance),
            alpha=check_non_negative(alpha, "alpha"),
            noise=noise,
            batch_size=check_integer(batch_size, "batch_size"),
            learning_rate=float(learning_rate),
            tol=check_non_negative(self.tol, "tol"),
            n_iter_no_change=check_integer(self.n_iter_no_change, "n_iter_no_change"),
            despike=resolve_switch(self.despike, "despike", get_dtw_params(self)),
            robust=self.window_scaling_ is not None,
            rotate=is_annealed and not resume,
        )

    def _get_network(self) -> Network:
        activation = check_option(self.activation, "activation", ACTIVATIONS)
        return Network(self.coefs_, self.intercepts_, activation, self.ridge_coef_)

    def _standardize_inputs(self, inputs: FloatArray) -> FloatArray:
        scale = np.where(self.input_scale_, self.input_scale_, np.inf)
        return (inputs - self.input_mean_) / scale

    def _preprocess_inputs(self, inputs: FloatArray, dtype: np.dtype) -> FloatArray:
        imputed = impute_inputs(self._standardize_inputs(inputs), self._ppca_loadings)
        return imputed.astype(dtype, copy=False)

    def _standardize_dataset(self, dataset: Dataset, dtype: np.dtype) -> Dataset:
        series, weights = dataset.targets
        series = prepare_targets(series, self._get_horizon(), get_dtw_params(self))
        steps = (series.steps - self.target_mean_) / self.target_scale_
        targets = WeightedBatch(
            series.with_steps(steps.astype(dtype, copy=False)), weights
        )
        return Dataset(self._preprocess_inputs(dataset.inputs, dtype), targets)

    def _restore_units(self, outputs: FloatArray, windows: ScaledWindows) -> FloatArray:
        """Return the forecasts, of shape (n_rows, horizon, n_channels)."""
        steps = outputs.reshape(len(outputs), -1, len(self.target_mean_))
        forecasts = windows.restore(steps * self.target_scale_ + self.target_mean_)
        return self._clip_negative(forecasts)

    def _clip_negative(self, forecasts: FloatArray) -> FloatArray:
        return np.maximum(forecasts, np.where(self.positive_, 0, -np.inf))

    def _forecast(self, inputs: FloatArray) -> FloatArray:
        with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
            windows = self._get_window_scaler().transform(inputs)
            outputs = self._get_network().predict(
                self._preprocess_inputs(windows.inputs, self.coefs_[0].dtype)
            )
            # Clipping would hide an overflow to -inf.
            outputs[np.isinf(outputs)] = np.nan
            return self._restore_units(outputs, windows)

    def _format_forecasts(self, forecasts: FloatArray) -> FloatArray:
        """Return `forecasts` with the dtype and the shape of the training targets."""
        with np.errstate(over="ignore"):
            forecasts = forecasts.astype(self.coefs_[0].dtype, copy=False)
        if not np.isfinite(forecasts).all():
            raise ValueError(
                f"The forecasts overflow {forecasts.dtype}: X is too far from the "
                "training data."
            )
        return forecasts.reshape(len(forecasts), *self.target_shape_)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Forecast a series for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            The inputs, shaped as in training.

        Returns
        -------
        ndarray of shape (n_samples[, horizon[, n_channels]])
            The forecasts, with the rank and the full horizon of the training targets.
        """
        check_is_fitted(self)
        inputs, _ = validate_features(self, X, reset=False)
        return self._format_forecasts(self._forecast(inputs))

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9
    ) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds for each step of each forecast.

        :meth:`fit` calibrates them on the last quarter of its rows, which must be in
        time order, with a model that is trained on the earlier rows only. The width
        depends on the step of the horizon and on the scale of the row's past.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            The inputs, shaped as in training.
        coverage : float, default=0.9
            The expected fraction of the true values between the bounds, in (0, 1).

        Returns
        -------
        lower, upper : ndarray of shape (n_samples[, horizon[, n_channels]])
            The bounds, which contain the result of :meth:`predict`.
        """
        check_is_fitted(self)
        is_valid = is_finite_number(coverage) and 0 < coverage < 1
        check_parameter(is_valid, "coverage", "in (0, 1)", coverage)
        if self._interval_models is None:
            raise ValueError(
                "The intervals are not calibrated: the model was fitted by release "
                f"0.2.0 or earlier, on fewer than {MIN_ROWS_FOR_HOLDOUT} rows, or "
                "without a value of each channel in the last quarter of y. Call "
                "calibrate(X, y) with rows that it was not fitted on."
            )
        inputs, _ = validate_features(self, X, reset=False)
        forecasts = self._forecast(inputs)
        models = [IntervalModel(*fields) for fields in self._interval_models]
        half_widths = compute_half_widths(
            models, inputs, forecasts, self._get_window_scaler(), coverage
        )
        return (
            self._format_forecasts(self._clip_negative(forecasts - half_widths)),
            self._format_forecasts(forecasts + half_widths),
        )

    @rollback_on_error
    def calibrate(
        self, X: ArrayLike, y: SeriesSet, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Calibrate :meth:`predict_interval` anew. The forecasts do not change.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            Inputs that the model was not trained on, in time order.
        y : array-like of shape (n_samples[, horizon[, n_channels]]) or list
            The true series.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The calibrated estimator.
        """
        check_is_fitted(self)
        dataset = self._read_dataset(X, y, sample_weight, reset=False)
        self._fit_intervals(dataset, self._forecast(dataset.inputs))
        if self._interval_models is None:
            raise ValueError("y must have an observed value of each channel.")
        return self

    def score(
        self, X: ArrayLike, y: SeriesSet, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the D² score: the fraction of a constant forecast's error removed.

        It is :func:`~sklearn_tsot.metrics.d2_dtw_score` on channels of equal variance,
        with a `warp_penalty` of 1 and a `time_penalty` of 100 times the total variance,
        independently of the training loss. If the rows are of series of different
        sizes, each is first divided by the mean absolute value of its past, so that
        small series count as much as large ones.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features[, n_channels])
            The inputs.
        y : array-like of shape (n_samples[, horizon[, n_channels]]) or list
            The true series.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            1 for perfect forecasts, and 0 for a constant one.
        """
        forecasts = self.predict(X)
        inputs, parsed = validate_features(self, X, reset=False)
        weights = pair_with_series(sample_weight, parsed, "sample_weight")
        channel_names = getattr(self, "target_names_", None)
        comparison = compare_forecasts(
            pair_targets(y, parsed),
            forecasts,
            weights,
            SCORE_PARAMS,
            channel_names,
        )
        if self.past_columns_ is not None:
            past = self._get_window_scaler().get_past(inputs)
            comparison = equalize_magnitudes(comparison, past)
        return compute_d2_score(standardize_channels(comparison))

    def _migrate(self, state: State) -> State:
        state = {RENAMED_ATTRIBUTES.get(key, key): state[key] for key in state}
        state.setdefault("positive_", np.zeros(len(state["target_mean_"]), bool))
        if "alpha_" in state:
            return state
        # Release 0.1.0 had one scale for all channels, and no imputation.
        scale = state["target_scale_"]
        return state | {
            "alpha_": state["alpha"],
            "target_scale_": np.full(len(state["target_mean_"]), scale),
            "_target_variance": scale**2,
            "_ppca_loadings": np.zeros((len(state["input_mean_"]), 0)),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags
