"""Features of series for any scikit-learn model."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags

from sklearn_tsot._dtw.features.base import FeatureEstimator
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.set_output import SeriesTransformerMixin
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._utils.validation import rollback_on_error

__all__ = ["SoftDTWFeatures"]


class SoftDTWFeatures(
    ClassNamePrefixFeaturesOutMixin, SeriesTransformerMixin, FeatureEstimator
):
    """Transform series to a table of distances to references from the training set.

    Most references are short dilated subsequences of the values or of a derivative,
    which slide along a series without warping. The others are whole series, which are
    compared by the soft-DTW divergence. Read more in the :ref:`user guide <features>`.

    Parameters
    ----------
    n_features : "auto" or int, default="auto"
        The number of features, to which time and memory are proportional. "auto" is
        80 for each value of a series or, if that is more, 8 for each training series,
        within 4,096 and 16,384.
    n_jobs : int or None, default=None
        The number of joblib workers, over which the series are distributed. It is
        rarely needed on one machine, because the kernels are multithreaded.
    random_state : int, RandomState or None, default=None
        Determines the references.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_features_ : int
        The number of features.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    See Also
    --------
    SoftDTWClassifier : A linear classifier on these features.

    References
    ----------
    Guillaume, Vrain and Elloumi, "Random Dilated Shapelet Transform: A New Approach for
    Time Series Shapelets", ICPRAI 2022.

    Tan, Dempster, Bergmeir and Webb, "MultiRocket: Multiple Pooling Operators and
    Transformations for Fast and Effective Time Series Classification", 2022.

    Dempster, Schmidt and Webb, "Hydra: Competing Convolutional Kernels for Fast and
    Accurate Time Series Classification", 2023.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWFeatures
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0]]
    >>> SoftDTWFeatures(500, random_state=0).fit_transform(X).shape
    (3, 500)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @rollback_on_error
    def fit(self, X: SeriesSet, y: ArrayLike | None = None) -> Self:
        """Draw the references from the series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit_references(validate_series(self, X, reset=True)[0])
        return self

    def transform(self, X: SeriesSet) -> Any:
        """Compute the features of each series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_features)
            The features in float32, which are finite but not standardized.
        """
        series, parsed = self._validate_new_series(X)
        return self._wrap_output(self._compute_features(series), parsed)

    @property
    def _n_features_out(self) -> int:
        return self.n_features_
