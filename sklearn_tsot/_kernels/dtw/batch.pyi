# The interface of every batch_<instruction set>_<dtype> module.

from collections.abc import Callable
from typing import Any, Protocol

from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The steps, offsets, indices and positions of the struct `Operand` in job.pxd.
_Operand = tuple[FloatArray, IndexArray, IndexArray, FloatArray | None]

class _Inputs(Protocol):
    x: _Operand
    y: _Operand
    has_nan: bool  # whether a step may be NaN in some of its channels
    dtw_params: Any  # a DTWParams
    gamma: float  # used in place of dtw_params.gamma
    get_max_threads: Callable[[], int]  # called only for a large batch

def compute_values(
    inputs: _Inputs, values: FloatArray, cutoffs: FloatArray | None
) -> None: ...
def compute_gradients(
    inputs: _Inputs,
    values: FloatArray,
    max_table_bytes: int,
    x_offsets: IndexArray,
    x_gradients: FloatArray,
    y_offsets: IndexArray | None,
    y_gradients: FloatArray | None,
    row_sums: FloatArray | None,
    column_moments: FloatArray | None,
    corridor_columns: IndexArray | None,
    corridor_width: int,
) -> None: ...
def compute_alignment(
    inputs: _Inputs,
    values: FloatArray,
    max_table_bytes: int,
    row_offsets: IndexArray,
    alignment: FloatArray,
) -> None: ...
def compute_paths(
    inputs: _Inputs,
    values: FloatArray,
    max_table_bytes: int,
    offsets: IndexArray,
    paths: IndexArray,
) -> None: ...
def compute_subsequence_costs(
    inputs: _Inputs, values: FloatArray, offsets: IndexArray, last_rows: FloatArray
) -> None: ...
def find_max_abs(steps: FloatArray) -> float: ...
def add_keogh_bounds(
    queries: FloatArray, lower: FloatArray, upper: FloatArray, bounds: FloatArray
) -> None: ...
def add_sliding_keogh_bounds(
    steps: FloatArray, lower: FloatArray, upper: FloatArray, bounds: FloatArray
) -> None: ...
