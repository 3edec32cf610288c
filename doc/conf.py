"""Sphinx configuration. Neither the build nor the pages need a network."""

from sphinx.util.logging import get_node_location

import sklearn_tsot

project = "sklearn_tsot"
copyright = "2027, the sklearn_tsot developers"
release = sklearn_tsot.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "numpydoc",
    "sphinx-mathjax-offline",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_class_members_toctree = False
numpydoc_show_class_members = False
# pytest runs the docstrings' examples; Sphinx runs those of the guides.
doctest_test_doctest_blocks = ""

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"demo\.py",
    "subsection_order": ["../examples/soft_dtw", "../examples/lsot"],
    "within_subsection_order": "FileNameSortKey",
    "backreferences_dir": "generated/backreferences",
    "doc_module": ("sklearn_tsot",),
    "download_all_examples": False,
    "abort_on_example_error": True,
    "remove_config_comments": True,
    "capture_repr": (),
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 7}
html_sidebars = {
    page: [] for page in ("quickstart", "benchmarks", "migrating", "architecture")
}


def unlink_inherited(app, env, node, text):
    """Show as text the links of inherited docstrings, which lead to another site."""
    return text if "docstring of sklearn." in (get_node_location(node) or "") else None


def setup(app):
    """Register the hook."""
    app.connect("missing-reference", unlink_inherited)
