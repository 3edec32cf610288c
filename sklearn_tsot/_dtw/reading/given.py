"""Load the results of `split_series` that release 0.2.0 pickled."""

from types import SimpleNamespace

from sklearn_tsot._input.parsed_input import MultichannelSeries

# Those pickles call `NamedSteps.of(values, channels)`.
NamedSteps = SimpleNamespace(of=MultichannelSeries)
