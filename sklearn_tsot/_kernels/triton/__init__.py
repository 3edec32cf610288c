"""Triton kernels for soft-DTW on a GPU. `doc/architecture.rst` gives the method."""
