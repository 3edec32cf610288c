"""The soft-DTW recursion."""
