"""Linear classification of series by their distances to references."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from sklearn_tsot._dtw.base import read_classes, score_series
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.features.base import FeatureEstimator
from sklearn_tsot._dtw.features.explanation import rank_references
from sklearn_tsot._dtw.features.ridge import solve_ridge
from sklearn_tsot._dtw.features.scaling import (
    compute_feature_weights,
    fit_standardization,
    standardize_in_place,
)
from sklearn_tsot._dtw.features.selection import select_alpha_and_temperature
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_integer,
    require_target,
    rollback_on_error,
)

__all__ = ["SoftDTWClassifier"]


class SoftDTWClassifier(ClassifierMixin, FeatureEstimator):
    """Ridge classifier on the distances from a series to random references.

    The features are those of :class:`SoftDTWFeatures`, standardized, and weighted by
    how well each separates the classes. The ridge penalty and the probabilities are
    fitted by cross-validation. Read more in the :ref:`user guide <classification>`.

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
        Determines the references and the folds.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_classes, n_features)
        The weights in each class's score, of the features standardized and clipped at
        two standard deviations.
    intercept_ : ndarray of shape (n_classes,)
        The intercept of each class's score.
    alpha_ : float
        The ridge penalty, for weighted features whose variances sum to 1.
    temperature_ : float
        The softmax temperature of :meth:`predict_proba`.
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
    SoftDTWFeatures : The features, with the methods' references.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWClassifier
    >>> X = [[0, 3, 0, 0], [0, 0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> model = SoftDTWClassifier(random_state=0).fit(X, ["up", "up", "down", "down"])
    >>> model.predict([[0, 0, 0, 0, 2, 0]]).tolist()
    ['up']
    """

    @rollback_on_error
    def fit(self, X: SeriesSet, y: ArrayLike) -> Self:
        """Draw the references, and fit the linear model.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,)
            Their classes.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_target(self, y)
        series, layout = validate_series(self, X, reset=True)
        y_array = read_classes(y, layout.parsed, len(series))
        self.classes_, self._labels = np.unique(y_array, return_inverse=True)
        rng = self._fit_references(series)

        table = self._compute_features(series)
        self._standardization = fit_standardization(table)
        standardize_in_place(table, *self._standardization)
        targets = (self._labels[:, None] == np.arange(len(self.classes_))).astype(float)
        priors = self._get_references().compute_priors()
        self.alpha_, self.temperature_ = select_alpha_and_temperature(
            table, targets, priors, rng
        )
        weights = compute_feature_weights(table, targets, priors)
        table *= weights
        coef, self.intercept_ = solve_ridge(table, targets, self.alpha_, rng)
        # In float64, rounding does not make a score depend on the batch's other rows.
        self.coef_ = np.multiply(coef, weights, dtype=np.float64)
        return self

    def _iter_scores(
        self, series: RaggedBatch
    ) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Yield blocks of rows, their standardized features and their scores."""
        for rows, features in self._iter_features(series):
            standardize_in_place(features, *self._standardization)
            yield rows, features, features @ self.coef_.T + self.intercept_

    def _compute_scores(self, series: RaggedBatch) -> FloatArray:
        return np.concatenate([scores for _, _, scores in self._iter_scores(series)])

    def _compute_logits(self, X: SeriesSet) -> FloatArray:
        return self._compute_scores(self._validate_new_series(X)[0]) / self.temperature_

    def decision_function(self, X: SeriesSet) -> FloatArray:
        """Compute the logits of the classes.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_classes) or (n_series,)
            The linear scores divided by `temperature_` or, for two classes, the log
            odds of the second.
        """
        logits = self._compute_logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: SeriesSet) -> FloatArray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            The softmax of the logits, in the order of `classes_`.
        """
        return softmax(self._compute_logits(X), axis=1)

    def predict(self, X: SeriesSet) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
            The classes.
        """
        class_indices = self._compute_logits(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score(
        self, X: SeriesSet, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : array-like of shape (n_series,)
            Their classes.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series.

        Returns
        -------
        float
            The weighted fraction of correctly classified series.
        """
        series, parsed = self._validate_new_series(X)
        y_pred = self.classes_[self._compute_scores(series).argmax(axis=1)]
        return score_series(accuracy_score, y, y_pred, sample_weight, parsed)

    def explain(self, X: SeriesSet, n_references: int | None = 10) -> pd.DataFrame:
        """List the references that contribute most to each series' predicted class.

        A contribution is a term of the log odds of the predicted class against the
        runner-up. The terms of all references sum to those log odds, less the
        difference of the intercepts divided by `temperature_`.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        n_references : int or None, default=10
            The number of references for each series. None lists all, which are about a
            third as many as the features.

        Returns
        -------
        DataFrame
            The references by decreasing `contribution`, indexed by the series' id or
            position in `X`, and by rank. `predicted` and `runner_up` are the two
            classes. The reference, from a training series of `reference_class`, is
            nearest to steps `match_start` to `match_stop` of the series. The other
            :ref:`columns <feature_table>` are those of :meth:`describe_features`.
        """
        if n_references is not None:
            check_integer(n_references, "n_references")
        series, parsed = self._validate_new_series(X)
        references, tables = self._get_references(), []
        for rows, features, scores in self._iter_scores(series):
            # With a single class, both are that class.
            ranking = np.argsort(-scores, kind="stable").take(
                [0, 1], axis=1, mode="clip"
            )
            terms = features * (self.coef_[ranking[:, 0]] - self.coef_[ranking[:, 1]])
            block, terms = series.slice_series(rows), terms / self.temperature_
            table = rank_references(references, block, terms, n_references)
            classes = self.classes_[ranking].repeat(len(table) // len(block), axis=0)
            tables.append(
                table.assign(predicted=classes[:, 0], runner_up=classes[:, 1])
            )

        table = pd.concat(tables, ignore_index=True)
        details = self.describe_features().drop(columns="statistic")
        details["reference_class"] = self.classes_[self._labels[details["series"]]]
        table = table.join(details, on="feature").drop(columns="feature")
        ids = pd.RangeIndex(len(series)) if parsed.ids is None else parsed.ids
        ranks = np.arange(len(table) // len(series))
        index = pd.MultiIndex.from_product([ids.to_flat_index(), ranks])
        return table.set_axis(index.set_names(["query", "rank"]))
