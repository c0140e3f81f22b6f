"""tranche's layered parser, with layers that thousands of tasks can inherit without a copy."""

from __future__ import annotations

import configparser
import io
import os
import re
import sys
from collections.abc import Container, Mapping
from typing import Any, NamedTuple, TextIO

from tranche import Tranche

from watchbill.base.errors import Refusal
from watchbill.base.text_files import read_text
from watchbill.config.reader import EVERY, Entry, Key, Questions, Reader
from watchbill.config.syntax import escape, tidy, unescape

_PATH_SECTIONS = frozenset({"paths", "namelists", "streams", "executables"})
_VARIABLE = re.compile(r"\$\$|\$\{env:(\w+)\}")


class Layers(NamedTuple):
    """Flattened options: those that a config's own override, and those that override them."""

    defaults: dict[Key, Entry]
    user: dict[Key, Entry]


class Config(Tranche):
    """Config options in layers, where each option remembers the file that it came from.

    A config with a `filepath`, relative to the work directory, can be shared by tasks and steps.
    """

    path = ""  # of its file in the work directory, from set-up on
    _written_by_us = False

    def __init__(self, filepath: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.filepath = None if filepath is None else os.fspath(filepath)
        self.inherited = Layers({}, {})
        self.edits: dict[Key, Entry] = {}  # made in the work directory; they override everything
        self.asked = Questions()
        self._lines: dict[str, dict[Key, int]] = {}

    @property
    def has_own_options(self) -> bool:
        return bool(self._configs or self._user_config)

    def inherit(self, layers: Layers, edits: dict[Key, Entry] | None = None) -> None:
        self.inherited = layers
        self.edits = edits or {}
        self._invalidate()

    def add_default(self, section: str, option: str, entry: Entry) -> None:
        """Add an option that any other layer overrides."""
        defaults = dict(self.inherited.defaults)
        defaults.setdefault((section, ""), Entry(None, entry.source))
        defaults.setdefault((section, option), entry)
        self.inherit(Layers(defaults, self.inherited.user), self.edits)

    def layers(self, edited: bool = True) -> Layers:
        defaults = self._flatten(self.inherited.defaults, self._configs)
        user = self._flatten(self.inherited.user, self._user_config)
        return Layers(defaults, {**user, **self.edits} if edited else user)

    def entries(self, edited: bool = True) -> dict[Key, Entry]:
        defaults, user = self.layers(edited)
        merged = {**defaults, **user}
        for key, entry in user.items():
            if not entry.comment and key in defaults:
                merged[key] = entry._replace(comment=defaults[key].comment)
        return merged

    def bad_value(self, section: str, option: str, problem: str) -> Refusal:
        """Return a `Refusal` to raise, which names the file and line of an option."""
        return self.reader().bad_value(section, option, problem)

    def reader(self) -> Reader:
        if self.combined is None:
            self.combine()
        assert isinstance(self.combined, Reader)
        return self.combined

    def combine(self, raw: bool = False) -> None:
        entries = self.entries()
        self.combined = Reader(entries, raw, self.asked, self.path)
        self.sources = {key: entry.source for key, entry in entries.items()}

    def getexpression(self, section: str, option: str, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) < 4:  # the fourth is the fallback
            self._require(section, option, keywords)
        return super().getexpression(section, option, *arguments, **keywords)

    def getnumpy(self, section: str, option: str, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) < 3:
            self._require(section, option, keywords)
        return super().getnumpy(section, option, *arguments, **keywords)

    def set(
        self,
        section: str,
        option: str,
        value: str | None = None,
        comment: str | None = None,
        user: bool = False,
    ) -> None:
        # tranche finds the caller with inspect.stack, which reads source files on every call.
        source = os.path.abspath(sys._getframe(1).f_code.co_filename)
        if not isinstance(value, str | None):
            raise TypeError(f"[{section}] {option} must be set to text, not {value!r}")
        layers = self._user_config if user else self._configs
        if source not in layers:
            layers[source] = configparser.RawConfigParser(allow_no_value=True)
        if not layers[source].has_section(section):
            layers[source].add_section(section)
        layers[source].set(section, option, value)
        lines = comment.splitlines() if comment else []
        comments = self._comments.setdefault(source, {})
        comments[section, option.lower()] = "".join(f"# {line}\n" for line in lines)
        self._invalidate()

    def read_string(self, string: str, source: str | None = None, user: bool = False) -> None:
        if source is None:
            caller = sys._getframe(1)
            source = f"text given at {caller.f_code.co_filename}:{caller.f_lineno}"
        super().read_string(string, source, user)

    def remove_option(self, section: str, option: str) -> bool:
        existed = self.has_option(section, option)
        self._disinherit({(section, option.lower())})
        if any(
            section in layer for layer in (*self._configs.values(), *self._user_config.values())
        ):
            super().remove_option(section, option)
        return existed

    def remove_section(self, section: str) -> bool:
        existed = self.has_section(section)
        self._disinherit({key for key in self.entries() if key[0] == section})
        super().remove_section(section)
        return existed

    def copy(self) -> Config:
        twin = Config(self.filepath)
        twin.inherit(self.layers())
        twin.asked = self.asked
        twin._extra_symbols = dict(self._extra_symbols)
        return twin

    def append(self, other: Tranche) -> None:
        self._stack(self.layers(edited=False), _layers_of(other))

    def prepend(self, other: Tranche) -> None:
        self._stack(_layers_of(other), self.layers(edited=False))

    def write(
        self,
        fp: TextIO,
        include_sources: bool = True,
        include_comments: bool = True,
        raw: bool = True,
    ) -> None:
        self.asked.add((EVERY, EVERY))
        entries = self.entries()
        if not raw:
            for key, entry in entries.items():
                if entry.value:
                    entries[key] = entry._replace(value=self.get(*key).replace("$", "$$"))
        fp.write(render(entries, include_sources, include_comments))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "combined": None, "sources": None}

    def _require(self, section: str, option: str, keywords: Mapping[str, Any]) -> None:
        """tranche answers None for a missing expression, even if no fallback was given."""
        if "fallback" not in keywords:
            self.get(section, option, raw=True, vars=keywords.get("vars"))

    def _stack(self, lower: Layers, upper: Layers) -> None:
        self._configs, self._user_config = {}, {}
        self.inherit(Layers(lower.defaults | upper.defaults, lower.user | upper.user), self.edits)

    def _disinherit(self, keys: Container[Key]) -> None:
        defaults, user, edits = (
            {key: entry for key, entry in layer.items() if key not in keys}
            for layer in (*self.inherited, self.edits)
        )
        self.inherit(Layers(defaults, user), edits)

    def _add(self, filename: str, user: bool) -> None:
        filename = os.path.abspath(filename)
        if not os.path.exists(filename):
            raise FileNotFoundError(f"there is no config file {filename}")
        self._ingest(read_text(filename, "config file").split("\n"), filename, user)

    def _ingest(self, lines: list[str], source: str, user: bool) -> None:
        lines, self._lines[source] = tidy(lines, source, self._written_by_us)
        super()._ingest(lines, source, user)

    @staticmethod
    def _parse_comments(fp: TextIO, filename: str, comments_before: bool = True) -> Any:
        """tranche cannot follow a value past a comment or a blank line, so it sees first lines."""
        kept: list[str] = []
        for line in fp:
            if line[0] != "\t":
                kept.append(line)
                continue
            while kept[-1][0] in "#\n":
                kept.pop()
        return Tranche._parse_comments(io.StringIO("".join(kept)), filename, comments_before)

    def _interpolate_env_vars(self, value: str) -> str:
        """One that is not set stays a reference, so that only reading its option is refused."""
        if "${env:" not in value:
            return value
        return _VARIABLE.sub(lambda found: os.environ.get(found[1] or "", found[0]), value)

    def _flatten(
        self, below: dict[Key, Entry], layers: Mapping[str, configparser.RawConfigParser]
    ) -> dict[Key, Entry]:
        entries = dict(below) if layers else below
        for source, layer in layers.items():
            comments, lines = self._comments.get(source, {}), self._lines.get(source, {})
            for section in layer.sections():
                entries.setdefault((section, ""), Entry(None, source, comments.get(section, "")))
                for option, value in layer.items(section):
                    key = (section, option)
                    if key in lines and "\\" in value:
                        value = unescape(value)
                    if section in _PATH_SECTIONS and value:
                        value = self._as_path(value)
                    comment = comments.get(key) or (entries[key].comment if key in entries else "")
                    entries[key] = Entry(value, source, comment, lines.get(key))
        return entries

    def _as_path(self, text: str) -> str:
        """Absolute: from the current directory, or from a stored file's own."""
        if text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1]
        if text[:1] in ("", "/", "$"):
            return text
        start = os.path.dirname(self.path) if self._written_by_us else os.getcwd()
        return os.path.normpath(os.path.join(start.replace("$", "$$"), os.path.expanduser(text)))


def _layers_of(config: Tranche) -> Layers:
    if not isinstance(config, Config):
        plain, config = config, Config()
        Tranche.append(config, plain)
    config.asked.add((EVERY, EVERY))
    return config.layers()


def render(entries: dict[Key, Entry], sources: bool = True, comments: bool = True) -> str:
    """The text of a config file."""
    sections: dict[str, list[str]] = {}
    for (section, option), (value, source, comment, _) in entries.items():
        above = comment if comments else ""
        if not option:
            sections[section] = [f"{above}[{section}]\n\n"]
            continue
        if sources:
            above += f"# source: {source}\n"
        sections[section].append(f"{above}{option} = {escape(value or '')}\n\n")
    return "\n".join("".join(parts) for parts in sections.values())
