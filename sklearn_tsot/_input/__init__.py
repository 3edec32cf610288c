"""Read user input for both soft-DTW and LS-OT.

Parameters, dtypes and the index decide what a column is. A name or a value may cause
an error, never a different result; only `time_axis.TIME_NAMES` have a meaning.
"""
