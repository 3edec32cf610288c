import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context, get_config
from sklearn.neighbors import kneighbors_graph

from sklearn_tsot._utils.sparse import make_csr

DATA = [5.0, 7.0], [2, 0], [0, 1, 2]


def test_make_csr_default_matches_sklearn():
    result = make_csr(DATA, (2, 3))
    assert type(result) is type(kneighbors_graph([[0], [1]], 1))
    assert_array_equal(result.toarray(), [[0, 0, 5], [7, 0, 0]])


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="needs sklearn 1.9")
@pytest.mark.parametrize(
    ("interface", "expected"), [("sparray", csr_array), ("spmatrix", csr_matrix)]
)
def test_make_csr_obeys_sparse_interface(interface, expected):
    with config_context(sparse_interface=interface):
        assert type(make_csr(DATA, (2, 3))) is expected
