"""A multi-layer perceptron, its back-propagation, and Adam."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit
from sklearn.utils import gen_batches

from sklearn_tsot._utils.memory import get_working_memory, guard_memory
from sklearn_tsot._utils.typing import FloatArray


class Activation(NamedTuple):
    """An activation function, and its derivative in terms of its output."""

    function: Callable[[FloatArray], FloatArray]
    derivative: Callable[[FloatArray], np.ndarray | int]


ACTIVATIONS = {
    "identity": Activation(lambda z: z, lambda a: 1),
    "logistic": Activation(expit, lambda a: a * (1 - a)),
    "tanh": Activation(np.tanh, lambda a: 1 - a * a),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda a: a > 0),
}
# Factors of Glorot's range. A nearly constant initial network overfits far less.
FIRST_LAYER_SCALE = 0.3
LAST_LAYER_SCALE = 0.1


def initialize_layers(
    layer_sizes: Sequence[int], initial_output: FloatArray, rng: np.random.Generator
) -> tuple[list[FloatArray], list[FloatArray]]:
    """Return random weights and biases whose output is close to `initial_output`."""
    shapes, dtype = list(pairwise(layer_sizes)), initial_output.dtype
    # Training stores the parameters, their gradient, two moments and temporaries.
    with guard_memory(
        8 * initial_output.itemsize * sum(map(math.prod, shapes)),
        f"Training layers of sizes {tuple(layer_sizes)}",
        "Decrease hidden_layer_sizes.",
    ):
        coefs = [
            (math.sqrt(6 / sum(shape)) * rng.uniform(-1, 1, shape)).astype(dtype)
            for shape in shapes
        ]
    coefs[0] *= FIRST_LAYER_SCALE
    coefs[-1] *= LAST_LAYER_SCALE
    hidden_intercepts = [np.zeros(size, dtype) for size in layer_sizes[1:-1]]
    return coefs, [*hidden_intercepts, initial_output]


class Network(NamedTuple):
    """Weights and biases, layer by layer. The last layer is linear.

    `skip_coef` contains the fixed weights of a linear skip connection from the inputs
    to the outputs. With one, nonlinear layers receive the arcsinh of the inputs, so
    that far from the training data they saturate and the linear term extrapolates.
    """

    coefs: list[FloatArray]
    intercepts: list[FloatArray]
    activation: str
    skip_coef: FloatArray | None = None

    def astype(self, dtype: DTypeLike) -> "Network":
        """Return a copy with the given dtype."""
        return self._replace(
            coefs=[coef.astype(dtype) for coef in self.coefs],
            intercepts=[biases.astype(dtype) for biases in self.intercepts],
            skip_coef=None if self.skip_coef is None else self.skip_coef.astype(dtype),
        )

    def transform_first_layer(self, matrix: FloatArray) -> "Network":
        """Return the network with its first weights multiplied by `matrix`."""
        return self._replace(coefs=[matrix @ self.coefs[0], *self.coefs[1:]])

    def flatten_parameters(self) -> FloatArray:
        """Copy all the parameters into one vector."""
        return np.concatenate([array.ravel() for array in self.coefs + self.intercepts])

    def with_parameters(self, vector: FloatArray) -> "Network":
        """Return a network of the same shape whose parameters are views of `vector`."""
        arrays = self.coefs + self.intercepts
        chunks = np.split(vector, np.cumsum([array.size for array in arrays[:-1]]))
        views = [
            chunk.reshape(array.shape)
            for chunk, array in zip(chunks, arrays, strict=True)
        ]
        n_layers = len(self.coefs)
        return self._replace(coefs=views[:n_layers], intercepts=views[n_layers:])

    def compute_fixed_terms(
        self, X: FloatArray
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return the first layer's inputs, and the output of the skip connection."""
        if self.skip_coef is None:
            return X, None
        is_nonlinear = len(self.coefs) > 1 and self.activation != "identity"
        return np.arcsinh(X) if is_nonlinear else X, X @ self.skip_coef

    def forward(
        self, layer_inputs: FloatArray, skip_outputs: FloatArray | None = None
    ) -> list[FloatArray]:
        """Return each layer's activations, from the fixed terms."""
        activations = [layer_inputs]
        function = ACTIVATIONS[self.activation].function
        for coef, intercept in zip(self.coefs, self.intercepts, strict=True):
            z = activations[-1] @ coef
            z += intercept
            activations.append(z if coef is self.coefs[-1] else function(z))
        if skip_outputs is not None:
            activations[-1] += skip_outputs
        return activations

    def predict(self, X: FloatArray) -> FloatArray:
        """Return the outputs, computed in blocks of rows to bound the memory."""
        row_bytes = 2 * sum(biases.nbytes for biases in self.intercepts)
        n_rows = max(1, min(get_working_memory() // row_bytes, 4096))
        blocks = gen_batches(len(X), n_rows)
        return np.concatenate(
            [self.forward(*self.compute_fixed_terms(X[rows]))[-1] for rows in blocks]
        )

    def backward(
        self, activations: list[FloatArray], delta: FloatArray, out: "Network"
    ) -> None:
        """Back-propagate the output gradient `delta`, and write the result to `out`."""
        derivative = ACTIVATIONS[self.activation].derivative
        for index in reversed(range(len(self.coefs))):
            np.matmul(activations[index].T, delta, out=out.coefs[index])
            delta.sum(axis=0, out=out.intercepts[index])
            if index:
                delta = (delta @ self.coefs[index].T) * derivative(activations[index])


def apply_adam_update(
    parameters: FloatArray,
    gradient: FloatArray,
    moments: FloatArray,
    n_steps: int,
    learning_rate: float,
) -> None:
    """Apply step number `n_steps` of Adam (Kingma and Ba, 2015), in place."""
    first_moment, second_moment = moments
    # The weights of inactive units would decay to denormal numbers, which are slow.
    gradient += 1e-15
    first_moment += 0.1 * (gradient - first_moment)
    second_moment += 0.001 * (gradient * gradient - second_moment)
    learning_rate *= (1 - 0.999**n_steps) ** 0.5 / (1 - 0.9**n_steps)
    parameters -= learning_rate * first_moment / (np.sqrt(second_moment) + 1e-8)
