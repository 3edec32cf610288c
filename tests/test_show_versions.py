import sklearn
from support.subprocesses import run_python

import sklearn_tsot


def test_show_versions_reports_versions_and_kernel():
    code = "import sklearn_tsot; sklearn_tsot.show_versions()"
    output = run_python(code, SKLEARN_TSOT_KERNEL="baseline", OMP_NUM_THREADS="1")
    entries = dict(line.strip().split(": ", 1) for line in output.splitlines())
    assert entries["sklearn-tsot"] == sklearn_tsot.__version__
    assert entries["scikit-learn"] == sklearn.__version__
    assert entries["kernel"].startswith("baseline ")
    assert entries["threads"] == "1"
