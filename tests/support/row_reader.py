from sklearn.base import BaseEstimator

from sklearn_tsot._input.regression_table import read_rows


class RowReader(BaseEstimator):
    """An estimator that reads rows as LS-OT does, and returns them."""

    def __init__(
        self, time_column=None, group_column=None, speed_column=None, synchronous=None
    ):
        self.time_column = time_column
        self.group_column = group_column
        self.speed_column = speed_column
        self.synchronous = synchronous

    def fit(self, X, y=None, sample_weight=None):
        return self._store(read_rows(self, X, y, sample_weight))

    def read(self, X):
        return read_rows(self, X, schema=self.schema, grid=self.grid)

    def update(self, X):
        return self._store(self.read(X))

    def _store(self, rows):
        self.schema, self.grid = rows.schema, rows.grid
        return rows
