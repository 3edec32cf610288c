"""The multi-layer perceptron of SoftDTWRegressor, and its training."""
