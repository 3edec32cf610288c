"""Print the installation details for a bug report or a benchmark."""

import platform
import re
from importlib.metadata import requires, version

from threadpoolctl import threadpool_info

from sklearn_tsot._kernels import machine, variants
from sklearn_tsot._utils.threads import get_max_threads


def show_versions() -> None:
    """Print the versions in use, the kernel's instruction set and its threads.

    Examples
    --------
    >>> from sklearn_tsot import show_versions
    >>> show_versions()  # doctest: +ELLIPSIS
     sklearn-tsot: ...
           Python: ...
    """
    requirements = [
        line for line in requires("sklearn-tsot") or [] if "extra" not in line
    ]
    supported = ", ".join(machine.get_instruction_sets())
    entries = [
        ("sklearn-tsot", version("sklearn-tsot")),
        ("Python", f"{platform.python_version()}, {platform.python_compiler()}"),
        ("platform", platform.platform()),
        ("kernel", f"{variants.INSTRUCTION_SET} (this processor supports {supported})"),
        ("threads", get_max_threads()),
    ]
    for name in (re.split(r"[^\w.-]", line)[0] for line in requirements):
        entries.append((name, version(name)))
    for pool in threadpool_info():
        library = f"{pool['prefix']} {pool['version'] or ''}".strip()
        entries.append((pool["user_api"], f"{library}, threads: {pool['num_threads']}"))
    print("\n".join(f"{name:>13}: {value}" for name, value in entries))
