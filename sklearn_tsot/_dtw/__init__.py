"""Private implementation of the soft-DTW estimators and functions."""
