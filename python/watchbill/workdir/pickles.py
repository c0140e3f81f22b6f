"""Steps and tasks in their pickle files.

A pickle names the other steps, tasks and config files that it refers to instead of holding them,
so its size does not depend on the suite's. They are read when first used.
"""

from __future__ import annotations

import io
import logging
import os
import pickle
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

import cloudpickle

from watchbill.base.errors import Refusal
from watchbill.base.pickling import loads
from watchbill.base.text_files import read_bytes
from watchbill.config import Config
from watchbill.config.stored import stored_config
from watchbill.model.member import Member
from watchbill.model.step import Step
from watchbill.observing import journal
from watchbill.workdir.completion import AFTER_RUN

STEP = "step.pickle"
TASK = "task.pickle"
VERSION = 1


class SetUpFacts(TypedDict):
    """What set-up leaves with a step, as `_set_up`, for its lifecycle."""

    attributes: dict[str, str]  # a digest of each
    config: str
    awaited: list[str]  # the files that must be there before it runs
    watched: list[str]  # the declared files that its result rests on
    kept: list[str]  # its inputs that are outputs too, or are real files in its directory
    # Version 1 has none of the rest.
    links: NotRequired[dict[str, str]]  # the target of each linked input
    roots: NotRequired[list[str]]  # see `Basis.roots`
    asked: NotRequired[list[list[str]]]  # the questions that its setup() put to config files


class Reference:
    """Stands for the step or task in another pickle file."""

    def __init__(self, file: str) -> None:
        vars(self).update(_file=file, _loaded=None)

    def _target(self) -> Any:
        if self._loaded is None:
            loaded = load(self._file)
            if isinstance(loaded, dict):
                (loaded,) = loaded["tasks"].values()
            vars(self)["_loaded"] = loaded
        return self._loaded

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._target())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target(), name, value)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _reference, (self._file,)


_references: dict[str, Reference] = {}


def _reference(file: str) -> Reference:
    return _references.setdefault(file, Reference(file))


def _versioned(version: int, value: object) -> object:
    if version != VERSION:
        raise Refusal("another version of watchbill set this step up", "set it up again")
    return value


class _Versioned:
    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _versioned, (VERSION, self.value)


class _Pickler(cloudpickle.Pickler):
    owner: Member | None = None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Member) and value is not self.owner and value.work_dir:
            return _reference, (f"{value.work_dir}/{STEP if issubclass(kind, Step) else TASK}",)
        if issubclass(kind, Config) and value.path:
            return stored_config, (value.path,)
        if issubclass(kind, logging.Logger):
            return logging.getLogger, (value.name,)
        return super().reducer_override(value)


def dumps(value: object, owner: Member | None) -> bytes:
    """`owner` is the one step or task that is held in full."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, protocol=5)
    pickler.owner = owner
    try:
        pickler.dump(_Versioned(value))
    except (TypeError, pickle.PicklingError, RecursionError) as error:
        raise unpicklable(owner, error) from None
    return buffer.getvalue()


def unpicklable(owner: Member | None, error: Exception) -> Refusal:
    return Refusal(
        f"'{owner.path if owner else 'the suite'}' cannot be saved: {error}",
        "keep open files, locks and connections out of its attributes",
    )


def load(file: str) -> Any:
    with journal.paused():  # another step counts by its attributes
        contents = read_bytes(file)
    if contents is None:
        raise Refusal(f"{file} is missing", "set the work directory up again")
    return loads(contents)


def load_dependencies(step: Step) -> dict[str, int]:
    """Replace each dependency that ran with what it became. Returns their pickles' sizes."""
    sizes: dict[str, int] = {}
    for name, dependency in step.dependencies.items():
        if type(dependency) is Reference:  # type: ignore[comparison-overlap]
            file = after_run_file(dependency)
            if (contents := read_bytes(file)) is not None:
                step.dependencies[name] = vars(dependency)["_loaded"] = loads(contents)
                sizes[name] = len(contents)
    return sizes


def after_run_file(reference: Any) -> str:
    return os.path.join(os.path.dirname(reference._file), AFTER_RUN)
