"""k-means under soft-DTW: initialization, Lloyd's algorithm and mini-batches."""
