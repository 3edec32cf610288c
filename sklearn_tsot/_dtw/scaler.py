"""The base class of the scalers, which formats their output."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from sklearn_tsot._dtw.base import SeriesEstimator
from sklearn_tsot._dtw.series import InputLayout
from sklearn_tsot._dtw.set_output import SeriesTransformerMixin
from sklearn_tsot._input.dataframes import as_frame, get_column_labels, get_index
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_lists import to_object_array
from sklearn_tsot._utils.typing import FloatArray


class BaseScaler(OneToOneFeatureMixin, SeriesTransformerMixin, SeriesEstimator):
    """A transformer that scales the values of series, and preserves their lengths."""

    def _keeps_ids(self, parsed: ParsedInput) -> bool:
        return parsed.form in ("nested", "panel")

    def _format_output(self, steps: FloatArray, layout: InputLayout, X: Any) -> Any:
        """Return `steps` in a format that the next estimator parses as it would `X`.

        `X` supplies the labels for `set_output`; None disables DataFrame output.
        """
        parsed = layout.parsed
        as_dataframe = X is not None and self._is_dataframe_output()
        has_fitted_width = np.array_equal(
            parsed.lengths, getattr(self, "n_features_in_", 0)
        )
        if self._keeps_ids(parsed):
            result = layout.restore(steps, missing=np.nan)
            # The next estimator may have been fitted on arrays, in this order.
            frame, channels = as_frame(result), list(parsed.channels or ())
            if frame is None or not parsed.has_channel_axis:
                return result
            if set(channels) == set(frame.columns):
                return frame[:, list(map(frame.columns.index, channels))].to_native()
        if (
            as_dataframe
            and parsed.is_table
            and (labels := get_column_labels(X)) is not None
        ):
            # As in scikit-learn, the names from fit replace names that it did not see.
            has_names = parsed.form == "array" and labels.inferred_type == "string"
            labels = None if has_names and has_fitted_width else labels
            return self._wrap_output(layout.restore(steps, np.nan), parsed, labels)
        # An array has no times or names, so it is returned in the order they define.
        series = parsed.split(layout.scatter(steps, missing=np.nan))
        if as_dataframe and hasattr(X, "name") and parsed.form == "list":
            return self._make_nested_column(series, X)
        if not as_dataframe or getattr(series, "ndim", 0) != 2:
            return series
        default_names = [f"x{i}" for i in range(np.shape(series)[1])]
        return self._wrap_output(
            series, parsed, None if has_fitted_width else default_names
        )

    def _make_nested_column(self, series: Any, column: Any) -> Any:
        """Return a DataFrame with a series in each cell, for a ColumnTransformer."""
        name = "x0" if column.name in (None, "") else column.name
        if self._get_output_library() == "polars":
            cells = {str(name): [steps.tolist() for steps in series]}
            return nw.from_dict(cells, backend="polars").to_native()
        return pd.DataFrame({name: to_object_array(series)}, get_index(column))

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
        """
        if hasattr(self, "n_features_in_") or not hasattr(self, "n_channels_in_"):
            return super().get_feature_names_out(input_features)
        if input_features is None:
            default_names = [f"x{i}" for i in range(self.n_channels_in_)]
            input_features = getattr(self, "channel_names_in_", default_names)
        return np.asarray(input_features, dtype=object)
