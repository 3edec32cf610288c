"""Names, seeds and times for the property tests of the input contract."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

TIME_NAMES = ("t", "time", "timestamp", "step")
# Names of times, ids, classes and numbers, beside arbitrary text.
SUGGESTIVE = "date hour year period Time T ds frame id index label target cases Zeit"
names = st.one_of(
    st.sampled_from([*SUGGESTIVE.split(), "2021-03-13", "14:00", "7", "x3", "Jan"]),
    st.text(max_size=6).filter(lambda name: name not in TIME_NAMES),
)
seeds = st.integers(0, 2**16)
TIMES = {
    "integers": np.arange(40),
    "years": np.arange(1990, 2030),
    "seconds": np.arange(40) / 8,
    "hours": pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Rome"),
    "business days": pd.bdate_range("2024-01-01", periods=40),
    "durations": pd.to_timedelta(np.arange(40), "min"),
    "text": pd.date_range("2024-01-09", periods=40).strftime("%d/%m/%Y"),
    "digits": pd.date_range("2020", periods=40, freq="MS").strftime("%Y%m").astype(int),
}
DATED = ["hours", "business days", "durations", "text"]
