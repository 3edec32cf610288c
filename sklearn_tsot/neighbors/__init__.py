"""Nearest centroids, nearest neighbors and outliers under soft-DTW."""

from sklearn_tsot.neighbors._knn import (
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
)
from sklearn_tsot.neighbors._nearest_centroid import SoftDTWNearestCentroid
from sklearn_tsot.neighbors._outliers import SoftDTWOutlierDetector

__all__ = [
    "SoftDTWKNeighborsClassifier",
    "SoftDTWKNeighborsClassifierCV",
    "SoftDTWKNeighborsRegressor",
    "SoftDTWKNeighborsTransformer",
    "SoftDTWNearestCentroid",
    "SoftDTWOutlierDetector",
]

# A pickle must name the public path of each class.
for _name in __all__:
    globals()[_name].__module__ = __name__
