"""Config files as people type them, made plain for the parser or refused by file and line."""

from __future__ import annotations

import re
from collections.abc import Iterable

from watchbill.base.errors import Refusal

_SECTION = re.compile(r"\[([^\]]*)\]\s*(?:[#;].*)?")
_OPTION = re.compile(r"([^=:\[]+)[=:]\s*(.*)")
_LOOKS_LIKE_OPTION = re.compile(r"\w+\s*=(?!=).*|\[[A-Za-z_][\w.]*\]")
_QUOTED_OR_COMMENT = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|(?P<comment>(?<!\S)#+(?!\S))""")
_TO_ESCAPE = re.compile(r"(?<!\S)(?=\\+#|#+(?!\S))|(?<=\n)(?=\\*[#;])")
_ESCAPES = re.compile(r"(?<!\S)\\(?=\\*#)|(?<=\n)\\(?=\\*;)")
_REFERENCE = re.compile(r"\$\$|\$\{[^}]+\}")


def escape(value: str) -> str:
    """A value as it must be written to be read back the same."""
    if "#" in value or ";" in value:
        value = _TO_ESCAPE.sub(r"\\", value)
    return value.replace("\n", "\n\t")


def unescape(value: str) -> str:
    return _ESCAPES.sub("", value)


def _value(text: str) -> str:
    """Without its trailing comment. A # that touches a word, as in a colour, is part of it."""
    for found in _QUOTED_OR_COMMENT.finditer(text):
        if found["comment"]:
            return text[: found.start()].rstrip()
    return text


class _Tidier:
    def __init__(self, source: str, written_by_us: bool) -> None:
        self.source = source
        self.written_by_us = written_by_us
        self.number = 0
        self.section: str | None = None
        self.places: dict[tuple[str, str], int] = {}
        self.indent: int | None = None  # of the option that a deeper line would continue
        self.value_is_open = False

    def refusal(self, cause: str, hint: str) -> Refusal:
        return Refusal(f"{self.source}, line {self.number}: {cause}", hint)

    def tidy(self, line: str) -> str:
        self.number += 1
        text = line.strip()
        if not text or text[0] in "#;":
            return f"#{text[1:]}" if text else ""
        indent = len(line) - len(line.lstrip())
        if self.indent is not None and indent > self.indent:
            return self.continuation(text, trusted=self.written_by_us and line[0] == "\t")
        if found := _SECTION.fullmatch(text):
            self.section, self.indent = found[1].strip(), None
            self.note("", f"[{self.section}]")
            return f"[{self.section}]"
        if not (found := _OPTION.fullmatch(text)):
            raise self.refusal(
                f"cannot make sense of '{text[:60]}'",
                "write '[section]' or 'option = value', or start a comment with #",
            )
        option = found[1].rstrip()
        self.note(option.lower(), f"'{option}'")
        value = self.checked(found[2])
        self.indent = indent
        self.value_is_open = not value or value[-1] in ",([{"
        return f"{option} = {value}"

    def note(self, option: str, name: str) -> None:
        if not self.section:
            raise self.refusal(f"{name} is in no section", "put a line such as [name] above it")
        first = self.places.setdefault((self.section, option), self.number)
        if first != self.number:
            raise self.refusal(f"{name} is already on line {first}", "keep one of the two")

    def continuation(self, text: str, trusted: bool) -> str:
        value = self.checked(text)
        if not (self.value_is_open or trusted) and _LOOKS_LIKE_OPTION.fullmatch(value):
            raise self.refusal(
                f"'{text[:60]}' is indented, which would make it part of the value above",
                "remove the spaces before it",
            )
        return f"\t{value}"

    def checked(self, text: str) -> str:
        value = _value(text) if "#" in text else text
        # In our own files, a value that code set is refused only if it is read.
        if not self.written_by_us and "$" in _REFERENCE.sub("", value):
            raise self.refusal(
                f"'{value[:60]}' has a $ that refers to nothing",
                "write ${option}, ${section:option} or ${env:NAME}, or $$ for a dollar sign",
            )
        return value


def tidy(
    lines: Iterable[str], source: str, written_by_us: bool
) -> tuple[list[str], dict[tuple[str, str], int]]:
    """The lines in plain form, and the line of each section and option."""
    tidier = _Tidier(source, written_by_us)
    return [tidier.tidy(line) + "\n" for line in lines], tidier.places
