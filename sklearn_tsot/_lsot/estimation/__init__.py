"""The search for the model that ``debias=True`` fits.

`partition_search` groups the features. For each partition, `group_search` selects a
rational transfer function (`order_selection`), and `varying_search` challenges it with
hidden Markov lags (`varying_lag`). `model_selection` tests the features, averages the
time-invariant candidates, and computes the errors.
"""
