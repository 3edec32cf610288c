"""Cython kernels: arithmetic only, without the GIL."""

from importlib.util import find_spec

if find_spec(f"{__name__}.machine") is None:
    raise ImportError(
        f"sklearn_tsot's kernels are not built in {__path__[0]}. If Python started in "
        "the source directory, that directory shadows the installed package: start it "
        "elsewhere, or run `make install` for an editable build."
    )
