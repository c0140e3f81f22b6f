"""Opening pickles from any release, though watchbill's own classes have moved since."""

from __future__ import annotations

import io
import pickle
from typing import Any

# Where version 1 of the stored formats has a module, and where that module is now.
MOVED = {
    "watchbill.component": "watchbill.model.component",
    "watchbill.errors": "watchbill.base.errors",
    "watchbill.netcdf": "watchbill.science.netcdf",
    "watchbill.plotting": "watchbill.science.plotting",
    "watchbill.resident.launch": "watchbill.process.launch",
    "watchbill.resident.place": "watchbill.process.place",
    "watchbill.shared": "watchbill.model.shared",
    "watchbill.step": "watchbill.model.step",
    "watchbill.task": "watchbill.model.task",
}
# A stored digest holds the name of a class's module, so a digest always uses the first name.
FIRST_NAMES = {now: first for first, now in MOVED.items()}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(MOVED.get(module, module), name)


def loads(contents: bytes) -> Any:
    return Unpickler(io.BytesIO(contents)).load()
