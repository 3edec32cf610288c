"""Train a network on scaled data, under soft-DTW or squared error."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sklearn_tsot._dtw.barycenter.initialization import Initialization
from sklearn_tsot._dtw.barycenter.multiresolution import build_pyramid
from sklearn_tsot._dtw.barycenter.solver import solve_barycenter
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import compute_pair_derivatives, compute_pair_values
from sklearn_tsot._dtw.mlp.augmentation import InputNoise
from sklearn_tsot._dtw.mlp.network import Network, apply_adam_update, initialize_layers
from sklearn_tsot._dtw.mlp.pca import MAX_PCA_ROWS, compute_pca, sample_indices
from sklearn_tsot._dtw.mlp.ridge import fit_ridge
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Each plateau of the loss divides the learning rate; the last one stops training.
LEARNING_RATE_DIVISOR = 3
MAX_PLATEAUS = 4
# A forecast this many standard deviations from the target mean indicates divergence.
DIVERGENCE_THRESHOLD = 1e6
MAX_BARYCENTER_TARGETS = 200
# The updates of max_iter="auto"; a network without a ridge regression needs more.
RIDGE_UPDATES, RANDOM_UPDATES = 1400, 2000
# Few rows need fewer updates, so an epoch counts as at least this many.
MIN_UPDATES_PER_EPOCH = 4
MIN_AUTO_EPOCHS = 3
# The learning rate falls linearly to 0 over this last fraction of the updates.
DECAY_FRACTION = 0.6
# Huber's threshold on the root mean square of a row's gradient, for scaled targets.
MAX_ROW_GRADIENT = 0.3
# Principal components below this fraction of the input noise are not trained on.
MIN_SIGNAL_TO_NOISE = 0.3
MAX_CHECKED_ROWS = 2000
DIVERGENCE_MESSAGE = (
    "Training diverged: the forecasts are non-finite or far from the targets. "
    "Decrease learning_rate_init."
)


class Dataset(NamedTuple):
    """Rows of inputs, and a weighted target series for each."""

    inputs: FloatArray
    targets: WeightedBatch

    @property
    def dtype(self) -> np.dtype:
        """The common dtype of the inputs and the targets."""
        return np.promote_types(self.inputs.dtype, self.targets.series.dtype)

    def astype(self, dtype: DTypeLike) -> "Dataset":
        """Return the dataset with the given dtype."""
        series, weights = self.targets
        return Dataset(
            self.inputs.astype(dtype), WeightedBatch(series.astype(dtype), weights)
        )

    def take(self, indices: IndexArray) -> "Dataset":
        """Return the rows at `indices`."""
        return Dataset(self.inputs[indices], self.targets.take(indices))


class TrainingOptions(NamedTuple):
    """Hyperparameters of training; ``dtw_params=None`` selects squared error."""

    dtw_params: DTWParams | None
    alpha: float
    noise: InputNoise
    batch_size: int
    learning_rate: float
    tol: float
    n_iter_no_change: int
    despike: bool = False
    robust: bool = False
    rotate: bool = False


def count_epochs(n_rows: int, batch_size: int, n_updates: int) -> int:
    """Return the number of epochs that makes about `n_updates` updates."""
    n_batches = max(math.ceil(n_rows / batch_size), MIN_UPDATES_PER_EPOCH)
    return max(math.ceil(n_updates / n_batches), MIN_AUTO_EPOCHS)


def _fit_constant_forecast(
    targets: WeightedBatch, horizon: int, dtw_params: DTWParams | None
) -> FloatArray:
    """Return the constant forecast that minimizes the loss: a barycenter."""
    constant = targets.compute_mean_series(horizon)
    if dtw_params is not None:
        stride = -(-len(targets.series) // MAX_BARYCENTER_TARGETS)
        subset = targets.take(np.arange(0, len(targets.series), stride))
        pyramid = build_pyramid(subset, horizon, dtw_params)
        constant = solve_barycenter(pyramid, [Initialization(constant)]).series
    return constant.astype(targets.series.dtype)


def initialize_network(
    dataset: Dataset,
    *,
    hidden_layer_sizes: list[int],
    activation: str,
    horizon: int,
    dtw_params: DTWParams | None,
    use_ridge: bool,
    robust: bool,
    rng: np.random.Generator,
) -> Network:
    """Return a random network close to a ridge regression or to the best constant."""
    if use_ridge:
        skip_coef, initial_output = fit_ridge(*dataset, horizon, robust=robust)
    else:
        constant = _fit_constant_forecast(dataset.targets, horizon, dtw_params)
        skip_coef, initial_output = None, constant.ravel()
    layer_sizes = [dataset.inputs.shape[1], *hidden_layer_sizes, len(initial_output)]
    layers = initialize_layers(layer_sizes, initial_output, rng)
    return Network(*layers, activation, skip_coef)


def check_forecasts(outputs: FloatArray, n_channels: int) -> RaggedBatch:
    """Return the outputs as series; raise ValueError if training has diverged."""
    forecasts = RaggedBatch.from_array(outputs.reshape(len(outputs), -1, n_channels))
    if forecasts.has_nan or forecasts.max_abs > DIVERGENCE_THRESHOLD:
        raise ValueError(DIVERGENCE_MESSAGE)
    return forecasts


def _despike_gradients(
    gradients: FloatArray, masses: FloatArray, n_rows: int
) -> FloatArray:
    """Divide each step's gradient by its alignment mass; spread the remainder evenly.

    `masses` is the expected number of target steps that each forecast step is aligned
    to. A step that is aligned to a whole peak would otherwise learn a permanent spike.
    """
    gradients = gradients.reshape(n_rows, -1, gradients.shape[1])
    masses = masses.reshape(n_rows, -1, 1)
    normalized, aligned = gradients / np.maximum(masses, 1), masses > 0
    remainder = (gradients - normalized).sum(axis=1, keepdims=True)
    n_aligned = aligned.sum(axis=1, keepdims=True, dtype=remainder.dtype)
    return normalized + aligned * (remainder / n_aligned)


def _clip_gradients(gradients: FloatArray) -> FloatArray:
    """Bound the norm of each row's gradient, which gives Huber's loss of the row.

    A row whose past is nearly constant has a small scale, and so a large scaled error.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", gradients, gradients) / gradients.shape[1])
    return gradients / np.maximum(norms / MAX_ROW_GRADIENT, 1)[:, None]


def compute_hard_dtw_loss(
    outputs: FloatArray,
    targets: WeightedBatch,
    dtw_params: DTWParams | None,
    robust: bool = False,
) -> float:
    """Return the mean hard DTW per step of a network's outputs, with the penalties.

    `robust` returns the square of the mean of the rows' square roots.
    """
    forecasts = check_forecasts(outputs, targets.series.n_channels)
    pairs = Pairs.from_rowwise(forecasts, targets.series)
    values = compute_pair_values(pairs, (dtw_params or DTWParams(0)).hard)
    if robust:
        return float(targets.average(np.sqrt(values / targets.series.lengths))) ** 2
    return targets.compute_loss(values)


def _find_principal_axes(inputs: FloatArray, noise_std: float) -> FloatArray:
    """Return the principal axes along which the input noise does not mask `inputs`."""
    rows = inputs[sample_indices(len(inputs), 2 * MAX_PCA_ROWS)].astype(np.float64)
    variances, axes = compute_pca(rows / math.sqrt(len(rows)))
    return axes[:, variances > (MIN_SIGNAL_TO_NOISE * noise_std) ** 2].astype(
        inputs.dtype
    )


class Trainer:
    """Train a copy of a network, one epoch at a time.

    `state` is a result of :meth:`get_state` to resume from, or only its "rng" entry.
    With ``options.rotate``, the first layer is trained on the principal components of
    its inputs. The objective is the same, but Adam, which scales each coordinate,
    needs a third of the updates for collinear inputs.
    """

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        options: TrainingOptions,
        state: dict[str, Any],
    ):
        self.dataset, self.options, self.noise = dataset, options, options.noise
        self.learning_rate, self.axes = options.learning_rate, None
        self.layer_inputs, self.skip_outputs = network.compute_fixed_terms(
            dataset.inputs
        )
        if options.rotate:
            self.axes = _find_principal_axes(self.layer_inputs, self.noise.std)
            self.layer_inputs = self.layer_inputs @ self.axes
            self.noise = self.noise.rotate(self.axes)
            network = network.transform_first_layer(self.axes.T)
        self.parameters = network.flatten_parameters()
        self.gradient = np.zeros_like(self.parameters)
        self.network = network.with_parameters(self.parameters)
        self.gradient_network = network.with_parameters(self.gradient)
        self.n_coefs = sum(coef.size for coef in network.coefs)
        self.moments = np.array(
            state.get("moments", [self.gradient] * 2), self.gradient.dtype
        )
        self.n_steps = state.get("n_steps", 0)
        self.rng = np.random.default_rng()
        self.rng.bit_generator.state = state["rng"]

    def get_network(self) -> Network:
        """Return a copy of the current network, for the original inputs."""
        network = self.network.astype(self.parameters.dtype)
        return (
            network if self.axes is None else network.transform_first_layer(self.axes)
        )

    def get_state(self) -> dict[str, Any]:
        """Return the optimizer and generator state, as built-in types and arrays."""
        rng = self.rng.bit_generator.state
        if self.options.rotate:
            return {"rng": rng}
        return {"rng": rng, "moments": self.moments, "n_steps": self.n_steps}

    def compute_loss_and_gradient(
        self,
        inputs: FloatArray,
        targets: RaggedBatch,
        weights: FloatArray,
        skip_outputs: FloatArray | None = None,
    ) -> float:
        """Return a mini-batch's regularized loss per step, and set `self.gradient`."""
        activations = self.network.forward(inputs, skip_outputs)
        forecasts = check_forecasts(activations[-1], targets.n_channels)
        dtw_params = self.options.dtw_params
        if dtw_params is None:
            # For equal lengths, DTW with band=0 is the squared error.
            targets = RaggedBatch.from_array(targets.resample(forecasts.max_length))
            dtw_params = DTWParams(0.0, band=0)
        pairs = Pairs.from_rowwise(forecasts, targets)
        extra_outputs = ["masses"] if self.options.despike else []
        values, gradients, masses, _ = compute_pair_derivatives(
            pairs, dtw_params, *extra_outputs
        )
        if masses is not None:
            gradients = _despike_gradients(gradients, masses, len(inputs))
        row_weights = weights / targets.lengths / len(inputs)
        gradients = gradients.reshape(len(inputs), -1)
        if self.options.robust:
            gradients = _clip_gradients(gradients)
        delta = gradients * row_weights.astype(gradients.dtype)[:, None]
        self.network.backward(activations, delta, self.gradient_network)

        coefs = self.parameters[: self.n_coefs]
        l2_penalty = self.options.alpha / len(inputs)
        self.gradient[: self.n_coefs] += l2_penalty * coefs
        return float(row_weights @ values) + l2_penalty / 2 * float(coefs @ coefs)

    # check_forecasts detects an overflow in the next forward pass.
    @np.errstate(over="ignore", invalid="ignore")
    def run_epoch(self, progress: tuple[float, float] = (0, 0)) -> float:
        """Apply one Adam update for each mini-batch, and return their mean loss.

        `progress` is the fraction of an annealed schedule before and after the epoch.
        """
        series, weights = self.dataset.targets
        weights, total_loss = weights / weights.mean(), 0.0
        # Batches have equal sizes, because a small last one has a noisy gradient.
        n_batches = -(-len(series) // self.options.batch_size)
        batches = np.array_split(self.rng.permutation(len(series)), n_batches)
        remaining = 1 - np.linspace(*progress, n_batches, endpoint=False)
        factors = np.minimum(remaining / DECAY_FRACTION, 1).tolist()
        for indices, factor in zip(batches, factors, strict=True):
            inputs = self.layer_inputs[indices]
            if self.noise.std:
                inputs += self.noise.sample(inputs, self.rng)
            loss = self.compute_loss_and_gradient(
                inputs,
                series.take(indices),
                weights[indices],
                None if self.skip_outputs is None else self.skip_outputs[indices],
            )
            total_loss += loss * len(indices)
            self.n_steps += 1
            apply_adam_update(
                self.parameters,
                self.gradient,
                self.moments,
                self.n_steps,
                self.learning_rate * factor,
            )
        return total_loss / len(series)

    def run_annealed(self, n_epochs: int, on_epoch: Callable[[], object]) -> None:
        """Run `n_epochs` epochs, with a learning rate that ends at 0."""
        for epoch in range(n_epochs):
            self.run_epoch((epoch / n_epochs, (epoch + 1) / n_epochs))
            on_epoch()

    @np.errstate(over="ignore", invalid="ignore")
    def evaluate(self, dataset: Dataset, network: Network | None = None) -> float:
        """Return the mean hard DTW per step, of the current network by default."""
        outputs = (network or self.get_network()).predict(dataset.inputs)
        return compute_hard_dtw_loss(
            outputs, dataset.targets, self.options.dtw_params, self.options.robust
        )


class LossCurve:
    """The losses of successive epochs, and the number without improvement."""

    def __init__(self, tol: float):
        self.tol, self.best_loss, self.n_epochs_no_change = tol, math.inf, 0
        self.losses: list[float] = []

    def append(self, loss: float) -> bool:
        """Append a loss, and return True if it is a new minimum."""
        self.losses.append(loss)
        improved = loss < self.best_loss - self.tol
        self.n_epochs_no_change = 0 if improved else self.n_epochs_no_change + 1
        is_best, self.best_loss = loss < self.best_loss, min(loss, self.best_loss)
        return is_best


class TrainingHistory(NamedTuple):
    """The losses of each epoch, and whether training converged."""

    training_losses: list[float]
    validation_losses: list[float]
    converged: bool


def train_network(
    trainer: Trainer,
    validation_set: Dataset | None,
    max_epochs: int | None,
    on_epoch: Callable[[], object],
) -> TrainingHistory:
    """Train until the training loss or the validation loss stops improving.

    If `max_epochs` is None, anneal the learning rate over a fixed number of updates.
    With a `validation_set`, restore the parameters of the minimum validation loss.
    """
    tol, n_iter_no_change = trainer.options.tol, trainer.options.n_iter_no_change
    dataset = trainer.dataset
    training, validation = LossCurve(tol), LossCurve(tol)
    initial_network = trainer.get_network()
    best_parameters, n_plateaus, converged = trainer.parameters, 0, False
    n_updates = RANDOM_UPDATES if trainer.skip_outputs is None else RIDGE_UPDATES
    n_epochs = max_epochs or count_epochs(
        len(dataset.inputs), trainer.options.batch_size, n_updates
    )
    epoch_fraction = 0 if max_epochs else 1 / n_epochs
    while (epoch := len(training.losses)) < n_epochs and not converged:
        progress = epoch * epoch_fraction, (epoch + 1) * epoch_fraction
        training.append(trainer.run_epoch(progress))
        if max_epochs and training.n_epochs_no_change == n_iter_no_change:
            training.n_epochs_no_change, n_plateaus = 0, n_plateaus + 1
            trainer.learning_rate /= LEARNING_RATE_DIVISOR
        if validation_set is not None:
            is_best = validation.append(trainer.evaluate(validation_set))
            if is_best:
                best_parameters = trainer.parameters.copy()
        converged = (
            n_plateaus == MAX_PLATEAUS
            or validation.n_epochs_no_change == n_iter_no_change
        )
        on_epoch()
    trainer.parameters[:] = best_parameters
    # On scaled data, predicting the target mean has a loss of 1.
    dataset = dataset.take(sample_indices(len(dataset.inputs), MAX_CHECKED_ROWS))
    loss = trainer.evaluate(dataset)
    if loss > 2 and loss > 2 * trainer.evaluate(dataset, initial_network):
        raise ValueError(DIVERGENCE_MESSAGE)
    return TrainingHistory(
        training.losses, validation.losses, converged or not max_epochs
    )
