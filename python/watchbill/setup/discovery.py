"""Finding components: in a file or package that the user names, or among the entry points."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from watchbill.base.bytecode import drop_stale_bytecode
from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest
from watchbill.model.component import Component
from watchbill.model.step import Step
from watchbill.model.task import Task
from watchbill.process.importing import import_file

ENTRY_POINTS = "watchbill.components"


@dataclass
class Source:
    """Components, and how another process can import what defines them."""

    components: list[Component]
    path: list[str] = field(default_factory=list)
    imports: dict[str, str | None] = field(default_factory=dict)  # module: its file, if need be

    @property
    def tasks(self) -> dict[str, Task]:
        """By path, in the order in which `watchbill list` numbers them."""
        return {task.path: task for each in self.components for task in each.tasks.values()}

    def component(self, name: str) -> Component:
        for component in self.components:
            if component.name == name:
                return component
        names = [component.name for component in self.components]
        raise Refusal(f"there is no component '{name}'", suggest(name, names))


def find_source(name: str | None, required: bool = True) -> Source:
    """`name` is a Python file, a package's directory or a module. None means the entry points."""
    source = Source([])
    if name is None:
        found = _installed()
    else:
        module = _import(name, source)
        found = list(_components_in(module))
        _note_strays(module)
    for component in dict.fromkeys(found):
        if any(other.name == component.name for other in source.components):
            raise Refusal(f"two components are called '{component.name}'", "rename one of them")
        source.components.append(component)
    if required and not source.components and name is None:
        raise Refusal(
            "no components are installed",
            f"name a Python file or package, or register one as a '{ENTRY_POINTS}' entry point",
        )
    if not source.components and name is not None:
        raise Refusal(
            f"{name} has no component at module level",
            'add one, such as: ocean = wb.Component("ocean")',
        )
    return source


def _components_in(value: Any) -> Iterator[Component]:
    values = vars(value).values() if isinstance(value, types.ModuleType) else [value]
    for each in values:
        members = each if type(each) in (list, tuple) else [each]
        yield from (member for member in members if issubclass(type(member), Component))


def _note_strays(module: types.ModuleType) -> None:
    """Names what was made at module level and then never added to anything."""
    for variable, made in vars(module).items():
        if issubclass(type(made), Task) and made.subdir not in made.component.tasks:
            remedy = f"component.add_task({variable})"
        elif issubclass(type(made), Step) and made.subdir not in made.component.steps:
            remedy = f"task.add_step({variable})"
        else:
            continue
        print(f"note: '{made.path}' is left out, for want of {remedy}", file=sys.stderr)


def _installed() -> list[Component]:
    from importlib.metadata import entry_points

    components: list[Component] = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        value = entry.load()
        if not (found := list(_components_in(value() if callable(value) else value))):
            raise Refusal(
                f"the entry point '{entry.name} = {entry.value}' gives no component",
                "point it at a component, a list or module of them, or a function that returns one",
            )
        components += found
    return components


def _import(name: str, source: Source) -> types.ModuleType:
    file: str | None = None
    if os.path.isfile(name) or os.path.isfile(f"{name}/__init__.py"):
        file = os.path.realpath(name if os.path.isfile(name) else f"{name}/__init__.py")
        drop_stale_bytecode([file])
        root, module = _place_in_package(file)
        if "." in module or (file.endswith("/__init__.py") and _is_free(module, file)):
            file = None
        elif not _is_free(module, file):
            module = "_watchbill_" + re.sub(r"\W", "_", module)
    elif all(part.isidentifier() for part in name.split(".")) and not name.endswith(".py"):
        root, module = os.getcwd(), name
    else:
        raise _not_found(name)

    # Last, so that a file called random.py cannot stand in for the standard library's.
    if root not in sys.path:
        sys.path.append(root)
    source.path.append(root)
    source.imports[module] = file
    if file is not None:
        import_file(module, file)
        return sys.modules[module]
    try:
        loaded = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise _not_found(name) from None
    if os.path.isdir(name) and loaded.__file__ is None:
        raise _not_found(name)
    return loaded


def _not_found(name: str) -> Refusal:
    if os.path.isdir(name):
        return Refusal(f"{name} is a directory with no __init__.py", "name a Python file in it")
    directory = os.path.dirname(name)
    beside = os.listdir(directory or ".") if os.path.isdir(directory or ".") else []
    files = [os.path.join(directory, file) for file in beside if file.endswith(".py")]
    return Refusal(f"there is no file or package '{name}'", suggest(name, files))


def _place_in_package(file: str) -> tuple[str, str]:
    """The directory to import a file from, and its module's name there."""
    root, name = os.path.split(os.path.splitext(file)[0].removesuffix("/__init__"))
    top, parts = root, [name]
    while os.path.isfile(f"{top}/__init__.py"):
        marker = f"{top}/__init__.py"
        top, package = os.path.split(top)
        parts.insert(0, package)
    if parts[1:] and all(map(str.isidentifier, parts)) and _is_free(parts[0], marker):
        return top, ".".join(parts)
    return root, name.replace(".", "-")


def _is_free(module: str, file: str) -> bool:
    """Whether `file` can be imported as `module` without hiding something else."""
    if not module.isidentifier() or module in sys.stdlib_module_names or module == "__main__":
        return False
    spec = importlib.util.find_spec(module)
    return spec is None or os.path.realpath(spec.origin or "") == file
