"""The time points at which a window of lags samples the inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import oaconvolve

from sklearn_tsot._kernels import lag as kernel
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Irregular times are rounded to this many phases of a substep, to share points.
N_PHASES = 32
# Above this many multiplications per point, FFT convolution is faster.
FFT_THRESHOLD = 400


@dataclass(frozen=True)
class Lattice:
    """An array layout in which the lags of each observation are contiguous.

    Observation ``s`` at the lag ``window[0] + k / n_substeps`` reads the point
    ``anchor[s] + k``. Observations share points where they can and gaps are not stored,
    so regular sampling takes about one point per row and substep.
    """

    window: range
    n_substeps: int
    anchor: IndexArray  # (n_observations,)
    times: FloatArray  # (n_points,)

    @classmethod
    def build(
        cls, times: FloatArray, window: range, n_substeps: int = 1, shared: bool = True
    ) -> Self:
        """Lay out ``times - window``. Unless `shared`, each time has its own points."""
        n_lags = (len(window) - 1) * n_substeps + 1
        ticks = np.round(times * (n_substeps * N_PHASES)).astype(np.int64)
        substep, phase = np.divmod(ticks, N_PHASES)
        order = np.arange(len(times))
        counts = np.full(len(times), n_lags)
        if shared:
            order = np.lexsort((-substep, phase))
            gaps = np.minimum(-np.diff(substep[order]), n_lags)
            counts[:-1] = np.where(np.diff(phase[order]), n_lags, gaps)
        starts = np.cumsum(counts) - counts
        anchor = np.empty(len(times), dtype=np.intp)
        anchor[order] = starts
        offsets = np.arange(counts.sum()) - np.repeat(starts, counts)
        times = (np.repeat(ticks[order] / N_PHASES, counts) - offsets) / n_substeps
        return cls(window, n_substeps, anchor, times - window[0])

    def locate_lag(self, lag: int) -> IndexArray:
        """Return the index of the point that each observation reads at `lag`."""
        return self.anchor + (lag - self.window[0]) * self.n_substeps

    def filter_at_observations(
        self, points: FloatArray, first_lag: int, weights: FloatArray
    ) -> FloatArray:
        """Apply FIR `weights` on the lags from `first_lag`, at each observation."""
        return self._filter(points, self.locate_lag(first_lag), weights)

    def filter_at_points(self, points: FloatArray, weights: FloatArray) -> FloatArray:
        """Apply FIR `weights` on the lags from 0, at each point that has them all."""
        n_valid = len(points) - (len(weights) - 1) * self.n_substeps
        return self._filter(points, np.arange(n_valid, dtype=np.intp), weights)

    def _filter(
        self, points: FloatArray, anchor: IndexArray, weights: FloatArray
    ) -> FloatArray:
        nonzero = np.flatnonzero(weights)
        if len(nonzero) < 2:
            lag = nonzero[0] if len(nonzero) else 0
            return weights[lag] * points[anchor + lag * self.n_substeps]
        anchor = anchor + nonzero[0] * self.n_substeps
        taps = np.zeros((nonzero[-1] - nonzero[0]) * self.n_substeps + 1)
        taps[:: self.n_substeps] = weights[nonzero[0] : nonzero[-1] + 1]
        if len(anchor) * len(taps) > FFT_THRESHOLD * len(points):
            return oaconvolve(points, taps[::-1], "valid")[anchor]
        out = np.empty(len(anchor))
        kernel.build.apply_filter(np.ascontiguousarray(points), anchor, taps, out)
        return out
