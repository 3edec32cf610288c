"""scikit-learn estimators for misaligned time series."""

from importlib.metadata import version

from sklearn_tsot import (
    datasets,
    metrics,
    model_selection,
    plotting,
    preprocessing,
    search,
)
from sklearn_tsot._show_versions import show_versions
from sklearn_tsot.barycenter import SoftDTWBarycenter
from sklearn_tsot.cluster import SoftDTWKMeans
from sklearn_tsot.feature_extraction import SoftDTWFeatures
from sklearn_tsot.linear_model import SoftDTWClassifier
from sklearn_tsot.lsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.neighbors import (
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWOutlierDetector,
)
from sklearn_tsot.neural_network import SoftDTWRegressor

__version__ = version("sklearn-tsot")
__all__ = [
    "LSOTCurveRegressor",
    "LSOTRegressor",
    "SoftDTWBarycenter",
    "SoftDTWClassifier",
    "SoftDTWFeatures",
    "SoftDTWKMeans",
    "SoftDTWKNeighborsClassifier",
    "SoftDTWKNeighborsClassifierCV",
    "SoftDTWKNeighborsRegressor",
    "SoftDTWKNeighborsTransformer",
    "SoftDTWNearestCentroid",
    "SoftDTWOutlierDetector",
    "SoftDTWRegressor",
    "datasets",
    "metrics",
    "model_selection",
    "plotting",
    "preprocessing",
    "search",
    "show_versions",
]
