"""The sparse container that scikit-learn's configuration selects."""

from typing import Any

from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config


def make_csr(data: Any, shape: tuple[int, int]) -> csr_array | csr_matrix:
    """Return a CSR array if ``sparse_interface="sparray"``, else a CSR matrix.

    `data` is the first argument of either constructor. scikit-learn has this setting
    since 1.9.
    """
    use_sparray = get_config().get("sparse_interface") == "sparray"
    return (csr_array if use_sparray else csr_matrix)(data, shape)
