"""The lag window that a fit may use, and the search window that it scans."""

import numpy as np

from sklearn_tsot._input.regression_grid import iter_runs
from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.model.lag_hmm import MAX_LAGS, NARROW_WINDOW_HINT
from sklearn_tsot._utils.memory import check_memory
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import check_parameter

# With fewer residual degrees of freedom than this, no lag is searched for.
MIN_DEGREES_OF_FREEDOM = 24
# The measured peak memory of a fit, other than that of a lag HMM.
BYTES_PER_ROW = 3500


def choose_windows(
    rows: Rows, weights: FloatArray, min_lag: int, max_lag: int | None
) -> tuple[range, range]:
    """Return the window and the search window. A `max_lag` of None means "auto"."""
    runs, n_rows = [run for _, run in iter_runs(rows.runs)], len(rows.steps)
    span = max(rows.steps[run][-1] - rows.steps[run][0] for run in runs)
    last = max(min_lag, 0) if max_lag is None else max_lag
    check_parameter(
        last >= min_lag, "max_lag", f"at least min_lag ({min_lag} steps)", max_lag
    )
    if max(last, -min_lag) > span:
        raise ValueError(
            f"The lag window from {min_lag} to {last} exceeds the {span:g} steps that "
            f"X spans (n_samples={n_rows}). {NARROW_WINDOW_HINT}"
        )
    # A lag HMM may grow to the whole window.
    n_lags = last - min_lag + 1
    description = f"A window of {n_lags:,} lags on {n_rows:,} rows"
    n_bytes = n_rows * (16.0 * min(n_lags, MAX_LAGS) + BYTES_PER_ROW)
    if 16 * n_lags > BYTES_PER_ROW:
        check_memory(n_bytes, description, NARROW_WINDOW_HINT)
    else:
        hint = "Fit on fewer rows, or resample to a longer step."
        check_memory(n_bytes, f"A fit on {n_rows:,} rows", hint)
    if max_lag is not None:
        return range(min_lag, max_lag + 1), range(min_lag, max_lag + 1)

    degrees_of_freedom = np.count_nonzero(weights) - rows.values.shape[1] - 1
    extent = int(min(span, 4 * max(run.stop - run.start for run in runs)))
    extent *= degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM
    # Each long gap adds a whole window of points to the scan's lattice.
    gaps = np.where(np.diff(rows.runs), np.inf, np.diff(rows.steps))
    while np.minimum(gaps, extent).sum() > 8 * n_rows + 10**6:
        extent //= 2
    search_extent = min(extent, max(degrees_of_freedom, 0)) // 2
    # An integrating response must outlast the record, to predict as many rows again.
    window = range(min_lag, last + 2 * extent + 1)
    return window, range(min_lag, last + search_extent + 1)
