"""Hypothesis strategies for series and soft-DTW parameters."""

from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

series = arrays(float, st.integers(1, 14), elements=st.floats(-3, 3, width=16))
gammas = st.sampled_from([0.05, 1.0, 20.0])
bands = st.sampled_from([None, 0, 1, 3, 0.25])
