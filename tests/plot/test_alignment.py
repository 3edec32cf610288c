import matplotlib.pyplot as plt
import numpy as np
from numpy.testing import assert_array_equal
from support.synthetic_series import make_bumps

from sklearn_tsot import SoftDTWBarycenter
from sklearn_tsot.metrics import soft_dtw_alignment
from sklearn_tsot.plotting import AlignmentDisplay


def test_alignment_display_image(rng):
    X, (_, ax) = make_bumps(rng, np.ones(5)), plt.subplots()
    options = {"gamma": 0.5, "warp_penalty": 0.1, "time_penalty": 2, "band": 9}
    model = SoftDTWBarycenter(length=30, **options).fit(X)
    display = AlignmentDisplay.from_estimator(model, X[0], ax=ax, vmax=0.5)
    expected = soft_dtw_alignment(X[0], model.barycenter_, **options)
    assert_array_equal(display.image_.get_array(), expected)
    assert display.ax_ is ax


def test_alignment_display_with_dataframes(dated_series):
    X, frames, reversed_frames = dated_series
    model = SoftDTWBarycenter().fit(frames)
    result, expected = (
        AlignmentDisplay.from_estimator(model, x) for x in (reversed_frames[0], X[0])
    )
    assert_array_equal(result.alignment, expected.alignment)
    assert_array_equal(result.x, X[0])
