"""Exact nearest-neighbor search and subsequence search under DTW."""
