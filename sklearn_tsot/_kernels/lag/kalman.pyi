from sklearn_tsot._utils.typing import FloatArray, IndexArray

def compute_gains(
    design: FloatArray,
    weight: FloatArray,
    transitions: FloatArray,
    gap_index: IndexArray,
    variance: FloatArray,
    gain: FloatArray,
    precision: FloatArray,
    filtered_variance: FloatArray,
) -> None: ...
def compute_innovations(
    design: FloatArray,
    transitions: FloatArray,
    gap_index: IndexArray,
    gain: FloatArray,
    series: FloatArray,
    out: FloatArray,
) -> None: ...
def smooth_states(
    design: FloatArray,
    transitions: FloatArray,
    gap_index: IndexArray,
    variance: FloatArray,
    gain: FloatArray,
    precision: FloatArray,
    innovation: FloatArray,
    states: FloatArray,
    leave_one_out_precision: FloatArray,
) -> None: ...
