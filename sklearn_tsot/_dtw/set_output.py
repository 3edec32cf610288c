"""scikit-learn's `set_output`, for series in any form.

scikit-learn's wrapper gives the output the input's index and needs a 2-D array, whereas
a panel has many rows per series, and series may have any lengths and channels.
"""

from collections.abc import Callable
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import TransformerMixin

from sklearn_tsot._input.dataframes import get_index
from sklearn_tsot._input.pairing import check_positional_pairing
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.migrations import State
from sklearn_tsot._utils.validation import check_option


class TargetOrderMixin:
    """A transformer that raises where a Pipeline would pair `y` with other series."""

    def _keeps_ids(self, parsed: ParsedInput) -> bool:
        """Return True if the next estimator can pair `y` with the result by id."""
        return False

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to the series, and transform them.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,), default=None
            Only checked: if it has ids, they must be in the order of the result.
        **fit_params : dict
            Passed to :meth:`fit`.

        Returns
        -------
        object
            The result of :meth:`transform`.
        """
        if y is not None and get_index(X) is not None:
            parsed = parse_series_set(X, "X")
            if not self._keeps_ids(parsed):
                check_positional_pairing(y, parsed)
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]


class SeriesTransformerMixin(TargetOrderMixin, TransformerMixin):
    """A transformer whose 2-D results can be DataFrames. Others are unchanged."""

    get_feature_names_out: Callable[..., np.ndarray]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs | {"auto_wrap_output_keys": None})

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            The library of the data frame, which has a row for each series. A result
            that is not 2-D is returned unchanged. None keeps the current setting.

        Returns
        -------
        self
            The transformer.
        """
        if transform is not None:
            libraries = "default", "pandas", "polars"
            self._output = check_option(transform, "transform", libraries)
        return self

    def __sklearn_clone__(self) -> Self:
        return (
            super().__sklearn_clone__().set_output(transform=vars(self).get("_output"))
        )

    def __setstate__(self, state: State) -> None:
        # Release 0.1.0 stored the setting in scikit-learn's attribute.
        library = state.pop("_sklearn_output_config", {}).get("transform")
        super().__setstate__(state)
        self.set_output(transform=library)

    def _is_dataframe_output(self) -> bool:
        return self._get_output_library() != "default"

    def _get_output_library(self) -> str:
        return vars(self).get("_output") or get_config()["transform_output"]

    def _wrap_output(
        self, result: Any, parsed: ParsedInput, columns: Any = None
    ) -> Any:
        """Wrap a 2-D array in a DataFrame, if `set_output` requests one."""
        if not self._is_dataframe_output() or getattr(result, "ndim", 0) != 2:
            return result
        columns = self.get_feature_names_out() if columns is None else columns
        if self._get_output_library() == "polars":
            return nw.from_numpy(
                result, list(map(str, columns)), backend="polars"
            ).to_native()
        return pd.DataFrame(result, parsed.ids, columns, copy=False)
