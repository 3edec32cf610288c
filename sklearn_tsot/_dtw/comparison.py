"""Validate the arguments of the functions in `metrics`, and compute their results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from sklearn_tsot._dtw.alignment import (
    compute_barycentric_projection,
    compute_expected_alignment,
    find_best_path,
)
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs.dispatch import compute_cost_scale, compute_matrix_scale
from sklearn_tsot._dtw.costs.precomputed import check_cost_matrix, make_matrix_pairs
from sklearn_tsot._dtw.divergence import compute_pair_derivatives, compute_pair_values
from sklearn_tsot._dtw.missing import compute_overlap
from sklearn_tsot._dtw.params import (
    DTWParams,
    Metric,
    check_dtw_params,
    check_metric,
)
from sklearn_tsot._dtw.series import InputLayout, check_same_channels, convert_to_batch
from sklearn_tsot._input.cost_matrices import parse_cost_matrix, stack_cost_matrices
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_lists import parse_series
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_bool, check_parameter, check_same_count

FLOAT32_EPS = float(np.finfo(np.float32).eps)


class UserParams(NamedTuple):
    """The soft-DTW parameters before validation."""

    gamma: Any
    warp_penalty: Any
    time_penalty: Any
    band: Any
    divergence: Any = False
    metric: Any = "sqeuclidean"
    max_slope: Any = None
    open_begin: Any = False
    open_end: Any = False

    @property
    def is_precomputed(self) -> bool:
        """Whether the input is cost matrices instead of series."""
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def resolve(self, *sets: RaggedBatch) -> DTWParams:
        """Return validated parameters, with "scale" computed on all of `sets`."""
        metric = check_metric(self.metric)
        return self.resolve_with_scale(
            metric, lambda: compute_cost_scale(_concatenate(sets), metric)
        )

    def resolve_with_scale(
        self, metric: Metric, compute_scale: Callable[[], float]
    ) -> DTWParams:
        """Return validated parameters; `compute_scale` is called for "scale"."""
        return check_dtw_params(
            self.gamma,
            self.band,
            self.divergence,
            self.warp_penalty,
            self.time_penalty,
            compute_scale,
            metric=metric,
            max_slope=self.max_slope,
            open_begin=self.open_begin,
            open_end=self.open_end,
        )


def _concatenate(sets: tuple[RaggedBatch, ...]) -> RaggedBatch:
    lengths = np.concatenate([series.lengths for series in sets])
    return RaggedBatch(np.concatenate([series.steps for series in sets]), lengths)


class Comparison(NamedTuple):
    """Two validated sets of series, their input layouts, and the DTW parameters."""

    X: RaggedBatch
    Y: RaggedBatch
    x_layout: InputLayout
    y_layout: InputLayout
    dtw_params: DTWParams

    @property
    def pairs(self) -> Pairs:
        """The row-wise pairs of `X` and `Y`."""
        return Pairs.from_rowwise(self.X, self.Y)

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the results."""
        return np.promote_types(self.X.dtype, self.Y.dtype)

    def check_float32_resolution(self) -> None:
        """Raise a ValueError if every cost is below the rounding error of `gamma`.

        This concerns only the values; gradients remain accurate.
        """
        gamma, metric = self.dtw_params.gamma, self.dtw_params.metric
        if metric not in ("sqeuclidean", "cityblock") or self.dtype != np.float32:
            return
        power = 2 if metric == "sqeuclidean" else 1
        max_cost = self.X.n_channels * (self.X.max_abs + self.Y.max_abs) ** power
        if 0 < max_cost < FLOAT32_EPS * gamma:
            raise ValueError(
                f"gamma={gamma:g} is so far above the costs, which are at most "
                f"{max_cost:.1e}, that a float32 value would not depend on the series. "
                "Set gamma='scale', or rescale the series."
            )

    def compute_values(self, normalize: Any) -> FloatArray:
        """Return each pair's value, divided by its total length if `normalize`."""
        self.check_float32_resolution()
        values = compute_pair_values(pairs := self.pairs, self.dtw_params)
        if check_bool(normalize, "normalize"):
            return values / pairs.total_lengths
        return values

    def compute_derivatives(
        self, normalize: Any
    ) -> tuple[FloatArray, FloatArray | list[FloatArray]]:
        """Return the values, and their gradients in the input layout of `X`."""
        values, gradients, *_ = compute_pair_derivatives(
            pairs := self.pairs, self.dtw_params
        )
        if check_bool(normalize, "normalize"):
            values /= pairs.total_lengths
            gradients /= self.X.repeat_per_step(pairs.total_lengths)[:, None]
        return values, self.x_layout.restore(gradients, missing=0)

    def find_path(self) -> tuple[IndexArray, float]:
        """Return one pair's optimal path, as input row indices, and its cost."""
        rows, columns, cost = find_best_path(self.pairs, self.dtw_params)
        path = np.empty((len(rows), 2), np.intp)
        path[:, 0] = self.x_layout.row_indices[rows]
        path[:, 1] = self.y_layout.row_indices[columns]
        return path, cost

    def compute_alignment(self, sparse: bool) -> FloatArray | csr_array:
        """Return the expected alignment of one pair, indexed by input rows."""
        x, y, _, _ = pairs = self.pairs
        rows, columns = self.x_layout.row_indices, self.y_layout.row_indices
        if pairs.has_gaps:
            (x, y, _, _), _, x_mask, y_mask = compute_overlap(pairs)
            rows, columns = rows[x_mask], columns[y_mask]
        shape = self.x_layout.n_rows, self.y_layout.n_rows
        permutations = (
            self.x_layout.parsed.step_indices,
            self.y_layout.parsed.step_indices,
        )
        is_ordered = all(order is None for order in permutations)
        if is_ordered and shape == (x.max_length, y.max_length):
            return compute_expected_alignment(x, y, self.dtw_params, sparse=sparse)
        alignment = coo_array(
            compute_expected_alignment(x, y, self.dtw_params, sparse=True)
        )
        scattered = csr_array(
            (alignment.data, (rows[alignment.row], columns[alignment.col])), shape
        )
        return scattered if sparse else scattered.toarray()

    def warp(self) -> FloatArray:
        """Return, for each step of y, the mean of the observed x aligned to it."""
        is_complete = not (self.X.has_nan or self.Y.has_nan)
        is_squared = self.dtw_params.metric == "sqeuclidean"
        # The projection swaps the series, which open ends do not allow.
        if is_complete and is_squared and not self.dtw_params.has_open_ends:
            steps = compute_barycentric_projection(
                self.pairs.swap(), self.dtw_params
            ).steps
            return self.y_layout.restore(steps, missing=np.nan)[0]
        alignment = self.compute_alignment(sparse=True).T
        parsed, order = self.x_layout.parsed, self.x_layout.parsed.step_indices
        x = parsed.steps if order is None else parsed.steps[order]
        with np.errstate(invalid="ignore"):
            means = alignment @ np.nan_to_num(x) / (alignment @ ~np.isnan(x))
        steps = means[self.y_layout.row_indices]
        steps[~self.Y.observed_mask] = np.nan
        return self.y_layout.restore(steps, missing=np.nan)[0]


def check_shared_channels(X: RaggedBatch, Y: RaggedBatch, *, all_pairs: bool) -> None:
    """Raise a ValueError if two compared series have no observed channel in common."""
    if not (X.has_partial_steps and Y.has_partial_steps):
        return
    first, second = X.find_observed_channels(), Y.find_observed_channels()
    if all_pairs:
        shared = np.unique(first, axis=0) @ np.unique(second, axis=0).T
    else:
        shared = (first & second).any(axis=1)
    if not shared.all():
        raise ValueError(
            "Two series cannot be compared: each is NaN in every channel that the "
            "other has. Drop or impute the series that lack whole channels."
        )


def check_open_alignment(
    X: RaggedBatch, Y: RaggedBatch, dtw_params: DTWParams, *, all_pairs: bool
) -> None:
    """Raise a ValueError if an end is open, and a pair has gaps or has no path."""
    if not dtw_params.has_open_ends:
        return
    name = "open_begin" if dtw_params.open_begin else "open_end"
    # The rule for gaps needs a common time axis, which an open end does not define.
    if X.has_gaps or Y.has_gaps:
        raise ValueError(
            f"{name}=True requires series without missing steps. Interpolate or drop "
            "the steps that are NaN in every channel."
        )
    n, m = X.lengths, Y.lengths
    if all_pairs:
        n, m = n.max(keepdims=True), m.min(keepdims=True)
    # If n > m, a path exists only if the corner opposite the fixed one is allowed.
    band, max_slope = dtw_params.band, dtw_params.max_slope
    for constraint, is_too_long in [
        (f"band={band:g}", n - m > (band * m + 1e-9 if band < 1 else band)),
        (f"max_slope={max_slope:g}", (n - 1) / max_slope > (m - 1) * (1 + 1e-12)),
    ]:
        if is_too_long.any():
            pair = is_too_long.argmax()
            raise ValueError(
                f"No alignment exists: with {name}=True and {constraint}, a first "
                f"series of {n[pair]} steps is too long for a second of {m[pair]}."
            )


def _make_comparison(
    x: ParsedInput,
    y: ParsedInput,
    names: tuple[str, str],
    params: UserParams,
    *,
    all_pairs: bool = False,
) -> Comparison:
    X, x_layout = Y, y_layout = convert_to_batch(x, names[0])
    if y is not x:
        y = y.reorder_channels(x.channels, names[1], names[0])
        Y, y_layout = convert_to_batch(y, names[1])
    check_same_channels(names[1], Y.n_channels, names[0], X.n_channels)
    if not all_pairs:
        check_same_count(names[0], len(X), names[1], len(Y))
    check_shared_channels(X, Y, all_pairs=all_pairs)
    # Only Y sets "scale", so that the training and test matrices use the same gamma.
    dtw_params = params.resolve(Y) if all_pairs else params.resolve(X, Y)
    check_open_alignment(X, Y, dtw_params, all_pairs=all_pairs)
    return Comparison(X, Y, x_layout, y_layout, dtw_params)


def _read_cost_matrices(matrices: dict[str, Any], params: UserParams) -> Comparison:
    """Read cost matrices, keyed by name. Their rows are the steps of the first set."""
    check_metric(
        params.metric, matrices=not check_bool(params.divergence, "divergence")
    )
    cost_matrices = [
        check_cost_matrix(parse_cost_matrix(matrix, name), name)
        for name, matrix in matrices.items()
    ]
    parsed = stack_cost_matrices(cost_matrices)
    widths = np.array([matrix.shape[1] for matrix in cost_matrices])
    X, Y, _, _ = make_matrix_pairs(RaggedBatch(parsed.steps, parsed.lengths), widths)
    dtw_params = params.resolve_with_scale(
        params.metric,
        lambda: compute_matrix_scale(np.concatenate(cost_matrices, axis=None)),
    )
    check_open_alignment(X, Y, dtw_params, all_pairs=False)
    columns = ParsedInput(Y.steps, widths, False)
    return Comparison(
        X, Y, InputLayout(parsed, None), InputLayout(columns, None), dtw_params
    )


def _check_precomputed(second: Any, name: str, params: UserParams) -> bool:
    """Return True for metric="precomputed", which requires `second` to be None."""
    if (is_precomputed := params.is_precomputed) != (second is None):
        expected = "None with" if is_precomputed else "given, except with"
        raise ValueError(f"{name} must be {expected} metric='precomputed'.")
    return is_precomputed


def compare_two(x: Any, y: Any, params: UserParams, y_name: str = "y") -> Comparison:
    """Read two series, or their cost matrix."""
    if _check_precomputed(y, y_name, params):
        return _read_cost_matrices({"x": x}, params)
    return _make_comparison(
        parse_series(x, "x"), parse_series(y, y_name), ("x", y_name), params
    )


def compare_rows(X: Any, Y: Any, params: UserParams) -> Comparison:
    """Read two sets to compare row by row, or a cost matrix for each pair."""
    if _check_precomputed(Y, "Y", params):
        matrices = {
            f"X[{i}]": matrix for i, matrix in enumerate(X if np.iterable(X) else [])
        }
        check_parameter(bool(matrices), "X", "one or more cost matrices", X)
        return _read_cost_matrices(matrices, params)
    return _make_comparison(
        parse_series_set(X, "X"), parse_series_set(Y, "Y"), ("X", "Y"), params
    )


def compare_sets(X: Any, Y: Any, params: UserParams) -> Comparison:
    """Read two sets for a pairwise matrix, or one if `Y` is None."""
    rows = parse_series_set(X, "X")
    columns = rows if Y is None or Y is X else parse_series_set(Y, "Y")
    return _make_comparison(rows, columns, ("X", "Y"), params, all_pairs=True)
