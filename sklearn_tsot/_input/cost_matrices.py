"""Parse precomputed cost matrices."""

from typing import Any

import numpy as np

from sklearn_tsot._input.arrays import convert_to_floats
from sklearn_tsot._input.parsed_input import ParsedInput, collapse_lengths
from sklearn_tsot._utils.typing import FloatArray


def parse_cost_matrix(matrix: Any, name: str) -> FloatArray:
    """Parse one matrix."""
    costs = convert_to_floats(matrix, name)
    if costs.ndim != 2 or not costs.size:
        raise ValueError(
            f"With metric='precomputed', {name} must be a cost matrix, with a row and "
            f"a column for each step of the two series; got shape {costs.shape}."
        )
    return costs


def stack_cost_matrices(matrices: list[FloatArray]) -> ParsedInput:
    """Return matrices as series whose steps are their rows, padded to the widest."""
    heights, widths = np.array([matrix.shape for matrix in matrices]).T
    if (widths == widths[0]).all():
        rows = np.concatenate(matrices) if len(matrices) > 1 else matrices[0]
        return ParsedInput(rows, collapse_lengths(heights), True)
    rows = np.zeros((heights.sum(), widths.max()), np.result_type(*matrices))
    parsed = ParsedInput(rows, collapse_lengths(heights), True)

    def remove_padding(padded: FloatArray) -> list[FloatArray]:
        parts = zip(parsed.split(padded), widths, strict=True)
        return [part[:, :width] for part, width in parts]

    for part, matrix in zip(remove_padding(rows), matrices, strict=True):
        part[:] = matrix
    return parsed._replace(rebuild=remove_padding)
