"""Soft-DTW barycenters by annealed, multiresolution majorization-minimization."""
