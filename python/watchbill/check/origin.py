"""Which code is the user's, and which line of it is behind something that was seen."""

from __future__ import annotations

import gc
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchbill.base.types import SourceLine, Surroundings, View

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_PATH_HELPERS = re.compile(r"<frozen (os|genericpath|posixpath)>|.*/pathlib(\.py|/\w+\.py)")


def libraries() -> list[str]:
    """The directories of installed Python code, this package included."""
    paths = sysconfig.get_paths()
    found = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    found += [*site.getsitepackages(), site.getusersitepackages()]
    found.append(os.path.dirname(os.path.dirname(__file__)))
    return sorted({form(path) for path in found for form in (os.path.abspath, os.path.realpath)})


class UsersCode:
    """All that is not installed, and the packages that the suite's steps come from."""

    def __init__(self, modules: Iterable[str]) -> None:
        self._libraries = ("<", *(f"{path}/" for path in libraries()))
        self.loaded: list[CodeType] = []
        packages = {module.partition(".")[0] for module in modules} - {"watchbill"}
        self._own = tuple(
            f"{path}/{package}{ending}"
            for path in libraries()
            for package in packages
            for ending in ("/", ".py")
        )

    def __contains__(self, file: str) -> bool:
        return not file.startswith(self._libraries) or file.startswith(self._own)

    def find_loaded(self) -> None:
        """Once, in the fork server: the code of each function of the user's so far."""
        functions = (each for each in gc.get_objects() if type(each) is FunctionType)
        self.loaded = [each.__code__ for each in functions if each.__code__.co_filename in self]

    def line_at(self, frame: FrameType | None) -> SourceLine | None:
        """The innermost line of the user's code, from this frame outwards."""
        while frame is not None:
            if frame.f_code.co_filename in self:
                return {"file": frame.f_code.co_filename, "line": frame.f_lineno, "direct": False}
            frame = frame.f_back
        return None

    def is_importing_library(self) -> bool:
        """Whether the caller is a library that is being imported."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_code.co_filename not in self:
            if frame.f_code.co_name == "<module>":
                return True
            frame = frame.f_back
        return False


def locate(stacks: list[str], modules: list[str]) -> list[SourceLine | None]:
    """For each of faulthandler's stacks, the innermost line of the user's code."""
    users = UsersCode(modules)

    def innermost(stack: str) -> SourceLine | None:
        direct = True
        for escaped, line in _FRAME.findall(stack):
            file = escaped.encode().decode("unicode_escape", "replace")
            if file in users:
                return {"file": file, "line": int(line), "direct": direct}
            direct = direct and _PATH_HELPERS.fullmatch(file) is not None
        return None

    return [innermost(stack) for stack in stacks]


def find_surroundings(view: View) -> Surroundings:
    """Where no step's output can be, and where libraries keep caches that all processes share."""
    home = os.path.expanduser("~")
    cache = os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    caches = [f"{cache}/matplotlib", f"{config}/matplotlib", f"{cache}/fontconfig"]
    caches += filter(None, [os.environ.get("MPLCONFIGDIR"), sys.pycache_prefix])
    system = ["/usr/lib", "/usr/lib64", "/usr/share", "/usr/bin", "/lib", "/lib64", "/bin", "/etc"]
    system += [f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)]
    return {
        "view": view,
        "libraries": [*system, "/proc", "/sys", *libraries()],
        "tolerated": [os.path.realpath(path) for path in caches],
    }
