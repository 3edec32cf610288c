"""Displays in the style of scikit-learn's. They need matplotlib, the ``plot`` extra."""

from sklearn_tsot._plot.alignment import AlignmentDisplay
from sklearn_tsot._plot.clusters import ClusterDisplay
from sklearn_tsot._plot.lag import LagDisplay
from sklearn_tsot._plot.matches import MatchDisplay

__all__ = ["AlignmentDisplay", "ClusterDisplay", "LagDisplay", "MatchDisplay"]
