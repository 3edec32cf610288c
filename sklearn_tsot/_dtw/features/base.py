"""The base class of the estimators that compute distances to sampled references."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.base import SeriesEstimator
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.features.subsequences import Subsequences
from sklearn_tsot._dtw.features.sums import (
    compute_channel_scaling,
    compute_cumulative_sums,
)
from sklearn_tsot._dtw.features.whole_series import WholeSeries
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.jobs import resolve_n_jobs, run_jobs
from sklearn_tsot._utils.memory import guard_memory
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.threads import get_max_threads
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_parameter,
    is_auto,
    is_integer,
    validate_random_state,
)

# Few short series gain little from more features, whose cost does not fall with length.
MIN_AUTO_FEATURES, MAX_AUTO_FEATURES = 4096, 16_384
FEATURES_PER_VALUE, FEATURES_PER_SERIES = 80, 8
# A whole series costs about as much as 30 subsequences.
WHOLE_SERIES_FRACTION = 1 / 160
# Those few features together get this fraction of the classifier's prior variance.
WHOLE_SERIES_PRIOR = 0.05
# A block's features fit in the last-level cache, and take a fraction of a second.
FEATURES_PER_BLOCK, VALUES_PER_BLOCK = 2**21, 2**18


def _resolve_n_features(n_features: Any, series: RaggedBatch) -> int:
    if not is_auto(n_features):
        valid = is_integer(n_features) and n_features > 0
        check_parameter(valid, "n_features", "'auto' or a positive integer", n_features)
        return int(n_features)
    n_values = series.steps.size // len(series)
    n_features = max(FEATURES_PER_VALUE * n_values, FEATURES_PER_SERIES * len(series))
    return min(max(n_features, MIN_AUTO_FEATURES), MAX_AUTO_FEATURES)


class References(NamedTuple):
    """All that is needed to compute the features."""

    means: FloatArray
    stds: FloatArray
    subsequences: Subsequences
    whole_series: WholeSeries

    def compute_sums(self, series: RaggedBatch) -> RaggedBatch:
        """Return the cumulative sums of the standardized series."""
        return compute_cumulative_sums(series, self.means, self.stds)

    def compute_priors(self) -> FloatArray:
        """Return each feature's relative importance before the classes are seen."""
        counts = np.array(
            [len(self.subsequences.columns), self.whole_series.n_features]
        )
        totals = np.array([1 - WHOLE_SERIES_PRIOR, WHOLE_SERIES_PRIOR])
        return np.repeat(totals / counts.clip(1), counts).astype(np.float32)

    def compute_features(self, series: RaggedBatch) -> FloatArray:
        """Return the features of subsequences, and then those of whole series."""
        sums = self.compute_sums(series)
        split = len(self.subsequences.columns)
        width = split + self.whole_series.n_features
        features = np.empty((len(series), width), np.float32)
        self.subsequences.write_features(sums, features)
        features[:, split:] = self.whole_series.compute_features(sums)
        return features


class FeatureEstimator(SeriesEstimator):
    """An estimator that describes series by their distances to references."""

    def __init__(
        self,
        n_features: int | str = "auto",
        *,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ):
        self.n_features = n_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_references(self, series: RaggedBatch) -> np.random.RandomState:
        """Draw the references, and return the generator for any further sampling."""
        n_features = _resolve_n_features(self.n_features, series)
        resolve_n_jobs(self.n_jobs)
        rng = validate_random_state(self.random_state)
        means, stds = compute_channel_scaling(series)
        sums = compute_cumulative_sums(series, means, stds)
        whole = WholeSeries.sample(sums, int(WHOLE_SERIES_FRACTION * n_features), rng)
        subsequences = Subsequences.sample(sums, n_features - whole.n_features, rng)
        # Only built-in types and arrays, so that a pickle names no private class.
        self._references: dict[str, Any] = {
            "means": means,
            "stds": stds,
            "subsequences": subsequences._asdict(),
            "whole_series": whole._asdict(),
        }
        self.n_features_ = n_features
        return rng

    def _get_references(self) -> References:
        state = self._references
        return References(
            state["means"],
            state["stds"],
            Subsequences(**state["subsequences"]),
            WholeSeries(**state["whole_series"]),
        )

    def _validate_new_series(self, X: SeriesSet) -> tuple[RaggedBatch, ParsedInput]:
        check_is_fitted(self)
        series, layout = validate_series(self, X, reset=False)
        return series, layout.parsed

    def _iter_features(self, series: RaggedBatch) -> Iterator[tuple[slice, FloatArray]]:
        """Yield consecutive blocks of rows with their features."""
        block_size = min(
            FEATURES_PER_BLOCK // self.n_features_,
            VALUES_PER_BLOCK * len(series) // series.steps.size,
            -(-len(series) // resolve_n_jobs(self.n_jobs)),
        )
        block_size = max(block_size, min(get_max_threads(), len(series)))
        blocks = list(gen_batches(len(series), block_size))
        jobs = ((series.slice_series(rows),) for rows in blocks)
        results = run_jobs(self._get_references().compute_features, jobs, self.n_jobs)
        with make_progress_bar(self.verbose, "Series", total=len(series)) as bar:
            for rows, features in zip(blocks, results, strict=True):
                yield rows, features
                bar.update(len(features))

    def _compute_features(self, series: RaggedBatch) -> FloatArray:
        shape = len(series), self.n_features_
        with guard_memory(
            4 * shape[0] * shape[1],
            f"A table of {shape[0]:,} series by {shape[1]:,} features",
            "Lower n_features, or pass fewer series.",
        ):
            table = np.empty(shape, np.float32)
        for rows, features in self._iter_features(series):
            table[rows] = features
        return table

    def describe_features(self) -> pd.DataFrame:
        """Describe the reference and the statistic of each feature.

        Returns
        -------
        DataFrame of shape (n_features, 9)
            One row for each feature, with the :ref:`columns <feature_table>`
            `comparison`, `derivative`, `dilation`, `channels`, `series`, `start`,
            `stop`, `contrast_series` and `statistic`. The reference is taken from
            steps `start` to `stop` of the training series at the index `series`.
        """
        check_is_fitted(self)
        references = self._get_references()
        parts = references.subsequences, references.whole_series
        first, second = (part.describe_features() for part in parts)
        return pd.DataFrame(
            {name: np.concatenate([first[name], second[name]]) for name in first}
        )
