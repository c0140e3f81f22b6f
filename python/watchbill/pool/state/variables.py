"""A variable of a module, or of a class or function in it, and how two processes compare theirs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from watchbill import _core
from watchbill.base.by_value import with_definitions
from watchbill.base.fingerprint import Fingerprinter

if TYPE_CHECKING:
    from watchbill.base.types import DigestSpec

ABSENT = object()
DEFAULTS = ("__defaults__", "__kwdefaults__")  # of a function, which keeps them outside its dict


class Variable(NamedTuple):
    module: str
    name: str  # dotted, if it belongs to a class or a function

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]

    def owner(self) -> Any:
        path = self.name.split(".")[:-1]
        return functools.reduce(
            lambda owner, name: getattr(owner, name, None), path, sys.modules.get(self.module)
        )

    def get(self) -> object:
        if self.attribute in DEFAULTS:
            return getattr(self.owner(), self.attribute, ABSENT)
        return getattr(self.owner(), "__dict__", {}).get(self.attribute, ABSENT)

    def set(self, value: object) -> None:
        if value is not ABSENT:
            setattr(self.owner(), self.attribute, value)
        elif self.get() is not ABSENT:
            delattr(self.owner(), self.attribute)

    def watch(self, witness: _core.Witness) -> None:
        """Which object it holds, and not what is inside that."""
        if (owner := self.owner()) is None:
            return
        if self.attribute in DEFAULTS:
            witness.watch_contents(owner)
        else:
            witness.watch_item(owner if isinstance(owner, type) else vars(owner), self.attribute)


class Value(NamedTuple):
    """A variable's value, as a worker is sent it."""

    digest: str | None  # None: it has changed in the driver, so a worker need not compare its own
    pickled: bytes | None
    buffers: list[Any]
    trouble: str = ""  # why there is no pickle


def digest_of(value: object, meet: Callable[[Any], None] | None = None) -> str:
    """The same in two processes that made the value alike. `meet` is shown the code in it."""

    def stand_in(each: object) -> object:
        if meet is not None:
            meet(each)
        return with_definitions(each)

    try:
        return _Digester(stand_in).of(value)
    except Exception:
        return os.urandom(12).hex()


class _Digester(Fingerprinter):
    def _describe(self, value: Any) -> str:
        if type(value) is dict:  # whose order counts here
            return f"dict({self._each(value)};{self._each(value.values())})"
        return super()._describe(value)

    def _reduced(self, value: Any) -> str:
        """A lock, an open file or a library's handle is each process's own, if it prints alike."""
        try:
            return super()._reduced(value)
        except Exception:
            shown = "" if type(value).__module__ == "_thread" else repr(value)
            return f"{type(value).__qualname__}({re.sub('(0x|handle )[0-9a-f]+', '', shown)})"


def digests_of(spec: DigestSpec) -> dict[str, str]:
    """All that a process does that answers a driver's `AskDigests`."""
    digests = {}
    for name in spec["variables"]:
        variable = Variable(*name.split(":"))
        with contextlib.suppress(Exception):
            importlib.import_module(variable.module)
            digests[name] = digest_of(variable.get())
    return digests
