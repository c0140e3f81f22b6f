"""Finding a module where another process found it, and acting on one as soon as it is imported."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from watchbill.base.errors import Refusal

files: dict[str, str] = {}  # of the modules that are not to be searched for on `sys.path`
_loads: dict[str, int] = {}  # how many times the other process has loaded each
_stale: set[str] = set()
_actions: dict[str, dict[Callable[[str], None], None]] = {}
_contexts: dict[str, Callable[[], AbstractContextManager[None]]] = {}


def import_file(module: str, file: str | None) -> ModuleType:
    """Import `file` under the name `module`, or by name alone if there is no file."""
    if file is not None:
        files[module] = file
    if file is None or module in sys.modules:
        return importlib.import_module(module)
    spec = importlib.util.spec_from_file_location(module, file)
    if spec is None or spec.loader is None:
        raise Refusal(f"{file} is not a Python file", "give a file whose name ends in .py")
    # Unpickling imports a name's top package, which one that pytest made up does not have.
    top = module.partition(".")[0]
    if top != module and top not in sys.modules and importlib.util.find_spec(top) is None:
        sys.modules[top] = ModuleType(top)
    sys.modules[module] = loaded = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(loaded)
    except BaseException:
        del sys.modules[module]
        raise
    return loaded


def after_import(name: str, action: Callable[[str], None]) -> None:
    """Call `action(name)` once: now if the module is loaded, or else when it has been."""
    if name in sys.modules:
        return action(name)
    _install()
    _actions.setdefault(name, {})[action] = None


def around_import(name: str, context: Callable[[], AbstractContextManager[None]]) -> None:
    """If the module is not loaded yet, its import will happen inside `context()`."""
    if name not in sys.modules:
        _install()
        _contexts[name] = context


def locate(modules: Mapping[str, tuple[str, int]]) -> None:
    """Each module has its file, and a count that changes whenever it is loaded again."""
    _install()
    for name, (file, count) in modules.items():
        own = getattr(sys.modules.get(name), "__file__", None)
        is_another = own not in (None, file) and os.path.realpath(own or "") != os.path.realpath(
            file
        )
        if own and (is_another or _loads.get(name, count) != count):
            _stale.add(name)
        files[name], _loads[name] = file, count


def load_again_where_needed() -> Iterator[str]:
    """Yields the name of each module that `locate` found to differ, once it has been reloaded."""
    while _stale:
        importlib.reload(sys.modules[name := _stale.pop()])
        yield name


def is_importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec, awaited = None, name in _actions or name in _contexts
        if name in files:
            spec = importlib.util.spec_from_file_location(name, files[name])
        elif awaited:
            others = (each for each in sys.meta_path if each is not _Finder)
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.loader is not None and awaited:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        with _contexts.pop(name, nullcontext)():
            self._loader.exec_module(module)
        for action in _actions.pop(name, ()):
            action(name)
