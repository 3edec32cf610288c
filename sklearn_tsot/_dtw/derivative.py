"""The time derivative of series, as a transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.scaler import BaseScaler
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import check_bool, rollback_on_error


def _differentiate(series: RaggedBatch) -> FloatArray:
    """Return central differences, one-sided at the ends, and NaN where `series` is."""
    steps = series.interpolate_nan().steps.astype(np.float64, copy=False)
    indices = np.arange(len(steps))
    before = np.maximum(indices - 1, series.repeat_per_step(series.offsets[:-1]))
    after = np.minimum(indices + 1, series.repeat_per_step(series.offsets[1:] - 1))
    slopes = (steps[after] - steps[before]) / np.maximum(after - before, 1)[:, None]
    return np.where(np.isnan(series.steps), np.nan, slopes)


def _compute_pooled_moments(steps: FloatArray) -> tuple[FloatArray, FloatArray]:
    return WeightedBatch(RaggedBatch(steps, len(steps)), np.ones(1)).compute_moments()


class SeriesDerivative(BaseScaler):
    """Compute the time derivative of each channel, scaled like the channel.

    The derivative is the central difference per step, one-sided at the ends. Next to
    NaN, it uses linearly interpolated values.

    Parameters
    ----------
    append : bool, default=True
        Whether the derivatives follow the channels, or replace them.

    Attributes
    ----------
    scale_ : ndarray of shape (n_channels,)
        The factor that makes each derivative's root mean square, over the training
        series, equal to its channel's standard deviation. It is 1 if either is 0.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any, in the order of all results.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import SeriesDerivative
    >>> SeriesDerivative().fit_transform([[0, 4], [4, 0]])[1].tolist()
    [[4.0, -2.0], [0.0, -2.0]]
    """

    # Pickles store this path.
    __module__ = "sklearn_tsot.preprocessing"

    def __init__(self, append: bool = True):
        self.append = append

    @rollback_on_error
    def fit(self, X: SeriesSet, y: Any = None) -> Self:
        """Compute the scale of each derivative.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_bool(self.append, "append")
        series, _ = validate_series(self, X, reset=True)
        _, variance = _compute_pooled_moments(series.steps)
        mean_slope, slope_variance = _compute_pooled_moments(_differentiate(series))
        # The variance alone would amplify the rounding errors of a constant slope.
        mean_square = slope_variance + mean_slope**2
        ratios = np.divide(
            variance, mean_square, out=np.ones_like(variance), where=mean_square > 0
        )
        self.scale_ = np.sqrt(ratios)
        return self

    def transform(self, X: SeriesSet) -> FloatArray | list[FloatArray]:
        """Differentiate the series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray, a list if the lengths differ, or a frame
            With `append`, each series has the shape (n_timestamps, 2 * n_channels).
            Otherwise the format is as for :class:`SeriesScaler`. NaN is preserved.
        """
        check_is_fitted(self)
        series, layout = validate_series(self, X, reset=False)
        slopes = (_differentiate(series) * self.scale_).astype(series.dtype, copy=False)
        if not self.append:
            return self._format_output(slopes, layout, X)
        steps = layout.scatter(np.hstack([series.steps, slopes]), missing=np.nan)
        return layout.parsed._replace(has_channel_axis=True).split(steps)

    def _keeps_ids(self, parsed: ParsedInput) -> bool:
        return not self.append and super()._keeps_ids(parsed)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the output column names, which equal those of the input.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names, which must be those seen in :meth:`fit` if it saw any.

        Returns
        -------
        ndarray of str objects
            The names of the steps if those were the columns, else of the channels.

        Raises
        ------
        ValueError
            With `append`, because the result is then 3-D.
        """
        check_is_fitted(self)
        if self.append:
            raise ValueError(
                "get_feature_names_out requires append=False; with append=True, the "
                "result of transform is 3-D."
            )
        return super().get_feature_names_out(input_features)
