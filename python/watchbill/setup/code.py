"""What must be imported to unpickle a step, and which source files that leads to."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder

from watchbill.base.fingerprint import fingerprint
from watchbill.base.text_files import read_bytes
from watchbill.setup.discovery import Source
from watchbill.workdir.catalog import CodeRecord
from watchbill.workdir.completion import digest_of_files


class CodeIndex:
    """A step's files are its own modules and all that they import, short of installed libraries.

    An installed package counts if one of the step's classes is from it.
    """

    def __init__(self, source: Source) -> None:
        self.table: dict[str, CodeRecord] = {}
        self._source = source
        self._keys: dict[tuple[type, frozenset[str]], str] = {}
        self._specs: dict[str, ModuleSpec | None] = {}
        self._imported: dict[str, list[str]] = {}

    def key_for(self, kind: type, modules: Iterable[str]) -> str:
        """For steps of the class `kind`, whose attributes hold things defined in `modules`."""
        known = (kind, frozenset(modules))
        if known not in self._keys:
            entry = self._entry(*known)
            self._keys[known] = fingerprint(entry)
            self.table[self._keys[known]] = {**entry, "digest": digest_of_files(entry["files"])}
        return self._keys[known]

    def _entry(self, kind: type, modules: frozenset[str]) -> CodeRecord:
        classes = {base.__module__ for base in kind.__mro__}
        packages = {_top(name) for name in classes}
        roots = sorted(name for name in classes | modules if self._file(name, packages))
        files, waiting = {}, list(roots)
        while waiting:
            name = waiting.pop()
            if name not in files and (file := self._file(name, packages)):
                files[name] = file
                waiting += self._imports_of(name, file)
        imports = dict(self._source.imports)
        for name in roots:
            if name != "__main__":
                findable = _top(name) in imports or self._found_by_name(name, files[name])
                imports.setdefault(name, None if findable else files[name])
        homes = (_home(name, file) for name, file in files.items() if name != "__main__")
        path = [*self._source.path, *(home for home in homes if home in sys.path)]
        return {
            "files": sorted(set(files.values())),
            "imports": imports,
            "path": list(dict.fromkeys(path)),
        }

    def _found_by_name(self, name: str, file: str) -> bool:
        """Being on the path is not enough: another package of the same name may come first."""
        top = _top(name)
        if (spec := self._spec(top)) is None:
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        return _home(name, file) in (os.path.dirname(os.path.abspath(place)) for place in places)

    def _file(self, name: str, packages: set[str]) -> str | None:
        top = _top(name)
        if top == "watchbill" or (top in sys.stdlib_module_names and top != "__main__"):
            return None
        file = getattr(sys.modules.get(name), "__file__", None)
        if file is None and (spec := self._spec(name)):
            file = spec.origin
        installed = file and ("/site-packages/" in file or "/dist-packages/" in file)
        return None if not file or (installed and top not in packages) else os.path.abspath(file)

    def _spec(self, name: str) -> ModuleSpec | None:
        """Finds a module without importing it, or its parents."""
        if name not in self._specs:
            parent = name.rpartition(".")[0]
            above = sys.modules.get(parent)
            places = getattr(above, "__path__", None)
            if parent and above is None and (spec := self._spec(parent)):
                places = spec.submodule_search_locations
            if parent and not places:
                self._specs[name] = None
            else:
                # By its last part alone: a namespace package would look for its parent otherwise.
                last = name.rpartition(".")[2]
                self._specs[name] = PathFinder.find_spec(last, places and list(places))
        return self._specs[name]

    def _imports_of(self, name: str, file: str) -> list[str]:
        if name not in self._imported:
            package = name if file.endswith("/__init__.py") else name.rpartition(".")[0]
            self._imported[name] = list(_named_in(file, package)) if file.endswith(".py") else []
        return self._imported[name]


def _named_in(file: str, package: str) -> Iterator[str]:
    """Whatever the file's import statements name that may be a module, in functions too."""
    try:
        tree = ast.parse(read_bytes(file) or b"")
    except SyntaxError:
        return  # whoever imports it will be told
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _home(name: str, file: str) -> str:
    """The entry of sys.path under which a module's file would be found."""
    path = file.removesuffix("/__init__.py")
    for _ in name.split("."):
        path = os.path.dirname(path)
    return path
