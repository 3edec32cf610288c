"""Large input: bounded memory, early MemoryError and Ctrl-C, each in a new process."""

import sys

import pytest
from support.subprocesses import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

PRELUDE = """
import resource, numpy as np
from sklearn_tsot import *
from sklearn_tsot.metrics import *
from sklearn_tsot.preprocessing import make_windows

def make_walks(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=-1)
"""


def test_peak_memory_on_long_series():
    output = run_python(
        PRELUDE,
        """
        def get_peak_mib():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

        long, longer = make_walks(2, 20_000), make_walks(2, 200_000)
        before = get_peak_mib()
        soft_dtw(*long)
        print(get_peak_mib() - before)
        soft_dtw_grad(*long)
        soft_dtw_grad(*longer, band=20)
        dtw_path(*long)
        print(get_peak_mib() - before)
        """,
    )
    value_mib, gradient_mib = map(float, output.split())
    assert value_mib < 20
    assert gradient_mib < 300


def test_memory_error_names_size_and_remedy():
    messages = run_python(
        PRELUDE,
        """
        import psutil
        X = make_walks(5, 2)
        neighbors = SoftDTWKNeighborsTransformer().fit(make_walks(10_000, 2))
        cap = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for call in [
            lambda: soft_dtw_alignment(*make_walks(2, 200_000)),
            lambda: soft_dtw_alignment(*make_walks(2, 20_000)),
            lambda: soft_dtw_grad(*make_walks(2, 300_000)),
            lambda: pairwise_soft_dtw(make_walks(300_000, 2)),
            lambda: make_windows(make_walks(1_000_000), 50_000, 10),
            lambda: SoftDTWRegressor((10**6, 10**6)).fit(X, X),
            lambda: SoftDTWBarycenter(length=10**10).fit(X),
            lambda: neighbors.kneighbors(make_walks(400_000, 2), 10_000),
        ]:
            try:
                call()
            except MemoryError as error:
                print(error)
        """,
    ).splitlines()
    remedies = [
        "dtw_path",
        "dtw_path",
        "band",
        "rows",
        "stride",
        "layer_sizes",
        "length",
        "n_neighbors",
    ]
    for message, remedy in zip(messages, remedies, strict=True):
        assert "GiB" in message
        assert remedy in message.partition("free.")[2]


def test_sigint_interrupts_long_computations():
    output = run_python(
        PRELUDE,
        """
        import os, signal, threading
        # Python installs no handler if SIGINT is ignored at startup, as under nohup.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, y = make_walks(2, 4_000_000)
        X, labels = x.reshape(40, -1), np.arange(40) % 2
        for call in [
            lambda: soft_dtw(x, y),
            # The main thread may finish its pair first, and must still check signals.
            lambda: paired_soft_dtw([x[:4000], x], [y[:4000], y]),
            lambda: paired_soft_dtw([x, x[:4000]], [y, y[:4000]]),
            lambda: SoftDTWKMeans().fit(X),
            lambda: SoftDTWBarycenter().fit(X),
            lambda: SoftDTWNearestCentroid().fit(X, labels),
            lambda: SoftDTWRegressor(4).fit(X[:, :9], X),
            lambda: SoftDTWKNeighborsClassifierCV().fit(X, labels),
            lambda: SoftDTWKNeighborsTransformer().fit_transform(X),
        ]:
            threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped")
        """,
    )
    assert output.split() == ["stopped"] * 9
