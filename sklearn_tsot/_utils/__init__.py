"""Utilities that soft-DTW and LS-OT share: types, validation, memory and threads."""
