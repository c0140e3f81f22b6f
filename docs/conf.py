"""Sphinx's settings for the manual, which `make docs` builds.

The site's source is the whole checkout, so that a link between pages is the same here as on GitHub.
"""

import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The sidebar. Sphinx warns of a page that is left out.
CONTENTS = {
    "Getting started": ["docs/installing", "docs/tutorial"],
    "Guides": [
        "docs/pool",
        "docs/suites",
        "docs/polaris",
        "docs/running",
        "docs/seeing-a-run",
        "docs/safe-steps",
        "docs/large-data",
        "docs/scheduling",
    ],
    "Reference": ["docs/reference", "docs/api", "docs/limits", "docs/performance", "CHANGELOG"],
    "Development": ["docs/architecture", "CONTRIBUTING"],
}

project = "watchbill"
release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["*.md", "docs/*.md"]
# Sphinx would otherwise walk through every folder, the environments included.
exclude_patterns = [each.name for each in ROOT.iterdir() if each.is_dir() and each.name != "docs"]

myst_heading_anchors = 3
highlight_language = "none"
smartquotes = False

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"watchbill {release}"
html_show_copyright = False
html_copy_source = False


def add_contents(app, name, source):
    """The README is the front page. It gets its contents here, since GitHub would show them raw."""
    if name == root_doc:
        for caption, pages in CONTENTS.items():
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""]
            source[0] += "\n".join(lines)


def add_index(app, error):
    if error is None and app.builder.format == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
