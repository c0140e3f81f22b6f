"""Polaris's config objects, read afresh from the files that the user may have edited."""

from __future__ import annotations

import configparser
import os
from typing import Any, SupportsIndex

from watchbill.adapters.polaris import features
from watchbill.base.errors import Refusal
from watchbill.config.reader import EVERY, NotingParser, Questions


def path_of(member: Any, filepath: str | None = None) -> str:
    """Of a step's or a task's config file, or of another `filepath` in its component."""
    return os.path.join(*_place(member).values(), filepath or member.config.filepath)


def read(member: Any, filepath: str | None = None) -> Any:
    """The config that is in that file."""
    from polaris.run import setup_config

    try:
        config = setup_config(**_place(member), config_filepath=filepath or member.config.filepath)
        config.combine()
    except Exception as error:
        raise Refusal(
            f"Polaris cannot read {path_of(member, filepath)}: {error}",
            "correct the file, saved as UTF-8 with no byte-order mark, or set it up again",
        ) from None
    return config


def read_noting(step: Any) -> Any:
    """The step's config, which notes in the journal each option that is asked of it."""
    config = read(step)
    config.__class__ = _noting(type(config))
    config.asked = Questions(path_of(step))
    config.note_combined()
    return config


def _place(member: Any) -> dict[str, str]:
    from polaris.run import setup_config

    place = {"base_work_dir": member.base_work_dir}
    if "component_name" in features.parameters_of(setup_config):  # before Polaris 0.7
        place["component_name"] = member.component.name
    return place


class _PickledPlain:
    """Polaris must read the pickle without watchbill. What is asked of the copy goes unseen."""

    plain: type
    asked: Questions

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        self.asked.add((EVERY, EVERY))
        state = {name: value for name, value in vars(self).items() if name != "asked"}
        return object.__new__, (self.plain,), state


class _Combined(NotingParser, _PickledPlain):
    plain = configparser.ConfigParser


def _noting(kind: Any) -> type:
    class Noting(kind, _PickledPlain):
        plain = kind

        def combine(self, *arguments: Any, **keywords: Any) -> None:
            super().combine(*arguments, **keywords)
            self.note_combined()

        def copy(self) -> Any:
            self.asked.add((EVERY, EVERY))
            return super().copy()

        def note_combined(self) -> None:
            if type(self.combined) is configparser.ConfigParser:
                self.combined.__class__ = _Combined
                vars(self.combined)["asked"] = self.asked
            else:  # it is raw, in order to be written out
                self.asked.add((EVERY, EVERY))

    return Noting
