"""
From a long table to clusters
=============================

Four people say the same vowels, thirty times each, with varying durations. The
long-format table has one row per audio frame, shuffled, and 5% of the rows are missing.
Clustering recovers the speakers without their labels or their number.
"""

import matplotlib.pyplot as plt
import pandas as pd
from aeon.datasets import load_japanese_vowels
from sklearn.pipeline import make_pipeline

from sklearn_tsot import SoftDTWKMeans
from sklearn_tsot.metrics import silhouette_score
from sklearn_tsot.plotting import ClusterDisplay
from sklearn_tsot.preprocessing import ChannelScaler, split_series

utterances, speakers = load_japanese_vowels("train")
frames = {i: pd.DataFrame(x.T).add_prefix("c") for i, x in enumerate(utterances[:120])}
table = pd.concat(frames, names=["utterance", "step"]).reset_index()
table = table.sample(frac=0.95, random_state=0)
print(table.iloc[:4, :6])

# %%
# The missing rows become NaN. The scaler standardizes the twelve channels, and the
# silhouette score selects the number of clusters. The figure shows one channel.

series, ids = split_series(table, id_column="utterance", time_column="step")
X = (scaler := ChannelScaler()).fit_transform(series)
models = {k: SoftDTWKMeans(k, random_state=0).fit(X) for k in range(2, 7)}
scores = {k: silhouette_score(X, model.labels_) for k, model in models.items()}
best = models[max(scores, key=scores.get)]

print({k: round(score, 2) for k, score in scores.items()})
names = {"rownames": ["cluster"], "colnames": ["speaker"]}
print(pd.crosstab(best.labels_, speakers[ids], **names))
ClusterDisplay.from_estimator(make_pipeline(scaler, best), series, channel="c1")
plt.show()
