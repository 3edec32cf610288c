"""The displays that :mod:`sklearn_tsot.plotting` exports."""
