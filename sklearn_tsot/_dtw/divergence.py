"""Soft-DTW or its divergence for pairs of series, and their gradients."""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.missing import Overlap, compute_overlap
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class Derivatives(NamedTuple):
    """Each pair's value, and one row per step of its first series, concatenated."""

    values: FloatArray
    gradients: FloatArray
    masses: FloatArray | None = None  # the row sums of the expected alignment
    moments: FloatArray | None = None  # the same, weighted by the column's index


class Corridor(NamedTuple):
    """The cells near an alignment of each pair."""

    columns: IndexArray  # the column aligned to each step of X, concatenated
    width: int  # the cells on a diagonal; paths may deviate by as many columns

    def restrict(self, pairs: Pairs, overlap: Overlap) -> "Corridor":
        """Return the corridor, reindexed to the steps that `overlap` retains."""
        starts = compute_offsets(pairs.Y.lengths[pairs.columns])[:-1]
        starts = np.repeat(starts, pairs.X.lengths[pairs.rows])
        new_indices = compute_offsets(overlap.y_mask)
        flat_columns = new_indices.take(starts + self.columns, mode="clip")
        columns = flat_columns - new_indices[starts]
        return Corridor(columns[overlap.x_mask], self.width)


def cast_result(values: FloatArray, dtype: np.dtype) -> FloatArray:
    """Cast `values` to `dtype`, or raise a ValueError if they overflow."""
    if not np.abs(values).max() <= np.finfo(dtype).max:
        raise ValueError(
            "The result overflows float32. Rescale the series, or pass float64."
        )
    return values.astype(dtype, copy=False)


def compute_self_terms(X: RaggedBatch, dtw_params: DTWParams) -> FloatArray:
    """Return what the divergence subtracts for each series: sdtw(x, x) / 2."""
    if not dtw_params.has_self_terms:
        return np.zeros(len(X))
    without_divergence = dtw_params.with_gamma(dtw_params.gamma)
    return compute_pair_values(Pairs.from_rowwise(X, X), without_divergence) / 2


def subtract_self_terms(
    values: FloatArray, x_terms: FloatArray, y_terms: FloatArray, dtw_params: DTWParams
) -> FloatArray:
    """Return the divergence, clipped at 0 against rounding for a distance metric."""
    divergences = values - (x_terms + y_terms)
    return np.maximum(divergences, 0) if dtw_params.is_distance else divergences


def _compute_divergences(
    values: FloatArray,
    x_terms: FloatArray,
    pairs: Pairs,
    dtw_params: DTWParams,
    exact: bool,
) -> FloatArray:
    if not exact:
        return values - x_terms[pairs.rows]
    y_terms = compute_self_terms(pairs.Y, dtw_params)
    return subtract_self_terms(
        values, x_terms[pairs.rows], y_terms[pairs.columns], dtw_params
    )


def compute_pair_values(
    pairs: Pairs, dtw_params: DTWParams, *, exact: bool = True
) -> FloatArray:
    """Return soft-DTW, or the divergence, for each pair.

    If not `exact`, the second series' self term, a constant in X, is not subtracted.
    """
    if pairs.has_gaps:
        overlap = compute_overlap(pairs)
        values = compute_pair_values(overlap.pairs, dtw_params, exact=exact)
        return overlap.scales * values
    values = dispatch.compute_values(pairs, dtw_params)
    if not dtw_params.has_self_terms:
        return values
    x_terms = compute_self_terms(pairs.X, dtw_params)
    return _compute_divergences(values, x_terms, pairs, dtw_params, exact)


def _compute_self_derivatives(
    X: RaggedBatch, dtw_params: DTWParams
) -> tuple[FloatArray, FloatArray]:
    """Return the self terms sdtw(x, x) / 2, and their gradients."""
    pairs = Pairs.from_rowwise(X, X)
    values, x_gradients, y_gradients, _, _ = dispatch.compute_gradients(
        pairs, dtw_params, with_y_gradients=not dtw_params.is_distance
    )
    if y_gradients is None:
        # Under a symmetric cost, both arguments have the same gradient.
        return values / 2, x_gradients
    return values / 2, (x_gradients + y_gradients) / 2


def compute_pair_derivatives(
    pairs: Pairs,
    dtw_params: DTWParams,
    *extra_names: str,
    exact: bool = True,
    corridor: Corridor | None = None,
) -> Derivatives:
    """Return the pairs' values and gradients in X, and the fields in `extra_names`.

    A `corridor` restricts the paths.
    """
    if pairs.has_gaps:
        overlap = compute_overlap(pairs)
        corridor = corridor and corridor.restrict(pairs, overlap)
        values, *parts = compute_pair_derivatives(
            overlap.pairs, dtw_params, *extra_names, exact=exact, corridor=corridor
        )
        scattered = (overlap.scatter(part) for part in parts if part is not None)
        return Derivatives(overlap.scales * values, *scattered)

    values, gradients, _, masses, moments = dispatch.compute_gradients(
        pairs,
        dtw_params,
        with_masses="masses" in extra_names,
        with_moments="moments" in extra_names,
        corridor=corridor,
    )
    if dtw_params.has_self_terms:
        x_terms, self_gradients = _compute_self_derivatives(pairs.X, dtw_params)
        values = _compute_divergences(values, x_terms, pairs, dtw_params, exact)
        gradients -= self_gradients[pairs.X.get_step_indices(pairs.rows)]
    return Derivatives(values, gradients, masses, moments)


def compute_two_sided_derivatives(
    X: RaggedBatch, Y: RaggedBatch, dtw_params: DTWParams
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the row-wise values and their gradients in X and Y, which have no NaN."""
    pairs = Pairs.from_rowwise(X, Y)
    values, x_gradients, y_gradients, _, _ = dispatch.compute_gradients(
        pairs, dtw_params, with_y_gradients=True
    )
    assert y_gradients is not None
    if dtw_params.has_self_terms:
        x_terms, x_self_gradients = _compute_self_derivatives(X, dtw_params)
        y_terms, y_self_gradients = _compute_self_derivatives(Y, dtw_params)
        values = subtract_self_terms(values, x_terms, y_terms, dtw_params)
        x_gradients -= x_self_gradients
        y_gradients -= y_self_gradients
    return values, x_gradients, y_gradients
