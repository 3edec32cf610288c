"""Soft-DTW and hard DTW between series, and forecast scores built on them."""

from sklearn_tsot.metrics._alignments import dtw_path, soft_dtw_alignment, warp
from sklearn_tsot.metrics._distances import (
    paired_soft_dtw,
    paired_soft_dtw_grad,
    pairwise_soft_dtw,
    soft_dtw,
    soft_dtw_grad,
    soft_dtw_kernel,
)
from sklearn_tsot.metrics._scores import (
    d2_dtw_score,
    mean_dtw_error,
    mean_timing_error,
    silhouette_score,
)

__all__ = [
    "d2_dtw_score",
    "dtw_path",
    "mean_dtw_error",
    "mean_timing_error",
    "paired_soft_dtw",
    "paired_soft_dtw_grad",
    "pairwise_soft_dtw",
    "silhouette_score",
    "soft_dtw",
    "soft_dtw_alignment",
    "soft_dtw_grad",
    "soft_dtw_kernel",
    "warp",
]

# A pickle, of a scorer for example, must name the public path of each function.
for _name in __all__:
    globals()[_name].__module__ = __name__
