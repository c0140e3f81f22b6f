"""The merged options as a parser that notes what is asked of it, and names a bad value's line."""

from __future__ import annotations

import configparser
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from watchbill.base.errors import Refusal
from watchbill.config import missing
from watchbill.observing import journal

Key = tuple[str, str]

# A question is a section and an option, or one of these in the place of either.
EVERY = "="  # cannot be the name of an option
EXISTS = ""


class Entry(NamedTuple):
    """An option's value and origin. A section has one too, under the option ""."""

    value: str | None
    source: str
    comment: str = ""
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source


class Questions:
    """Notes what is asked of a config file, in whichever process, as used by the running step."""

    def __init__(self, path: str = "") -> None:
        self.path = path

    def add(self, question: Key) -> None:
        if self.path:
            journal.note("option", self.path, *map(str, question))


class _Interpolation(configparser.ExtendedInterpolation):
    def before_set(self, parser: Any, section: Any, option: str, value: str) -> str:
        # One bad value should trouble only the step that reads it.
        return value


class _Section(configparser.SectionProxy):
    """Only `get` answers None for a missing option, as a dict's does."""

    def __init__(self, reader: Reader, name: str) -> None:
        super().__init__(reader, name)
        self._reader = reader
        for getter in ("getint", "getfloat", "getboolean"):
            setattr(self, getter, functools.partial(self._converted, getattr(reader, getter)))

    def __getitem__(self, option: str) -> str:
        try:
            return super().__getitem__(option)
        except KeyError:
            raise self._reader.lacks(missing.MissingKey, self.name, option) from None

    def _converted(
        self, getter: Callable[..., Any], option: str, *fallback: Any, **keywords: Any
    ) -> Any:
        if fallback:
            (keywords["fallback"],) = fallback
        return getter(self.name, option, **keywords)


class NotingParser(configparser.ConfigParser):
    """A parser that adds each question put to it to `asked`."""

    asked = Questions()

    def get(self, section: str, option: str, **keywords: Any) -> Any:  # type: ignore[override]
        self.asked.add((section, option.lower()))
        return super().get(section, option, **keywords)

    def has_option(self, section: Any, option: str) -> bool:
        self.asked.add((section, option.lower()))
        return super().has_option(section, option)

    def has_section(self, section: Any) -> bool:
        self.asked.add((section, EXISTS))
        return super().has_section(section)

    def options(self, section: Any) -> list[str]:
        self.asked.add((section, EVERY))
        return super().options(section)

    def items(self, *section: Any, **keywords: Any) -> Any:
        self.asked.add((section[0] if section else keywords.get("section", EVERY), EVERY))
        return super().items(*section, **keywords)

    def sections(self) -> list[str]:
        self.asked.add((EVERY, EVERY))
        return super().sections()

    def __iter__(self) -> Any:
        return iter([self.default_section, *self.sections()])


class Reader(NotingParser):
    def __init__(
        self, entries: dict[Key, Entry], raw: bool, asked: Questions, path: str = ""
    ) -> None:
        self.entries = entries
        self.path = path
        self._views: dict[str, _Section] = {}
        super().__init__(interpolation=None if raw else _Interpolation(), allow_no_value=True)
        for (section, option), entry in entries.items():
            if option:
                self.set(section, option, entry.value)
            else:
                self.add_section(section)
        self.asked = asked

    def get(self, section: str, option: str, **keywords: Any) -> Any:  # type: ignore[override]
        try:
            return super().get(section, option, **keywords)
        except configparser.NoSectionError:
            raise self.lacks(missing.MissingSection, section) from None
        except configparser.NoOptionError:
            raise self.lacks(missing.MissingOption, section, option) from None
        except configparser.InterpolationError as error:
            kind, _, variable = getattr(error, "reference", "").partition(":")
            if kind == "env":
                problem = f"the environment variable {variable} is not set"
                hint = f"export {variable}, or write its value in the option"
                raise self.bad_value(section, option, problem, hint) from None
            raise self.bad_value(section, option, error.message) from None

    def options(self, section: Any) -> list[str]:
        try:
            return super().options(section)
        except configparser.NoSectionError:
            raise self.lacks(missing.MissingSection, section) from None

    def items(self, *section: Any, **keywords: Any) -> Any:
        try:
            return super().items(*section, **keywords)
        except configparser.NoSectionError as error:
            raise self.lacks(missing.MissingSection, error.section) from None

    def __getitem__(self, section: Any) -> configparser.SectionProxy:
        if section != self.default_section and not self.has_section(section):
            raise self.lacks(missing.MissingKey, section)
        if section not in self._views:
            self._views[section] = _Section(self, section)
        return self._views[section]

    def _get(self, section: str, conv: Callable[[str], Any], option: str, **keywords: Any) -> Any:
        text = self.get(section, option, **keywords)
        try:
            return conv(text)
        except ValueError:
            kinds: dict[object, str] = {int: "a whole number", float: "a number"}
            problem = f"'{text}' is not {kinds.get(conv, 'True or False')}"
            raise self.bad_value(section, option, problem) from None

    def bad_value(
        self, section: str, option: str, problem: str, hint: str = "correct that option"
    ) -> Refusal:
        place = self.entries[section, option.lower()].place
        return Refusal(f"{place}: [{section}] {option}: {problem}", hint)

    def lacks(self, kind: type[missing.Missing], section: Any, option: str = "") -> Refusal:
        return kind.of(section, option, self.entries, self.path)

    def answer(self, section: str, option: str) -> object:
        """What a question would be told now, for comparing with another time."""
        if section == EVERY:
            return {name: self.answer(name, EVERY) for name in self.sections()}
        if option == EXISTS or not self.has_section(section):
            return self.has_section(section) or None
        if option == EVERY:
            return {name: self.answer(section, name) for name in self.options(section)}
        try:
            return self.get(section, option, fallback=None)
        except Refusal:
            return self.get(section, option, raw=True)
