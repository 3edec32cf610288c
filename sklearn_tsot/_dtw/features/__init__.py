"""Distances to references drawn from the training series, and a linear model."""
