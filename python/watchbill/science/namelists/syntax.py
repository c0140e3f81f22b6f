"""Reading a namelist as the assignments that Fortran would carry out, in order.

f90nml's parser will not do: it guesses at the bounds of arrays, and drops what does not fit them.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from watchbill.base.errors import Refusal

NAME = r"[a-z]\w*"
_PART = rf"{NAME}(?:\s*\([-+\d\s:,]*\))*"
TARGET = rf"{_PART}(?:\s*%\s*{_PART})*"

_DIGITS = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_REAL = rf"{_DIGITS}(?:[edq][-+]?\d+|[-+]\d+)?|[-+]?(?:inf|infinity|nan)"
_STRING = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_COMPLEX = rf"\(\s*(?:{_REAL})\s*,\s*(?:{_REAL})\s*\)"
_KINDS = re.compile(
    rf"(?P<integer>[-+]?\d+)|(?P<real>{_REAL})|(?P<complex>{_COMPLEX})|(?P<string>{_STRING})"
    r"|(?P<logical>\.[tf]\S*|(?:t|f|true|false)\.?)",
    re.IGNORECASE,
)
_OPENING = re.compile(rf"!.*|(?<![^\s/])[&$](?!end\b)({NAME})(?![^\s/!,])", re.IGNORECASE)
_TOKEN = re.compile(
    r"(?P<blank>\s+|!.*)|(?P<comma>,)|(?P<end>/|[&$](?:end)?(?!\w))"
    rf"|(?P<target>{TARGET})(?:\s|!.*)*+="
    rf"|(?:(?P<count>[1-9]\d*)\*)?(?P<value>{_STRING}|{_COMPLEX}|[-+.\w][-+.:\w]*|(?<=\*))"
    r"(?![^\s,/!&$])",
    re.IGNORECASE,
)


class Assignment(NamedTuple):
    """`target` is such as "grid%dz(2:3)". The values are Fortran's text, and "" is a null one."""

    target: str
    values: tuple[str, ...]

    @property
    def variable(self) -> str:
        return re.split("[(%]", self.target)[0]


class Unreadable(Exception):
    """Its argument is the position of the text that is no part of a namelist."""


def kind_of(value: str) -> str | None:
    """The Fortran type of a value's text. A null value and a word without quotes have none."""
    found = _KINDS.fullmatch(value)
    return found.lastgroup if found else None


def unindexed(target: str) -> str:
    return re.sub(r"\(.*?\)", "", target)


def plain_target(target: str) -> str:
    return "".join(target.lower().split())


def read_groups(text: str, file: str) -> dict[str, list[Assignment]]:
    if file.lower().endswith((".yml", ".yaml")):
        raise Refusal(
            f"{file} is YAML, not a Fortran namelist",
            "put {{ name }} where its values vary, and use add_template_file",
        )
    groups: dict[str, list[Assignment]] = {}
    position = 0
    while opening := _OPENING.search(text, position):
        position = opening.end()
        if not (name := (opening[1] or "").lower()):
            continue
        if name in groups:
            raise Refusal(
                f"{_place(file, text, position)}: the group &{name} is there twice",
                "write each group once, or use add_template_file",
            )
        try:
            groups[name], position = read_assignments(text, position)
        except Unreadable as error:
            rest = text[error.args[0] :].partition("\n")[0]
            if rest[:1] in ("", "&", "$"):
                raise Refusal(
                    f"{_place(file, text, position)}: the group &{name} has no end",
                    "end each group with /",
                ) from None
            raise Refusal(
                f"{_place(file, text, error.args[0])}: Fortran cannot read {rest[:60]!r}",
                "write name = value, with text in plain quotes and ! before a comment",
            ) from None
    if not groups:
        raise Refusal(
            f"{file} has no namelist group",
            "write each group from &name to /, or use add_template_file",
        )
    return groups


def read_assignments(text: str, position: int = 0) -> tuple[list[Assignment], int]:
    """Those from `position` to the end of their group, and the position after that."""
    found: list[tuple[str, list[str]]] = []
    awaits_value = False
    while token := _TOKEN.match(text, position):
        if token["end"]:
            return [Assignment(target, tuple(values)) for target, values in found], token.end()
        if token["target"]:
            found.append((plain_target(token["target"]), []))
            awaits_value = True
        elif token["comma"] and found:
            found[-1][1].extend([""] * awaits_value)
            awaits_value = True
        elif (value := token["value"]) is not None:
            # A word after a proper value is a name that has lost its equals sign.
            is_word = value[:1].isalpha() and not kind_of(value)
            if not found or (is_word and any(map(kind_of, found[-1][1]))):
                break
            found[-1][1].extend([value.replace("\n", "")] * int(token["count"] or 1))
            awaits_value = False
        position = token.end()
    raise Unreadable(position)


def _place(file: str, text: str, position: int) -> str:
    line = text.count("\n", 0, position) + 1
    return f"{file}, line {line}"
