import pytest
from sklearn.utils import estimator_checks

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWClassifier,
    SoftDTWFeatures,
    SoftDTWKMeans,
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWOutlierDetector,
    SoftDTWRegressor,
)
from sklearn_tsot.preprocessing import ChannelScaler, SeriesDerivative, SeriesScaler

TRANSFORMERS = [
    SoftDTWBarycenter(),
    SoftDTWFeatures(200),
    SoftDTWKMeans(),
    SeriesScaler(),
    ChannelScaler(),
    SeriesDerivative(append=False),
]
ESTIMATORS = [
    *TRANSFORMERS,
    SoftDTWClassifier(200),
    SoftDTWNearestCentroid(),
    SoftDTWRegressor(),
    SoftDTWKNeighborsClassifier(),
    SoftDTWKNeighborsClassifierCV(),
    SoftDTWKNeighborsRegressor(),
    SoftDTWKNeighborsTransformer(),
    SoftDTWOutlierDetector(),
    SoftDTWOutlierDetector(novelty=True),
    SeriesDerivative(),
]

# Some checks fit eight clusters to fewer distinct rows.
pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


def get_expected_failures(estimator):
    if isinstance(estimator, SoftDTWRegressor):
        return {
            "check_sample_weight_equivalence_on_dense_data": (
                "Batches and noise are sampled row by row, so a weight equals "
                "repetition only on average."
            )
        }
    return {}


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=get_expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_consistency(estimator):
    estimator_checks.check_dataframe_column_names_consistency("", estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_set_output_and_feature_names(estimator, check):
    check(type(estimator).__name__, estimator)
