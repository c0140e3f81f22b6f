"""Finding and opening the pickle of a Polaris suite, task or step."""

from __future__ import annotations

import contextlib
import functools
import gc
import glob
import os
import pickle
import pickletools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypedDict

from watchbill.base.errors import Refusal
from watchbill.workdir.planner import choose_suite

_HEAD = 4096  # a task's or step's component is among its first attributes


class Payload(TypedDict):
    """Where a step's lifecycle finds it."""

    pickle: str
    task: str
    step: str


@dataclass(frozen=True)
class Suite:
    """What one pickle holds. A step alone gets a task of its own."""

    tasks: dict[str, Any]
    directory: str
    work_dir: str
    config_file: str  # which describes the machine; relative to `work_dir`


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
    contents = _unpickle(file)
    if isinstance(contents, dict):
        first = next(iter(contents["tasks"].values()))
        config_file = f"{first.component.name}.cfg"
        return Suite(contents["tasks"], contents["work_dir"], first.base_work_dir, config_file)
    step = contents
    task = SimpleNamespace(
        path=step.path, component=step.component, config=step.config, steps={step.name: step}
    )
    return Suite({step.path: task}, step.work_dir, step.base_work_dir, step.config.filepath)


def _unpickle(file: str) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # each pickle holds its whole component, and none of that is garbage
    try:
        with open(file, "rb") as stream:
            return pickle.load(stream)
    except Exception as error:
        raise Refusal(
            f"cannot load {file}: {type(error).__name__}: {error}",
            "use the Polaris that set it up, or set it up again",
        ) from None
    finally:
        if collecting:
            gc.enable()


def read_config(suite: Suite, file: str) -> Any:
    """A config as the user has left it since set-up."""
    from polaris.run import setup_config

    try:
        config = setup_config(suite.work_dir, file)
        config.combine()
    except Exception as error:
        raise Refusal(
            f"Polaris cannot read {os.path.join(suite.work_dir, file)}: {error}",
            "correct the file, saved as UTF-8 with no byte-order mark, or set it up again",
        ) from None
    return config
