"""Raise MemoryError before an allocation that exceeds the available memory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from sklearn import get_config

MIB = 2**20

CGROUP_MEMBERSHIP_PATH, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves blank: the files of a cgroup's limit and usage,
# and how its statistics name the cached files in that usage, which can be dropped.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def get_working_memory() -> int:
    """Return scikit-learn's budget for temporary arrays, in bytes."""
    return int(get_config()["working_memory"] * MIB)


def get_available_memory() -> int:
    """Return the bytes that the machine, a container and the process's limits allow."""
    available = [psutil.virtual_memory().available]
    if psutil.LINUX:
        available += [*_iter_cgroup_headroom(), *_iter_rlimit_headroom()]
    return min(available)


def _iter_rlimit_headroom() -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    usage = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
    for resource, size in usage.items():
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield limit - size


def _iter_cgroup_headroom() -> Iterator[int]:
    """Yield the bytes left under the limit of each cgroup of this process."""
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = CGROUP_FILES[controller]
        cgroup = Path(name.lstrip("/"))
        for path in (cgroup, *cgroup.parents):
            directory = CGROUP_ROOT / controller / path
            # A container sees only some of the directories, and "max" is no limit.
            with suppress(OSError, ValueError, KeyError):
                tokens = (directory / "memory.stat").read_text().split()
                stat = dict(zip(tokens[::2], map(int, tokens[1::2]), strict=True))
                cached = stat[f"{prefix}active_file"] + stat[f"{prefix}inactive_file"]
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                yield limit - usage + cached


def _make_memory_error(n_bytes: float, description: str, remedy: str) -> MemoryError:
    return MemoryError(
        f"{description} needs {n_bytes / 2**30:,.1f} GiB, which is more memory than "
        f"is free. {remedy}"
    )


def check_memory(n_bytes: float, description: str, remedy: str) -> None:
    """Raise a MemoryError that names the size and `remedy` if `n_bytes` do not fit.

    Otherwise the system may overcommit memory, and kill the process later.
    """
    if n_bytes > 64 * MIB and n_bytes > get_available_memory():
        raise _make_memory_error(n_bytes, description, remedy)


@contextmanager
def guard_memory(n_bytes: float, description: str, remedy: str) -> Iterator[None]:
    """Call `check_memory`, and raise the same error if the block runs out of memory."""
    check_memory(n_bytes, description, remedy)
    try:
        yield
    except MemoryError:
        raise _make_memory_error(n_bytes, description, remedy) from None
