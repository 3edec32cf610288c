from sklearn_tsot._utils.typing import FloatArray

def compute_last_row(
    query: FloatArray,
    channels: FloatArray,
    metric: str,
    penalties: dict[str, float],
    open_begin: bool,
) -> FloatArray: ...
