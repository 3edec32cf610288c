import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.features import subsequences
from sklearn_tsot._dtw.features.sums import compute_cumulative_sums
from sklearn_tsot._kernels import machine, windows


def make_windows(x, group):
    """Return the normalized windows of one series, by convolution."""
    dilation, lag = group["stride"] * group["lag"], group["lag"]
    signal = np.zeros((1, x.shape[1]))
    if len(x) >= (group["derivative"] + 1) * dilation:
        signal = sliding_window_view(x, dilation, axis=0).mean(axis=2)
        for _ in range(group["derivative"]):
            signal = signal[dilation:] - signal[:-dilation]
    padded = np.pad(signal[:: group["stride"]], [(5 * lag, 5 * lag), (0, 0)])
    values = sliding_window_view(padded, 10 * lag + 1, axis=0)[..., ::lag]
    values = values - group["mean_weight"] * values.mean(axis=2, keepdims=True)
    values = values.reshape(len(values), -1)
    energies = np.square(values).sum(axis=1, keepdims=True)
    return values / np.sqrt(group["scale_weight"] * energies + group["scale_offset"])


def compute_statistics(x, references):
    """Return the squares of one series' statistics, of shape (n_groups, 3, 64)."""
    statistics = []
    for index, group in enumerate(references.groups):
        first, stop = np.cumsum([group["first_channel"], group["n_channels"]])
        values = make_windows(x[:, references.channels[first:stop]], group)
        weights = references.weights[11 * first : 11 * stop]
        if is_contrast := references.comparisons[index] == "contrast":
            distances = values @ weights + references.offsets[index]
        else:
            distances = np.square(values[:, :, None] + weights / 2).sum(axis=1)
        margins = references.thresholds[index] - distances
        subsets = distances.reshape(-1, 8, 8)
        votes = subsets == subsets.min(axis=1, keepdims=True)
        statistics.append(
            [
                (margins > 0).mean(axis=0) if is_contrast else distances.min(axis=0),
                margins.clip(0).mean(axis=0),
                votes.mean(axis=0).ravel(),
            ]
        )
    return np.array(statistics)


def sample_references(rng, n_channels):
    X = [rng.normal(size=(n, n_channels)).cumsum(axis=0) for n in range(110, 140)]
    X += [rng.normal(size=(n, n_channels)) for n in (1, 2, 7, 24)]
    series = RaggedBatch(np.concatenate(X), np.array([len(x) for x in X]))
    sums = compute_cumulative_sums(series, np.zeros(n_channels), np.ones(n_channels))
    state = np.random.RandomState(0)
    return X, sums, subsequences.Subsequences.sample(sums, 15 * 3 * 64, state)


def compute_features(references, sums):
    references.write_features(sums, out := np.empty((len(sums), 15 * 3 * 64), "f4"))
    return out


@pytest.mark.parametrize("instruction_set", machine.get_instruction_sets())
@pytest.mark.parametrize("n_channels", [1, 3])
def test_statistics_match_convolution(rng, monkeypatch, instruction_set, n_channels):
    monkeypatch.setattr(windows, "build", windows.load_pooling(instruction_set))
    X, sums, references = sample_references(rng, n_channels)
    assert references.groups["stride"].max() > 1
    result = compute_features(references, sums)[-8:].reshape(8, 15, 3, 64) ** 2
    expected = np.array([compute_statistics(x, references) for x in X[-8:]])

    is_count = np.zeros((15, 3), dtype=bool)
    is_count[:, 0], is_count[:, 2] = references.comparisons == "contrast", True
    assert_allclose(result[:, ~is_count], expected[:, ~is_count], rtol=1e-4, atol=1e-4)
    # Rounding to float32 can move a window across a threshold.
    assert np.isclose(result, expected, atol=1e-6)[:, is_count].mean() > 0.999


def test_threads_do_not_change_statistics(rng, monkeypatch):
    _, sums, references = sample_references(rng, 2)
    results = []
    for n_threads in 1, 5:
        monkeypatch.setattr(subsequences, "get_max_threads", lambda n=n_threads: n)
        results.append(compute_features(references, sums))
    assert_array_equal(*results)
