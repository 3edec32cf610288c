"""The available memory accounts for cgroup limits and process limits."""

import sys

import pytest
from support.subprocesses import run_python

from sklearn_tsot._utils import memory
from sklearn_tsot._utils.memory import MIB, check_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")

CGROUP_V1 = {
    "memory.limit_in_bytes": 400 * MIB,
    "memory.usage_in_bytes": 300 * MIB,
    "memory.stat": f"total_active_file {20 * MIB}\ntotal_inactive_file {30 * MIB}",
}
CGROUP_V2 = {
    "memory.max": 400 * MIB,
    "memory.current": 300 * MIB,
    "memory.stat": f"anon 5\nactive_file {20 * MIB}\ninactive_file {30 * MIB}",
}


@pytest.mark.parametrize(
    ("membership", "directories"),
    [
        ("0::/", {"": CGROUP_V2}),
        (
            "0::/pod/box",
            {"pod": CGROUP_V2, "pod/box": CGROUP_V2 | {"memory.max": "max"}},
        ),
        ("5:cpu:/job\n4:memory:/job\n0::/", {"memory/job": CGROUP_V1}),
        ("4:memory:/docker/hidden", {"memory": CGROUP_V1}),
    ],
)
def test_check_memory_obeys_cgroup_limit(
    tmp_path, monkeypatch, membership, directories
):
    (tmp_path / "membership").write_text(membership)
    for directory, files in directories.items():
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / directory / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)

    check_memory(150 * MIB, "This", "")
    with pytest.raises(MemoryError, match=r"This needs 0\.1 GiB.*Do less"):
        check_memory(151 * MIB, "This", "Do less.")


@pytest.mark.parametrize(("limit", "used"), [("AS", "vms"), ("DATA", "data")])
def test_available_memory_obeys_rlimit(limit, used):
    code = f"""
        import psutil, resource
        from sklearn_tsot._utils.memory import MIB, get_available_memory
        cap = psutil.Process().memory_info().{used} + 300 * MIB
        resource.setrlimit(resource.RLIMIT_{limit}, (cap, cap))
        print(get_available_memory() / MIB)
    """
    assert 290 < float(run_python(code)) <= 300
