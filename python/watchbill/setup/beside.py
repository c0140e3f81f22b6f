"""Finding a file that is kept with the code: in a package, or beside a step's or a suite's."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from watchbill.base.errors import Refusal
from watchbill.base.spelling import nearest
from watchbill.model.component import Component
from watchbill.model.step import Step


def find(step: Step, name: str, package: str | None) -> str:
    tried: dict[str, None] = {}
    for directory in _in_package(step, package) if package else _near(step):
        path = os.path.abspath(os.path.join(directory, name))
        if os.path.exists(path):
            return path
        tried[path] = None
    homes = filter(os.path.isdir, map(os.path.dirname, tried))
    meant = nearest(os.path.basename(name), (file for home in homes for file in os.listdir(home)))
    raise Refusal(
        f"step '{step.path}' needs {' or '.join(tried) or name}, which does not exist",
        f"did you mean '{meant}'?" if meant else "check its name",
    )


def _in_package(step: Step, package: str) -> list[str]:
    try:
        return _directories(sys.modules.get(package) or importlib.import_module(package))
    except ModuleNotFoundError as error:
        raise Refusal(
            f"step '{step.path}' needs a file of the package '{package}': {error}",
            "check its name; package=__name__ is the directory of the file that says so",
        ) from None


def _near(step: Step) -> Iterator[str]:
    """Beside the step's own classes, then its component, then any module that has the component."""
    for kind in type(step).__mro__:
        if kind not in Step.__mro__:
            yield from _directories(sys.modules.get(kind.__module__))
    yield step.component.directory
    yield from _holders(step.component)


@functools.lru_cache(maxsize=8)
def _holders(component: Component) -> list[str]:
    """A suite file may import its component from elsewhere. The last to be imported is first."""
    return [
        directory
        for module in reversed(list(sys.modules.values()))
        if type(module) is ModuleType and any(each is component for each in vars(module).values())
        for directory in _directories(module)
    ]


def _directories(module: ModuleType | None) -> list[str]:
    file = getattr(module, "__file__", None)
    return [os.path.dirname(file)] if file else list(getattr(module, "__path__", ()))
