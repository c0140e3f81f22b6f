"""Whose a file is: the user's, an installed library's, or no concern of any result."""

from __future__ import annotations

import functools
import os
import re

_LIBRARY = re.compile(r".*/(?:site|dist)-packages/([^/.]*)")
_PYTHONS_OWN = os.path.dirname(os.__file__) + "/"
_OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
_BYPRODUCTS = re.compile(r"/__pycache__/|/\.watchbill[^/]*/|\.(?:dist|egg)-info/")

# Installed packages that define steps. They are watched function by function, like a suite file.
own_packages: set[str] = set()


def library_of(path: str) -> str | None:
    """The name of the installed package that holds the path."""
    found = _LIBRARY.match(path)
    return found[1] if found else None


def is_irrelevant(directory: str) -> bool:
    """Python itself and watchbill may be upgraded without making any finished step unfinished."""
    inside = f"{directory}/"
    is_pythons = inside.startswith(_PYTHONS_OWN) and library_of(inside) is None
    step, is_inside, _ = inside.partition("/.tmp/")
    if is_inside and os.path.exists(f"{step}/step.pickle"):  # a step's temporary files
        return True
    return is_pythons or inside.startswith(_OURS) or _BYPRODUCTS.search(inside) is not None


@functools.cache
def is_users_source(file: str) -> bool:
    if not (file.startswith("/") and file.endswith(".py")) or is_irrelevant(os.path.dirname(file)):
        return False
    return (library := library_of(file)) is None or library in own_packages
