"""The manual. Build it from the repository's root: sphinx-build -W -c docs . docs/_build

The root is the source folder, so that a link between pages is the same here as in the repository.
"""

import re

from sphinx.application import Sphinx

import shapleyvic

project = "shapleyvic"
author = "The shapleyvic developers"
copyright = author
release = shapleyvic.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
root_doc = "docs/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "vignettes/*.md",
    "selection/README.md",
    "simulation/README.md",
]
exclude_patterns = [".*", "build", "docs/_build"]

myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"  # progress bars

html_theme = "pydata_sphinx_theme"
templates_path = ["_templates"]
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_sidebars = {"**": ["contents.html"]}
html_title = project
html_show_sourcelink = False
html_theme_options = {"navbar_center": [], "footer_end": [], "show_toc_level": 2}
# The plots and tables of the vignettes are drawn for a light page.
html_context = {"default_mode": "light"}


def _link_to_executed_vignettes(_app: Sphinx, _name: str, source: list[str]) -> None:
    source[0] = re.sub(r"(?<=[(/])rendered/(?=\w+\.md)", "", source[0])


def setup(app: Sphinx) -> None:
    """Point links at the vignettes that this build runs, not at their stored renderings."""
    app.connect("source-read", _link_to_executed_vignettes)
