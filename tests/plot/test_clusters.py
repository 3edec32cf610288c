import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from support.synthetic_series import make_bumps

from sklearn_tsot import SoftDTWKMeans, SoftDTWNearestCentroid
from sklearn_tsot.plotting import ClusterDisplay
from sklearn_tsot.preprocessing import SeriesScaler


@pytest.mark.parametrize("n_axes", [None, 1, 2])
def test_cluster_display_members_and_centers(rng, n_axes):
    X = make_bumps(rng, [1, 1, 1, -1, -1])
    model = make_pipeline(SeriesScaler(), SoftDTWKMeans(2, random_state=0)).fit(X)
    ax = n_axes and plt.subplots(1, n_axes)[1]
    display = ClusterDisplay.from_estimator(model, X, ax=ax)
    assert len(display.figure_.axes) == 2
    for k, panel in enumerate(display.axes_):
        *members, center = (line.get_ydata() for line in panel.lines)
        assert_array_equal(members, model[0].transform(X)[model[1].labels_ == k])
        assert_array_equal(center, model[1].cluster_centers_[k])


def test_cluster_display_class_titles(rng):
    X = make_bumps(rng, [1, 1, -1])
    model = SoftDTWNearestCentroid().fit(X, ["up", "up", "down"])
    titles = [ax.get_title() for ax in ClusterDisplay.from_estimator(model, X).axes_]
    assert titles == ["Class down: 1 series", "Class up: 2 series"]


def test_cluster_display_with_dataframes(dated_series):
    X, frames, reversed_frames = dated_series
    channel = frames[0].columns[0]
    model = SoftDTWNearestCentroid().fit(frames, ["$a_{$"] * 4)
    display = ClusterDisplay.from_estimator(model, reversed_frames, channel=channel)
    display.figure_.canvas.draw()
    assert_array_equal(display.axes_[0].lines[0].get_ydata(), X[0, :, 0])
    assert display.axes_[0].get_ylabel() == channel


def test_cluster_display_samples_across_sorted_series():
    members = [np.full((3, 1), index) for index in range(500)]
    display = ClusterDisplay([members], np.zeros((1, 3, 1)), ["all"]).plot()
    indices = [line.get_ydata()[0] for line in display.axes_[0].lines[:-1]]
    assert len(set(indices)) == 50
    assert np.histogram(indices, 4, (0, 500))[0].min() >= 5
