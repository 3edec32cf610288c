"""LS-OT: a transfer-function regression whose lag follows a hidden Markov model (HMM).

With an impulse response ``h`` and a response function ``f``, the model is::

    y[s] = gain[s] * (h * f(x))[s - lag[s]] + baseline[s] + level[s] + noise[s]

The log gain and the local level are states of a linear state-space model. The noise is
autoregressive, normal or Student's t, and may be heteroscedastic.

Throughout this package, rows are sorted by run and time, time is counted in sampling
steps, and `y` is standardized. These terms recur:

observation
    A row whose `y` enters the likelihood.
feature group
    A set of features that share one delay.
signal
    The output of a feature group's response function.
window, search window
    The lags that a fit may use, and those that are scanned for an initialization.
"""
