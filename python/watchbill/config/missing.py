"""Errors for what a config lacks. Each is also the error that configparser would raise."""

from __future__ import annotations

import configparser
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from watchbill.base.errors import Refusal
from watchbill.base.spelling import suggest

if TYPE_CHECKING:
    from watchbill.config.reader import Entry, Key

# A getter with a fallback makes one of these errors at each call, and throws it away.
_suggest = functools.lru_cache(maxsize=256)(suggest)


class Missing(Refusal):
    section: Any
    option: str

    def __init__(self, cause: str, hint: str = "") -> None:
        # The errors of configparser take other arguments, so their own methods are passed over.
        Exception.__init__(self, cause, hint)
        self.cause, self.hint = cause, hint
        self.message = str(self)

    @classmethod
    def of(cls, section: str, option: str, entries: Mapping[Key, Entry], path: str) -> Self:
        """With no `option`, it is the section that is missing."""
        if option:
            lack = f"no option '{option}' in [{section}]"
            near = {key[1]: entry for key, entry in entries.items() if key[0] == section and key[1]}
        else:
            lack = f"no section [{section}]"
            near = {key[0]: entry for key, entry in entries.items() if not key[1]}
        hint = _suggest(str(option.lower() or section), tuple(near)) if near else "add it"
        if homes := [home for home, name in entries if option and name == option.lower()]:
            hint = f"did you mean the one in [{homes[0]}]?"
        sources = ", ".join(dict.fromkeys(entry.source for entry in near.values()))
        origin = f" (read from {sources})" if sources not in ("", path) else ""
        error = cls(f"{path or 'the config'} has {lack}{origin}", hint)
        error.section, error.option = section, option
        return error


class MissingSection(Missing, configparser.NoSectionError):
    pass


class MissingOption(Missing, configparser.NoOptionError):
    pass


class MissingKey(Missing, KeyError):
    pass
