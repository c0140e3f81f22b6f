"""A config file in the work directory, read when a step first asks for an option."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from watchbill.base.fingerprint import digest
from watchbill.base.text_files import read_text
from watchbill.config.layered import Config
from watchbill.config.reader import Key, Reader
from watchbill.observing import journal


class OptionsRead(TypedDict):
    """Of one config file."""

    digest: str
    asked: list[tuple[str, str, object]]  # a section, an option and the answer


class StoredConfig(Config):
    _written_by_us = True

    def __init__(self, path: str) -> None:
        self.filepath = self.path = path

    @property
    def is_loaded(self) -> bool:
        return "digest" in vars(self)

    def load(self) -> None:
        if self.is_loaded:
            return
        with journal.paused():  # it counts by the options that are read
            text = read_text(self.path, "config file")
        super().__init__(self.path)
        self.asked.path = self.path
        self._ingest(text.split("\n"), self.path, user=False)
        self.digest = digest(text)
        self._as_read = self.reader()

    def answers(self, questions: list[Key]) -> list[object]:
        """What the file says, whatever has been set since it was read."""
        self.load()
        reader: Reader = self._as_read
        return [reader.answer(*question) for question in questions]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or self.is_loaded:
            raise AttributeError(name)
        self.load()
        return getattr(self, name)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_as_read": None}


@functools.cache
def stored_config(path: str) -> StoredConfig:
    """One object for each file, so that forked steps share what the fork server has parsed."""
    return StoredConfig(path)


def answers_to(questions: Iterable[Sequence[str]]) -> dict[str, OptionsRead]:
    """By config file: its digest, and each of the questions put to it, with the answer.

    A question is a file, a section and an option.
    """
    read: dict[str, OptionsRead] = {}
    for path, section, option in sorted(set(map(tuple, questions))):
        (answer,) = (config := stored_config(path)).answers([(section, option)])
        read.setdefault(path, {"digest": config.digest, "asked": []})
        read[path]["asked"].append((section, option, answer))
    return read
