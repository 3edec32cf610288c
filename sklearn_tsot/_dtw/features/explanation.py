"""Attribute a linear score to references, and locate their matches."""

import numpy as np
import pandas as pd

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.features.base import References
from sklearn_tsot._dtw.features.groups import GROUP_SIZE
from sklearn_tsot._utils.typing import FloatArray


def rank_references(
    references: References,
    series: RaggedBatch,
    feature_terms: FloatArray,
    n_references: int | None,
) -> pd.DataFrame:
    """Return each series' references with the largest sums of `feature_terms`.

    The column `feature` is the index of any one of the reference's features.
    """
    subsequences, sums = references.subsequences, references.compute_sums(series)
    group_indices, _, members = subsequences.unravel_columns()
    # Negative keys stand for whole series, each of which has a single feature.
    whole_keys = -1 - np.arange(references.whole_series.n_features)
    keys, features, reference_indices = np.unique(
        np.r_[group_indices * GROUP_SIZE + members, whole_keys],
        return_index=True,
        return_inverse=True,
    )
    contributions = np.array([np.bincount(reference_indices, t) for t in feature_terms])
    ranking = np.argsort(-contributions, kind="stable")[:, :n_references]

    starts = np.zeros_like(ranking)
    stops = starts + series.lengths[:, None]
    for row, ranked_keys in enumerate(keys[ranking]):
        ranked_groups, ranked_members = np.divmod(ranked_keys, GROUP_SIZE)
        for group_index in np.unique(ranked_groups[ranked_keys >= 0]):
            mask = ranked_groups == group_index
            bounds = np.array(subsequences.locate_matches(sums, row, group_index))
            starts[row, mask], stops[row, mask] = bounds[:, ranked_members[mask]]
    return pd.DataFrame(
        {
            "contribution": np.take_along_axis(contributions, ranking, 1).ravel(),
            "match_start": starts.ravel(),
            "match_stop": stops.ravel(),
            "feature": features[ranking].ravel(),
        }
    )
