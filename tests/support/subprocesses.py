import os
import subprocess
import sys
import tempfile
import textwrap


def run_python(*parts, timeout=120, **environment):
    """Run code in a new interpreter, outside the source tree, and return its output."""
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(
            [sys.executable, "-c", "".join(map(textwrap.dedent, parts))],
            cwd=directory,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    if process.returncode:
        raise RuntimeError(process.stderr)
    return process.stdout
