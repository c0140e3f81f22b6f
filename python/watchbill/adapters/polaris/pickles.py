"""Finding and opening the pickle of a Polaris suite, task or step."""

from __future__ import annotations

import contextlib
import functools
import gc
import glob
import pickle
import pickletools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NotRequired

from watchbill.adapters.polaris import features
from watchbill.base.errors import Refusal
from watchbill.workdir import catalog_planner
from watchbill.workdir.planner import choose_suite

_HEAD = 4096  # a task's or step's component is among its first attributes


class Payload(catalog_planner.Payload):
    """Where a step's lifecycle finds it."""

    pickle: str
    task: str
    step: str
    baseline_tasks: NotRequired[int | None]  # for an MPI step with a baseline; None if unknown


@dataclass(frozen=True)
class Suite:
    """What one pickle holds. A step alone gets a task of its own."""

    tasks: dict[str, Any]
    directory: str
    config_file: str  # the `filepath` of the config that describes the machine
    modules: list[str]  # to import before the pickle is loaded, in order

    @property
    def first(self) -> Any:
        return next(iter(self.tasks.values()))


def recognises(directory: str) -> bool:
    """Whether Polaris set the directory up. Unpickles and imports nothing."""
    return bool(names_in(directory))


def names_in(directory: str) -> list[str]:
    files = sorted(glob.glob("*.pickle", root_dir=directory))
    return [file.removesuffix(".pickle") for file in files if _is_polariss(f"{directory}/{file}")]


def _is_polariss(file: str) -> bool:
    # The head ends in mid-pickle, which is a ValueError.
    with contextlib.suppress(OSError, ValueError), open(file, "rb") as stream:
        arguments = (argument for _, argument, _ in pickletools.genops(stream.read(_HEAD)))
        return any(isinstance(each, str) and each.startswith("polaris.") for each in arguments)
    return False


def choose(directory: str, suite: str | None) -> str:
    """The name of the pickle that `polaris serial [suite]` would run there."""
    names = names_in(directory)
    for name in ("task", "step"):
        if suite is None and name in names:
            return name
    return choose_suite(suite and suite.removesuffix(".pickle"), names, directory)


@functools.cache
def load(file: str) -> Suite:
    contents, modules = _unpickle(file)
    if isinstance(contents, dict):
        first = next(iter(contents["tasks"].values()))
        config_file = f"{first.component.name}.cfg"
        return Suite(contents["tasks"], contents["work_dir"], config_file, modules)
    step = contents
    shared = {
        name: getattr(step, name) for name in ("path", "base_work_dir", "component", "config")
    }
    task = SimpleNamespace(**shared, steps={step.name: step})
    return Suite({step.path: task}, step.work_dir, step.config.filepath, modules)


def _unpickle(file: str) -> tuple[Any, list[str]]:
    # Polaris's command starts here, and some of its modules import each other in a circle.
    modules = ["polaris.tasks"] if features.find("polaris.tasks") else []

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str, /) -> Any:
            modules.append(module)
            return super().find_class(module, name)

    collecting = gc.isenabled()
    gc.disable()  # each pickle holds its whole component, and none of that is garbage
    try:
        with open(file, "rb") as stream:
            return Unpickler(stream).load(), list(dict.fromkeys(modules))
    except Exception as error:
        raise Refusal(
            f"cannot load {file}: {type(error).__name__}: {error}",
            "use the Polaris that set it up, or set it up again",
        ) from None
    finally:
        if collecting:
            gc.enable()
